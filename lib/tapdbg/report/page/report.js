// Puts the page together: facts, how the run ended, the curves, the hardest rows, the layers and the config.

function formatIndex(index) {
  return `[${index.join(", ")}]`;
}

function checkDetails({type, expr, index, values}) {
  const where = index.length ? ` at element ${formatIndex(index)}` : "";
  const named = Object.entries(values).map(([name, value]) => `${name} = ${value}`).join(", ");
  return [html("p", {}, html("code", {}, expr), ` is ${type === "break"}${where}.`), named && html("p", {}, named)];
}

function blameDetails({pass, op, value, index, inputs, row, source}, excerpt) {
  const where = index.length ? ` at element ${formatIndex(index)}` : "";
  const cause = pass === "data" && !inputs.length ? [`The data holds ${value}${where}.`] : [
    `In the ${pass} pass, ${pass === "backward" ? "the gradient of " : ""}`, html("code", {}, op),
    ` gave ${value}${where}${inputs.length ? `, from ${inputs.join(", ")}` : ""}.`];
  const sample = [
    row !== undefined && `row ${row}`,
    source && (source.line ? `${source.file}:${source.line}` : source.file),
    source?.column && `column ${source.column}`,
  ].filter(Boolean).join(", ");
  return [html("p", {}, cause), excerpt && html("pre", {}, excerpt), sample && html("p", {}, `The sample is ${sample}.`)];
}

function stopTitle(record) {
  const what = {break: "Break", assert: "Assertion failed", nonfinite: `${record.value} in ${record.name}`}[record.type];
  return `${what} at step ${formatCount(record.step)}`;
}

function stopCard(run, {record, excerpt}) {
  const phase = record.phase === "train" ? "" : `, ${record.phase}`;
  return html("div", {class: "stop"},
    html("strong", {}, `${stopTitle(record)} (epoch ${record.epoch}${phase})`),
    record.type === "nonfinite" ? blameDetails(record, excerpt) : checkDetails(record),
    html("p", {}, html("code", {}, commandOnRun(run, "debug", "--ex", `goto ${record.step}`))));
}

function show(id, ...children) {
  document.getElementById(id).replaceChildren(...children.flat().filter(Boolean));
}

function showHeader(run) {
  const title = runs.map(each => each.title).join(", ");
  document.title = `${title} - tapdbg report`;
  show("title", title);
  if (runs.length > 1) show("runs", runTable(run, showReport), configDifferences());
  else show("facts", factsOf(run).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

  const hint = "Hover for values, and click to copy the command that replays a step.";
  const saving = run.best && commandOnRun(run, "eval --run", "--at", `best:${run.best.name}`, "--save-weights", "best.safetensors");
  const notes = [
    runs.length > 1 && `The curves are of all runs, and the rest is of "${run.title}". Click another's name to see that.`,
    !run.stops.length && "No break, failed assertion or non-finite value ended this run.",
    ...run.notes,
    saving && ["A ring marks the best epoch. For its weights: ", html("code", {}, saving)],
    run.recording ? hint : `${hint} RUN stands for a recording of this run: tapdbg train --record RUN.`,
  ];
  show("ending", run.stops.map(stop => stopCard(run, stop)), notes.filter(Boolean).map(note => html("p", {class: "note"}, note)));
}

function addSection(title, remark, cards, layout = "") {
  const sections = document.getElementById("sections");
  const id = `section-${sections.children.length}`;
  // Lines of text go after the charts.
  const isText = card => Number(card.classList.contains("constant"));
  sections.append(html("section", {}, html("h2", {id}, title, remark && html("small", {}, remark)),
                       html("div", {class: `cards ${layout}`}, cards.filter(card => !isText(card))), cards.filter(isText)));
  document.getElementById("contents").append(html("a", {href: `#${id}`}, title));
}

// What never changes takes a line of text, unless the page would then have no chart at all.
const anythingChanges = runs.some(run => !drawnTracks(run).every(isConstant));

function chartOrText(title, tracks) {
  if (!anythingChanges || !tracks.every(isConstant)) return lineChart(title, tracks);
  const values = tracks.map(track => (legendOf(track) === title ? "" : `${legendOf(track)}: `) + describeSpan(track.spans[0]));
  return html("p", {class: "constant"}, html("b", {}, title), ` is the same at every step: ${values.join("; ")}`);
}

function layerCards(tracks) {
  const ofRole = role => tracks.filter(track => track.role === role);
  const chart = (title, members) => members.length ? [chartOrText(title, members)] : [];
  const ratios = ofRole("ratio");
  return [
    ...tracks.filter(track => track.pictures?.length).map(pictures),
    ...chart("Activations", ofRole("activations")),
    ...tracks.filter(track => track.units).map(unitMap),
    ...chart("Gradient norm", ofRole("gradient")),
    ...chart("Update-to-weight ratio", ratios),
    ...chart("Update norm", ofRole("update").filter(track => !ratios.some(ratio => ratio.name === track.name))),
    // A weight that has a ratio was most likely watched for its sake.
    ...chart("Weights", ofRole("weights").filter(track => !ratios.some(ratio => ratio.name === `${track.name}.update`))),
    ...ofRole("other").map(track => chartOrText(track.name, [track])),
  ];
}

function showReport(run) {
  show("sections");
  show("contents");
  showHeader(run);
  const tracks = drawnTracks(run);
  const curves = runs.length > 1 ? curvesOfAllRuns() : groupBy(tracks.filter(track => track.role === "curve"), track => track.group);
  if (curves.size) addSection("Curves", "", [...curves].map(group => chartOrText(...group)), "wide");
  if (run.hardest.length) {
    const [{by, step}] = run.hardest;
    addSection("Hardest rows", `by ${by}, after step ${formatCount(step)}`, run.hardest.map(rows => hardestRows(run, rows)), "whole");
  }
  const loose = [];
  for (const [name, members] of groupBy(tracks.filter(track => track.role !== "curve"), track => track.group)) {
    const output = members.find(track => track.role === "activations");
    if (members.every(track => track.role === "other" && !track.pictures)) loose.push(...members);
    else addSection(name, output && formatIndex(output.shape), layerCards(members));
  }
  if (loose.length) addSection("Other watches", "", layerCards(loose));
  if (run.config) addSection("Config", "", [html("article", {"data-role": "config"}, html("pre", {}, run.config))], "whole");
}

showReport(runs[0]);
