"use strict";

const byId = (id) => document.getElementById(id);
const { names, steps } = JSON.parse(byId("data").textContent);
const [picture, slider] = [byId("picture"), byId("slider")];
const svg = picture.querySelector("svg");
const { width, height } = svg.viewBox.baseVal;

// The last lines of each box are its data and, unless it is a constant, its gradient.
const boxes = new Map(names.map((name, i) => {
  const element = svg.querySelector(`.n${i}`);
  const lines = [...element.querySelectorAll("text")];
  const grad = lines.at(-1).textContent.startsWith("grad") ? lines.pop() : null;
  const data = lines.pop();
  const computedAt = steps.findIndex((step) => step.phase === "Forward" && step.node === name);
  return [name, { i, element, data, grad, computedAt, value: data.textContent }];
}));

function fillBoxes(now) {
  const grads = new Map(steps.slice(0, now + 1).map((step) => step.grad).filter(Boolean));
  for (const [name, box] of boxes) {
    const isWaiting = box.computedAt > now;
    box.element.classList.toggle("waiting", isWaiting);
    box.data.textContent = isWaiting ? "" : box.value;
    if (box.grad) box.grad.textContent = grads.has(name) ? `grad ${grads.get(name)}` : "";
  }
}

function light(step) {
  const mark = (selector, name) => {
    for (const element of svg.querySelectorAll(selector)) element.classList.add(name);
  };
  for (const element of svg.querySelectorAll("g")) element.classList.remove("lit", "receiving");
  if (!step.node) return;
  const { i } = boxes.get(step.node);
  mark(`.n${i}`, "lit");
  if (step.phase === "Forward") mark(`[class*=" e${i}_"]`, "lit");
  if (step.edge !== null) {
    mark(`.e${i}_${step.edge}`, "lit");
    mark(`.n${boxes.get(step.grad[0]).i}`, "receiving");
  }
}

// Not scrollIntoView, which would also scroll the notebook around this page.
function follow() {
  const pane = picture.getBoundingClientRect();
  const current = svg.querySelector(".node.lit") ?? svg.querySelector(".n0");
  const a = current.getBoundingClientRect();
  const b = (svg.querySelector(".receiving") ?? current).getBoundingClientRect();
  const shift = (low, high) => {
    const [start, end] = [Math.min(a[low], b[low]), Math.max(a[high], b[high])];
    const bothFit = end - start <= pane[high] - pane[low];
    return ((bothFit ? start + end : b[low] + b[high]) - pane[low] - pane[high]) / 2;
  };
  picture.scrollBy(shift("left", "right"), shift("top", "bottom"));
}

function paragraph(line) {
  const element = document.createElement("p");
  element.textContent = line.trimStart();
  element.classList.toggle("note", line.startsWith("  "));
  return element;
}

function show(wanted) {
  const now = Math.max(0, Math.min(wanted, steps.length - 1));
  const step = steps[now];
  slider.value = now;
  byId("back").disabled = now === 0;
  byId("next").disabled = now === steps.length - 1;
  byId("phase").textContent = step.phase;
  byId("count").textContent = `step ${now + 1} of ${steps.length}`;
  byId("heading").textContent = step.heading;
  byId("lines").replaceChildren(...step.lines.map(paragraph));
  document.body.classList.toggle("Forward", step.phase === "Forward");
  fillBoxes(now);
  light(step);
  follow();
}

// The graph fills its pane, but scrolls rather than shrink below the size of legible text.
function fit() {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const whole = 0.97 * Math.min(picture.clientWidth / width, picture.clientHeight / height);
  const scale = Math.min(Math.max(whole, rem / 17), rem / 9);
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
  show(slider.valueAsNumber);
}

const moves = {
  ArrowRight: 1, PageDown: 1, End: Infinity, // a presenter's clicker sends PageDown
  ArrowLeft: -1, PageUp: -1, Home: -Infinity,
};
const move = (by) => show(slider.valueAsNumber + by);

slider.max = steps.length - 1;
slider.addEventListener("input", () => move(0));
byId("back").addEventListener("click", () => move(-1));
byId("next").addEventListener("click", () => move(1));
addEventListener("keydown", (event) => {
  if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // or a slider that has the focus would move a second time
  move(moves[event.key]);
});
addEventListener("resize", fit);
document.body.classList.toggle("tall", height > width);
fit();
