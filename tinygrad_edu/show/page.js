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
  for (const old of svg.querySelectorAll(".lit, .receiving")) old.classList.remove("lit", "receiving");
  const box = boxes.get(step.node);
  if (!box) return boxes.get(names[0]).element;
  box.element.classList.add("lit");
  if (step.phase === "Forward") {
    for (const edge of svg.querySelectorAll(`[class*=" e${box.i}_"]`)) edge.classList.add("lit");
  }
  if (step.edge === null) return box.element;
  svg.querySelector(`.e${box.i}_${step.edge}`).classList.add("lit");
  boxes.get(step.grad[0]).element.classList.add("receiving");
  return box.element;
}

// Not scrollIntoView, which would also scroll the notebook around this page.
function bringToCentre(element) {
  const [inner, outer] = [element.getBoundingClientRect(), picture.getBoundingClientRect()];
  picture.scrollBy(
    (inner.left + inner.right - outer.left - outer.right) / 2,
    (inner.top + inner.bottom - outer.top - outer.bottom) / 2,
  );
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
  bringToCentre(light(step));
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

const moves = { ArrowRight: 1, ArrowLeft: -1, PageDown: 1, PageUp: -1, End: Infinity, Home: -Infinity };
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
