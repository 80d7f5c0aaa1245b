// The data, and what every part of the page needs. Names reach the page as text nodes only, never as markup.

const runs = JSON.parse(document.getElementById("data").textContent);
for (const run of runs) {
  for (const track of run.tracks) {
    track.run = run;
    track.spans = track.spans.map(([first, last, nonfiniteAt, mean, min, minAt, max, maxAt, std, zeros]) => (
      {first, last, nonfiniteAt, mean, min, minAt, max, maxAt, std, zeros, middle: (first + last) / 2}));
  }
}

// Every chart has the same steps along its bottom, so that they can be read against each other.
const stepRange = [Math.min(...runs.map(run => stepsOf(run)[0])), Math.max(...runs.map(run => stepsOf(run)[1]))];

function stepsOf({tracks, stops}) {
  const ends = tracks.flatMap(({spans}) => spans.length ? [spans[0].first, spans.at(-1).last] : []);
  ends.push(...stops.map(stop => stop.record.step));
  return [Math.min(...ends), Math.max(...ends)];
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function swatch(color) {
  return html("span", {class: "swatch", style: `background: ${color}`});
}

function table(header, rows) {
  return html("div", {class: "table"}, html("table", {},
    html("tr", {}, header.map(name => html("th", {}, name))),
    rows.map(row => html("tr", {}, row.map(cell => html("td", {}, cell))))));
}

function formatNumber(value, digits = 4) {
  if (typeof value !== "number" || value === 0) return String(value);
  const size = Math.abs(value);
  if (size >= 1e6 || size < 1e-3) return Number(value.toPrecision(digits)).toExponential().replace("e+", "e");
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function formatSteps({first, last}) {
  return first === last ? `step ${formatCount(first)}` : `steps ${formatCount(first)} to ${formatCount(last)}`;
}

function shellWord(word) {
  return /^[\w.,:=@%+/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function commandOnRun(run, command, ...words) {
  return ["tapdbg", ...command.split(" "), run.recording ?? "RUN", ...words].map(shellWord).join(" ");
}

function replayCommand(track, step) {
  const phase = {train: [], validation: ["--phase", "validation"], probe: ["--probe", "train"]}[track.phase];
  return commandOnRun(track.run, "replay", "--steps", `${step}:${step}`, "--watch", track.name, ...phase);
}

function trackLabel(track) {
  const name = track.role === "ratio" ? track.name.replace(/\.update$/, "") : track.name;
  return track.phase === "train" ? name : `${name} (${track.phase})`;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.set(key(item), [...groups.get(key(item)) ?? [], item]);
  return groups;
}

function leastBy(items, cost) {
  return items.reduce((best, item) => cost(item) < cost(best) ? item : best);
}
