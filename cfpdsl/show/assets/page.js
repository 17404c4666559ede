"use strict";
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const { runs, pool } = data;
const slider = one("#slider");
const CELL = 40;
let chosen, timer;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// The table's first row is the reference's, and a row's first word is its answer's number.
const rows = all(".answers tbody tr").map((row) => {
  const key = row.cells[0].textContent.split(" ")[0];
  return { row, run: runs.find((run) => run.key === key) ?? runs[0] };
});

function makeSide() {
  const side = one("#side").content.firstElementChild.cloneNode(true);
  for (const part of all("[id]", side)) {
    if (part.matches(".state")) part.dataset.state = part.id.split("-").pop();
    part.removeAttribute("id");
  }
  return one("#sides").appendChild(side);
}
const sides = [makeSide(), makeSide()];

function load(side, run) {
  one("h2", side).textContent = run.title;
  const map = one(".map", side);
  map.hidden = !run.cells || typeof data.frames[run.frames?.[0]] === "string";
  if (!run.cells) return;
  map.innerHTML = data.ground;
  one(".board", map).insertAdjacentHTML(
    "beforeend", `<g opacity=".6">${run.track}</g><circle class="walker" r="11"/>`);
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
  all(".machine", side).forEach((figure, i) => {
    const stage = (at) => pool[pool[run.stages[at]][i]];
    const [state, meaning, tone] = stage(step);
    const before = step ? stage(step - 1)[0] : 0;
    const badge = one("figcaption span", figure);
    badge.textContent = one("svg", figure) ? meaning : `state ${state}, ${meaning}`;
    badge.className = tone;
    for (const lit of all(".lit", figure)) lit.classList.remove("lit");
    one(`[data-state="${state}"]`, figure)?.classList.add("lit");
    const edges = all(`.from-${before}.to-${state}`, figure);
    if (edges.length === 1) edges[0].classList.add("lit");
  });
}

function show(side, run, wanted) {
  const step = Math.min(wanted, run.moves.length);
  const instead = data.actions[run.instead[step]];
  const action = data.actions[run.moves[step]];
  one(".words", side).textContent = pool[run.words[step]];
  one(".doing", side).textContent =
    action === undefined ? `The run ${run.end} at step ${step}.`
    : instead === undefined ? `Next: ${action}`
    : `Next: ${action}, instead of ${instead}`;
  one(".doing", side).classList.toggle("deviates", instead !== undefined);
  one(".earned", side).textContent = `Return so far: ${pool[run.returns[step]]}`;
  showStage(side, run, step);
  showMachines(side, run, step);
}

function seek(wanted) {
  slider.value = wanted;
  const step = Number(slider.value);
  one("#clock").textContent = `step ${step} of ${slider.max}`;
  show(sides[0], runs[0], step);
  show(sides[1], chosen, step);
  const lines = all("#diff [data-step]");
  const now = step < chosen.moves.length && lines.findLast((line) => Number(line.dataset.step) <= step);
  for (const line of lines) line.classList.toggle("now", line === now);
}

const deviations = () => Object.keys(chosen.instead).map(Number);

function choose(run, step) {
  pause();
  chosen = run;
  one("#choice").value = run.key;
  sides[1].hidden = run === runs[0];
  load(sides[1], run);
  one("#diff").replaceChildren(document.getElementById(`diff-${run.key}`).content.cloneNode(true));
  slider.max = Math.max(run.moves.length, runs[0].moves.length);
  one("#ticks").replaceChildren(...deviations().map((at) => {
    const tick = element("i", "");
    tick.style.left = `${(100 * at) / slider.max}%`;
    return tick;
  }));
  one("#next").disabled = !deviations().length;
  for (const entry of rows) entry.row.classList.toggle("chosen", entry.run === run);
  for (const point of all("[data-key]")) {
    point.classList.toggle("chosen", point.dataset.key.split(" ").includes(run.key));
  }
  const box = one(".answers"), row = one(".answers .chosen");
  const above = row.offsetTop - box.scrollTop;
  if (above < one("thead", box).offsetHeight || above + row.offsetHeight > box.clientHeight) {
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }
  seek(step ?? deviations()[0] ?? 0);
}

function pause() {
  clearInterval(timer);
  timer = undefined;
  one("#play").textContent = "Play";
}

function play() {
  if (slider.value === slider.max) seek(0);
  one("#play").textContent = "Pause";
  timer = setInterval(() => {
    seek(Number(slider.value) + 1);
    if (slider.value === slider.max) pause();
  }, Math.max(20, Math.min(400, 12000 / slider.max)));
}

// The address holds the answer and the step, so that a link can point at a moment.
function remember() {
  if (location.protocol !== "about:") history.replaceState(null, "", `#answer=${chosen.key}&step=${slider.value}`);
}

function recall() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const run = asked.has("answer") ? find(asked.get("answer")) : runs[data.opening];
  choose(run, /^\d+$/.test(asked.get("step")) ? Number(asked.get("step")) : undefined);
}

function find(key) {
  return runs.find((run) => run.key === key) ?? runs[0];
}

function filter() {
  const wanted = all("#filters input:checked").map((box) => box.value);
  for (const { row, run } of rows) row.hidden = !wanted.every((i) => run.meets[i]);
}

data.names.forEach((name, i) => {
  if (name === null || runs.length <= 8) return;
  const label = element("label", ` ${name}`);
  label.prepend(Object.assign(element("input", ""), { type: "checkbox", value: i, onchange: filter }));
  one("#filters").append(label);
  one("#filters").hidden = false;
});
one("#choice").append(...runs.map((run) => new Option(run.summary, run.key)));
one("#note").textContent = data.note;
for (const { row, run } of rows) row.onclick = () => choose(run);
for (const point of all("[data-key]")) {
  const keys = point.dataset.key.split(" ");
  point.onclick = () => choose(find(keys[(keys.indexOf(chosen.key) + 1) % keys.length]));
}
one("#choice").onchange = (event) => choose(find(event.target.value));
one("#play").onclick = () => (timer ? pause() : play());
one("#next").onclick = () => {
  pause();
  seek(deviations().find((step) => step > Number(slider.value)) ?? deviations()[0]);
};
one("#diff").onclick = (event) => {
  const line = event.target.closest("[data-step]");
  if (!line) return;
  pause();
  seek(Number(line.dataset.step));
  one("#player").scrollIntoView({ behavior: "smooth" });
};
slider.oninput = () => { pause(); seek(Number(slider.value)); };
addEventListener("click", remember);
addEventListener("change", remember);
addEventListener("hashchange", recall);
load(sides[0], runs[0]);
recall();
