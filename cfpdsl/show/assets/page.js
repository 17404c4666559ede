// What is chosen, the controls that change it, and the address that holds it.
const { answers, runs } = data;
const [reference] = answers;
const slider = one("#slider");
const rows = all(".answers tbody tr");
const now = { answer: null, against: null, episode: null, step: 0 };
let shown, timer, pending;

const find = (key) =>
  key === "0" && data.numbered ? reference : answers.find((answer) => answer.key === key);
const template = (id) => document.getElementById(id)?.content.cloneNode(true);
const lower = (answer) => (answer === reference ? "the reference" : answer.title.toLowerCase());

// The other side has the same luck where the page has such an episode, and says so if not.
function pair({ answer, against, episode }) {
  const titled = (each, words) => (words ? `${each.title}: ${words}` : each.title);
  const own = { run: runs[episode.run], title: titled(answer, episode.title), colour: answer.colour };
  if (answer === against) return [null, own];
  const twin = runs[episode.twins[against.key]];
  const alike = against.episodes.find(({ key }) => key === episode.key) ?? against.episodes[0];
  const words = twin ? "with the same luck" : data.random && `${alike.title}, with other luck`;
  return [{ run: twin ?? runs[alike.run], title: titled(against, words), colour: against.colour }, own];
}

function select(answer, against, episodeKey, step) {
  pause();
  const episode = answer.episodes.find(({ key }) => key === episodeKey) ?? answer.episodes[0];
  Object.assign(now, { answer, against: against === answer ? reference : against, episode });
  shown = pair(now);
  load(shown);
  one("#answer").value = answer.key;
  one("#against").value = now.against.key;
  one("#episode").replaceChildren(...answer.episodes.map(({ key, title }) => new Option(title, key)));
  one("#episode").value = episode.key;
  one("#next").disabled = !shown[1].run.deviations.length;
  compare(now);
  highlight(answer);
  seek(step ?? shown[1].run.deviations[0] ?? 0);
}

function compare({ answer, against }) {
  const rules = template(`rules-${answer.key}`);
  one("#rules").hidden = !rules;
  one("#rules > div").replaceChildren(rules ?? "");
  one("#comparison h2").textContent =
    answer === against ? "The reference" : `${answer.title} against ${lower(against)}`;
  const diff = template(`diff-${answer.key}-${against.key}`);
  one("#diff").replaceChildren(...(diff ? [diff] : throughReference(answer, against)));
  for (const table of all("#diff table")) labelCells(table);
  for (const row of all("#diff tr[data-key]")) {
    const cell = row.cells[0];
    if (!row.closest(".theirs")) row.dataset.step = row.dataset.key;
    cell.replaceChildren(element("button", cell.textContent, { className: "link" }));
  }
}

// Of very many answers, the page holds each one's difference from the reference alone.
function throughReference(answer, against) {
  const only = (a, b) => data.names.filter((_, i) => a.meets[i] > b.meets[i]).join(", ") || "nothing";
  const words = `${answer.title} gains ${only(answer, against)} and loses ${only(against, answer)}.`;
  return [
    element("p", words, { className: "headline" }),
    ...[answer, against].filter((each) => each !== reference).map((each) => {
      const part = element("div", "", { className: each === answer ? "" : "theirs" });
      part.append(element("h3", `${each.title} against the reference`), template(`diff-${each.key}-reference`));
      return part;
    }),
  ];
}

// On a phone, each cell stands with its column's name.
function labelCells(table) {
  const headers = all("th", table).map((header) => header.textContent);
  for (const row of all("tbody tr", table)) {
    if (row.cells.length < headers.length) continue;
    const first = table.closest(".answers") || !headers[0] ? 1 : 0;
    [...row.cells].forEach((cell, i) => { if (i >= first) cell.dataset.header = headers[i]; });
  }
}

function highlight(answer) {
  for (const part of all("#answers [data-key]")) {
    part.classList.toggle("chosen", part.dataset.key.split(" ").map(find).includes(answer));
  }
  const box = one(".answers"), row = one(".answers .chosen");
  const above = row.offsetTop - box.scrollTop;
  if (above < one("thead", box).offsetHeight || above + row.offsetHeight > box.clientHeight) {
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }
}

function seek(step) {
  now.step = Math.max(0, Math.min(step, Number(slider.max)));
  show(shown, now.step);
  const lines = all("#diff [data-step]");
  const current = now.step < length(shown[1].run) && lines.findLast((line) => line.dataset.step <= now.step);
  for (const line of lines) line.classList.toggle("now", line === current);
}

function pause() {
  clearInterval(timer);
  timer = undefined;
  one("#play").textContent = "Play";
}

