// Puts the page together: facts, how the run ended, the curves, and a section for each layer.

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.set(key(item), [...groups.get(key(item)) ?? [], item]);
  return groups;
}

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

function stopCard({record, excerpt}) {
  const what = {break: "Break", assert: "Assertion failed", nonfinite: `${record.value} in ${record.name}`}[record.type];
  const phase = record.phase === "train" ? "" : `, ${record.phase}`;
  return html("div", {class: "stop"},
    html("strong", {}, `${what} at step ${formatCount(record.step)} (epoch ${record.epoch}${phase})`),
    record.type === "nonfinite" ? blameDetails(record, excerpt) : checkDetails(record),
    html("p", {}, html("code", {}, commandOnRun("debug", "--ex", `goto ${record.step}`))));
}

function showHeader(curves) {
  document.title = `${report.title} - tapdbg report`;
  document.getElementById("title").textContent = report.title;
  const means = curves.filter(track => track.name !== track.group);
  const facts = [
    ["last step", formatCount(stepRange[1])],
    ["epochs", formatCount(report.epochs)],
    ...(means.length ? means : curves).slice(0, 8).map(track => [trackLabel(track), formatNumber(track.last)]),
  ];
  fill(document.getElementById("facts"), {},
       facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

  const hint = "Hover for values, and click to copy the command that replays a step.";
  const notes = [
    !report.stops.length && "No break, failed assertion or non-finite value ended this run.",
    ...report.notes,
    report.recording ? hint : `${hint} RUN stands for a recording of this run: tapdbg train --record RUN.`,
  ];
  fill(document.getElementById("ending"), {},
       [report.stops.map(stopCard), notes.filter(Boolean).map(note => html("p", {class: "note"}, note))]);
}

function addSection(title, remark, cards, wide = false) {
  const sections = document.getElementById("sections");
  const id = `section-${sections.children.length}`;
  sections.append(html("section", {}, html("h2", {id}, title, remark && html("small", {}, remark)),
                       html("div", {class: wide ? "cards wide" : "cards"}, cards)));
  document.getElementById("contents").append(html("a", {href: `#${id}`}, title));
}

function layerCards(tracks) {
  const ofRole = role => tracks.filter(track => track.role === role);
  const chart = (title, members) => members.length ? [lineChart(title, members)] : [];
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
    ...ofRole("other").map(track => lineChart(track.name, [track])),
  ];
}

function showReport() {
  const tracks = report.tracks.filter(({spans}) => spans.some(span => isFiniteSpan(span) || span.nonfiniteAt !== null));
  const curves = tracks.filter(track => track.role === "curve");
  showHeader(curves);
  if (curves.length) {
    addSection("Curves", "", [...groupBy(curves, track => track.group)].map(group => lineChart(...group)), true);
  }
  const loose = [];
  for (const [name, members] of groupBy(tracks.filter(track => track.role !== "curve"), track => track.group)) {
    const output = members.find(track => track.role === "activations");
    if (members.every(track => track.role === "other" && !track.pictures)) loose.push(...members);
    else addSection(name, output && formatIndex(output.shape), layerCards(members));
  }
  if (loose.length) addSection("Other watches", "", layerCards(loose));
}

showReport();
