"use strict";
// Draws two runs at a step. What is chosen, and when that changes, is in page.js.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const { pool } = data;
const CELL = 40;

function element(tag, textContent = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

// Whatever has `data-step` leads to that step when it is clicked.
function stepButton(text, step, properties) {
  const button = element("button", text, properties);
  button.dataset.step = step;
  return button;
}

function makeSide() {
  const side = one("#side").content.firstElementChild.cloneNode(true);
  for (const part of all("[id]", side)) {
    if (part.matches(".state")) part.dataset.state = part.id.split("-").pop();
    part.removeAttribute("id");
  }
  one("details", side).hidden = !one(".machine", side);
  return one("#sides").appendChild(side);
}
const sides = [makeSide(), makeSide()];
const lanes = all(".marks");
const plots = all("#plots svg");
const length = (run) => run.words.length - 1;

// `shown` has, for each side, null or { run, title, colour }.
function load(shown) {
  const last = Math.max(...shown.map((each) => (each ? length(each.run) : 0)));
  one("#slider").max = last;
  shown.forEach((each, i) => {
    sides[i].hidden = !each;
    lanes[i].replaceChildren();
    if (!each) return;
    for (const part of [sides[i], lanes[i]]) part.style.setProperty("--colour", each.colour);
    loadSide(sides[i], each);
    loadMarks(lanes[i], each, last);
  });
  plots.forEach((plot, i) => {
    const tracks = shown.map((each) => each?.run.signals[i] ?? "");
    one(".tracks", plot).innerHTML = `${tracks.join("")}<path class="cursor"/>`;
  });
}

function loadSide(side, { run, title }) {
  one("h3", side).textContent = title;
  one(".outcome", side).textContent = run.outcome;
  all(".events", side).forEach((line, i) => {
    const { words, steps, margin } = run.events[i];
    const buttons = steps.flatMap((step, n) => [
      n ? ", " : " ", stepButton(n ? step : `step ${step}`, step, { className: "link" })]);
    line.replaceChildren(words, ...buttons, margin && `; ${margin}`);
  });
  const map = one(".map", side);
  map.hidden = !run.cells;
  if (!run.cells) return;
  map.innerHTML = data.ground;
  one(".board", map).insertAdjacentHTML(
    "beforeend", `${run.track}<circle class="walker" r="10"/>`);
}

// The marks repeat what the keyboard reaches elsewhere, so it passes them by.
function loadMarks(lane, { run, title }, last) {
  const names = all(".preferences b", sides[0]).map((name) => name.textContent);
  const marks = [
    ...run.deviations.map((step) => [step, "", "deviates", "a deviation at"]),
    ...run.events.flatMap(({ words, steps, met }, i) =>
      steps.map((step) => [step, met ? "✓" : "✕", met ? "good" : "bad", `${names[i]} ${words}`])),
  ];
  for (const [step, sign, className, words] of marks) {
    const about = `${title}: ${words} step ${step}`;
    const mark = stepButton(sign, step, { className, title: about, ariaLabel: about, tabIndex: -1 });
    mark.style.left = `${(100 * step) / last}%`;
    lane.append(mark);
  }
}

function show(shown, step) {
  one("#slider").value = step;
  one("#clock").textContent = `step ${step} of ${one("#slider").max}`;
  shown.forEach((each, i) => each && showSide(sides[i], each.run, step));
  data.plots.forEach(({ start, stride, top, floor }, i) => {
    one(".cursor", plots[i]).setAttribute("d", `M${start + step * stride} ${top}V${floor}`);
  });
}

function showSide(side, run, wanted) {
  const step = Math.min(wanted, length(run));
  one(".words", side).textContent = pool[run.words[step]];
  one(".doing", side).textContent = pool[run.doing[step]];
  one(".doing", side).classList.toggle("deviates", run.deviations.includes(step));
  one(".earned", side).textContent = `Return so far: ${pool[run.returns[step]]}`;
  showStage(side, run, step);
  showMachines(side, run, step);
}

function showStage(side, run, step) {
  const frame = data.frames[run.frames?.[step]];
  const image = one("img", side), pre = one("pre", side);
  image.hidden = typeof frame !== "string";
  pre.hidden = !Array.isArray(frame);
  if (!image.hidden) image.src = frame;
  if (!pre.hidden) pre.replaceChildren(...frame.map((text, i) => (i % 2 ? element("mark", text) : text)));
  if (run.cells) {
    const [row, column] = pool[run.cells[step]];
    one(".walker", side).setAttribute("cx", (column + 0.5) * CELL);
    one(".walker", side).setAttribute("cy", (row + 0.5) * CELL);
  }
}

function showMachines(side, run, step) {
  const badges = all(".badge", side);
  all(".machine", side).forEach((figure, i) => {
    const stage = (at) => pool[pool[run.stages[at]][i]];
    const [state, meaning, tone] = stage(step);
    const before = step ? stage(step - 1)[0] : 0;
    Object.assign(badges[i], { textContent: meaning, className: `badge ${tone}` });
    one("figcaption span", figure).textContent = one("svg", figure) ? "" : `: state ${state}`;
    for (const lit of all(".lit", figure)) lit.classList.remove("lit");
    one(`[data-state="${state}"]`, figure)?.classList.add("lit");
    const edges = all(`.from-${before}.to-${state}`, figure);
    if (edges.length === 1) edges[0].classList.add("lit");
  });
}

function stepAt(plot, event) {
  const { start, stride } = data.plots[plots.indexOf(plot)];
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
  return Math.round((x - start) / stride);
}