function play() {
  const last = Number(slider.max);
  if (now.step === last) move(0);
  one("#play").textContent = "Pause";
  timer = setInterval(() => {
    move(now.step + 1);
    if (now.step === last) stop();
  }, Math.max(20, Math.min(400, 12000 / last)));
}

function stop() {
  pause();
  record();
}

function address() {
  const parts = [`answer=${now.answer.key}`];
  if (now.against !== reference) parts.push(`against=${now.against.key}`);
  if (data.random) parts.push(`episode=${now.episode.key}`);
  return `#${parts.join("&")}&step=${now.step}`;
}

// A choice is a new entry in the history, and a step changes the current one.
function record(method = "replaceState") {
  clearTimeout(pending);
  pending = undefined;
  one("#invalid").hidden = one("#copied").hidden = true;
  if (location.protocol !== "about:" && location.hash !== address()) history[method](null, "", address());
}

// Browsers limit how often an address may change, so in quick motion it follows three times a second.
function move(step) {
  seek(step);
  pending ??= setTimeout(record, 330);
}

function jump(step) {
  seek(step);
  stop();
}

function choose(answer, against = now.against, episodeKey = undefined) {
  if (pending) record();
  select(answer, against, episodeKey);
  record("pushState");
}

function reveal() {
  one("#player").focus({ preventScroll: true });
  one("#player").scrollIntoView();
}

function recall() {
  clearTimeout(pending);
  pending = undefined;
  const asked = new URLSearchParams(location.hash.slice(1));
  const wrong = [...asked.keys()].filter((key) => !["answer", "against", "episode", "step"].includes(key));
  const read = (name, parse) => {
    if (!asked.has(name)) return undefined;
    const value = parse(asked.get(name));
    if (value === undefined) wrong.push(`${name === "against" ? "answer" : name} ${asked.get(name)}`);
    return value;
  };
  const answer = read("answer", find) ?? find(data.opening);
  const episode = read("episode", (key) => answer.episodes.find((each) => each.key === key)?.key);
  select(answer, read("against", find) ?? reference, episode);
  seek(read("step", (text) => (/^\d+$/.test(text) && +text <= slider.max ? +text : undefined)) ?? now.step);
  one("#invalid").hidden = !wrong.length;
  one("#invalid").textContent = `The link asks for ${wrong.join(" and ")}, which this page doesn't have. `
    + `This is ${lower(answer)} at step ${now.step}.`;
  if (location.hash) reveal();
}

async function copy() {
  record();
  const link = location.href.split("#")[0] + address();
  const copied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  one("#copied").hidden = false;
  one("#copied span").textContent = copied ? "Copied:" : "Copy this link:";
  one("#copied input").value = link;
  if (!copied) one("#copied input").select();
}

function filter() {
  const wanted = all("#filters input:checked").map((box) => box.value);
  for (const row of rows) row.hidden = !wanted.every((i) => find(row.dataset.key).meets[i]);
}

data.names.forEach((name, i) => {
  if (name === null || answers.length <= 8) return;
  const label = element("label", ` ${name}`);
  label.prepend(element("input", "", { type: "checkbox", value: i, onchange: filter }));
  one("#filters").append(label);
  one("#filters").hidden = false;
});
for (const id of ["#answer", "#against"]) {
  one(id).append(...answers.map(({ summary, key }) => new Option(summary, key)));
}
one("#episodes").hidden = !data.random;
one("#note").textContent = data.note;
labelCells(one(".answers table"));
for (const row of rows) {
  const answer = find(row.dataset.key), cell = row.cells[0];
  row.style.setProperty("--colour", answer.colour);
  cell.replaceChildren(element("button", cell.textContent, { className: "link", ariaLabel: `Play ${lower(answer)}` }));
}
one("#answers").onclick = (event) => {
  const chosen = event.target.closest("[data-key]")?.dataset.key.split(" ").map(find);
  if (!chosen) return;
  choose(chosen[(chosen.indexOf(now.answer) + 1) % chosen.length]);
  reveal();
};
one("main").addEventListener("click", (event) => {
  const target = event.target.closest("[data-step]");
  if (target) jump(Number(target.dataset.step));
  if (target?.closest("#diff")) reveal();
});
for (const plot of plots) plot.onclick = (event) => jump(stepAt(plot, event));
one("#answer").onchange = ({ target }) => choose(find(target.value));
one("#against").onchange = ({ target }) => choose(now.answer, find(target.value), now.episode.key);
one("#episode").onchange = ({ target }) => choose(now.answer, now.against, target.value);
one("#play").onclick = () => (timer ? stop() : play());
one("#next").onclick = () => {
  const { deviations } = shown[1].run;
  jump(deviations.find((step) => step > now.step) ?? deviations[0]);
};
one("#copy").onclick = copy;
slider.oninput = () => { pause(); move(Number(slider.value)); };
slider.onchange = () => record();
addEventListener("hashchange", recall);
recall();
