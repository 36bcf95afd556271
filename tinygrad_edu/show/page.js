"use strict";

const byId = (id) => document.getElementById(id);
const { steps, tables, colors } = JSON.parse(byId("data").textContent);
const [picture, far, slider] = ["picture", "far", "slider"].map(byId);
const svg = picture.querySelector("svg");
const { width, height } = svg.viewBox.baseVal;

// Box i has the class n{i}. Its rows of data and of gradient are known by their colours.
const boxes = [...svg.querySelectorAll('[class^="node n"]')].map((element) => {
  const i = Number(element.classList[1].slice(1));
  const rows = (kind) => [...element.querySelectorAll(`text[fill="${colors[kind]}"]`)];
  const computedAt = steps.findIndex((step) => step.phase === "Forward" && step.node === i);
  return { i, element, computedAt, data: rows("data"), grad: rows("grad") };
});

function fillBoxes(now) {
  const grads = new Map(steps.slice(0, now + 1).map((step) => step.grad).filter(Boolean));
  for (const box of boxes) {
    const isWaiting = box.computedAt > now;
    box.element.classList.toggle("waiting", isWaiting);
    for (const row of box.data) row.style.display = isWaiting ? "none" : "";
    const rows = grads.get(box.i)?.split("\n") ?? [];
    box.grad.forEach((row, k) => (row.textContent = rows[k] ?? ""));
  }
}

function highlight(step) {
  const mark = (selector, name) => {
    for (const element of svg.querySelectorAll(selector)) element.classList.add(name);
  };
  for (const element of svg.querySelectorAll("g")) element.classList.remove("lit", "receiving");
  mark(`.n${step.node}`, "lit");
  if (step.phase === "Forward") mark(`[class*=" e${step.node}_"]`, "lit");
  if (step.edge !== null) {
    mark(`.e${step.node}_${step.edge}`, "lit");
    mark(`.n${step.grad[0]}`, "receiving");
  }
}

// The graph fills its pane. Rather than shrink below the size of legible text, it scrolls.
function zoom(current) {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  document.body.style.setProperty("--picture-height", `${(height * rem) / 15}px`);
  const fitting = (box) =>
    0.96 * Math.min(picture.clientWidth / box.width, picture.clientHeight / box.height);
  const [least, usual, most] = [rem / 24, rem / 17, rem / 9];
  const whole = Math.min(fitting({ width, height }), most);
  const scale = whole >= least ? whole : Math.min(usual, fitting(current.getBBox()));
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
  return scale;
}

// Scroll `a` and `b` to the middle of the pane, and say whether both fit in it.
// Not scrollIntoView, which would also scroll the notebook around this page.
function centre(a, b) {
  const [pane, p, q] = [picture, a, b].map((element) => element.getBoundingClientRect());
  const [left, right] = [Math.min(p.left, q.left), Math.max(p.right, q.right)];
  const [top, bottom] = [Math.min(p.top, q.top), Math.max(p.bottom, q.bottom)];
  const [across, down] = [picture.clientWidth, picture.clientHeight];
  picture.scrollBy((left + right - across) / 2 - pane.left, (top + bottom - down) / 2 - pane.top);
  return right - left <= across && bottom - top <= down;
}

// Both ends of a step stay in sight: if they are far apart, one is copied beside the picture.
function follow() {
  far.replaceChildren();
  const current = svg.querySelector(".node.lit") ?? svg.querySelector(".n0");
  const receiving = svg.querySelector(".receiving") ?? current;
  const scale = zoom(current);
  if (centre(current, receiving)) return;
  const box = receiving.getBBox();
  far.setAttribute("viewBox", [box.x - 6, box.y - 6, box.width + 12, box.height + 12].join(" "));
  far.style.width = `${(box.width + 12) * scale}px`;
  far.append(receiving.cloneNode(true));
  zoom(current);
  centre(current, current);
}

function show(wanted) {
  const now = Math.max(0, Math.min(wanted, steps.length - 1));
  const step = steps[now];
  slider.value = now;
  byId("back").disabled = now === 0;
  byId("next").disabled = now === steps.length - 1;
  byId("phase").textContent = step.phase;
  byId("count").textContent = `step ${now + 1} of ${steps.length}`;
  byId("lines").innerHTML = step.html; // page.py has escaped every label in it
  byId("lines").classList.toggle("list", step.node === null);
  byId("step").scrollTo(0, 0);
  document.body.classList.toggle("Forward", step.phase === "Forward");
  fillBoxes(now);
  highlight(step);
  follow();
}

const moves = {
  ArrowRight: 1, PageDown: 1, End: Infinity, // a presenter's clicker sends PageDown
  ArrowLeft: -1, PageUp: -1, Home: -Infinity,
};
const move = (by) => show(slider.valueAsNumber + by);
const dialog = document.querySelector("dialog");

slider.max = steps.length - 1;
slider.addEventListener("input", () => move(0));
byId("back").addEventListener("click", () => move(-1));
byId("next").addEventListener("click", () => move(1));
byId("close").addEventListener("click", () => dialog.close());
byId("lines").addEventListener("click", ({ target }) => {
  if (!target.dataset.table) return;
  byId("table").textContent = tables[target.dataset.table];
  dialog.showModal();
});
addEventListener("keydown", (event) => {
  if (dialog.open || !(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // or a slider that has the focus would move a second time
  move(moves[event.key]);
});
document.body.classList.toggle("tall", height > width);
show(0);
// A notebook loads the page while it is out of sight and has no size, and sends no resize event.
new ResizeObserver(follow).observe(document.body);
