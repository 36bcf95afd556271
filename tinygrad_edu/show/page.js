const byId = (id) => document.getElementById(id);
const { steps, tables, colors } = JSON.parse(byId("data").textContent);
const [picture, far, slider] = ["picture", "far", "slider"].map(byId);
const svg = picture.querySelector("svg");
const { width, height } = svg.viewBox.baseVal;

// Box i has the class n{i}, and the arrow to its input k the class e{i}_{k}.
function paint(now) {
  const step = steps[now];
  const grads = new Map(steps.slice(0, now + 1).map((past) => past.grad).filter(Boolean));
  const waiting = steps.slice(now + 1).filter((x) => x.phase === "Forward").map((x) => x.node);
  for (const box of svg.querySelectorAll('[class^="node n"]')) {
    const i = Number(box.classList[1].slice(1));
    const rows = (kind) => box.querySelectorAll(`text[fill="${colors[kind]}"]`);
    box.classList.toggle("waiting", waiting.includes(i));
    box.classList.toggle("lit", i === step.node);
    box.classList.toggle("receiving", step.edge !== null && i === step.grad[0]);
    rows("data").forEach((row) => (row.style.display = waiting.includes(i) ? "none" : ""));
    rows("grad").forEach((row, k) => (row.textContent = grads.get(i)?.split("\n")[k] ?? ""));
  }
  for (const arrow of svg.querySelectorAll(".edge")) {
    const [i, k] = arrow.classList[1].slice(1).split("_").map(Number);
    arrow.classList.toggle("lit", i === step.node && (step.phase === "Forward" || k === step.edge));
  }
}

// The graph fills its pane. Rather than shrink below the size of legible text, it scrolls.
function zoom(current) {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  document.body.style.setProperty("--least", `${(height * rem) / 15}px`);
  const fitting = (box) =>
    0.96 * Math.min(picture.clientWidth / box.width, picture.clientHeight / box.height);
  const [least, usual, most] = [rem / 24, rem / 17, rem / 9]; // scales, in pixels per point
  const whole = Math.min(fitting({ width, height }), most);
  const scale = whole >= least ? whole : Math.min(usual, fitting(current.getBBox()));
  svg.style.cssText = `width: ${width * scale}px; height: ${height * scale}px`;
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
  slider.value = wanted; // the slider keeps it in range
  const now = slider.valueAsNumber;
  const step = steps[now];
  byId("back").disabled = now === 0;
  byId("next").disabled = now === steps.length - 1;
  byId("phase").textContent = step.phase;
  byId("count").textContent = `step ${now + 1} of ${steps.length}`;
  byId("lines").innerHTML = step.html; // every label in it has been escaped
  byId("lines").classList.toggle("list", step.node === null);
  byId("step").scrollTo(0, 0);
  document.body.classList.toggle("forward", step.phase === "Forward");
  paint(now);
  follow();
}

const move = (by) => show(slider.valueAsNumber + by);
// A presenter's clicker sends PageDown and PageUp.
const keys = { ArrowRight: 1, PageDown: 1, End: 1e6, ArrowLeft: -1, PageUp: -1, Home: -1e6 };
slider.max = steps.length - 1;
slider.oninput = () => move(0);
byId("back").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("lines").onclick = ({ target }) => {
  if (target.dataset.table) target.outerHTML = tables[target.dataset.table];
  follow();
};
onkeydown = (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // or a slider that has the focus would move a second time
  move(keys[event.key]);
};
document.body.classList.toggle("tall", height > width);
show(0);
// A notebook loads the page while it is out of sight and has no size, and sends no resize event.
new ResizeObserver(follow).observe(document.body);
