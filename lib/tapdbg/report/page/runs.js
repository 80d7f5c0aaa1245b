// What sets several runs side by side: their results, how their configs differ, and their curves.

function drawnTracks(run) {
  return run.tracks.filter(({spans}) => spans.some(span => isFiniteSpan(span) || span.nonfiniteAt !== null));
}

// Pairs of a name and a text.
function factsOf(run) {
  const curves = drawnTracks(run).filter(track => track.role === "curve");
  const means = curves.filter(track => track.name !== track.group);
  const {best} = run;
  return [
    ["last step", formatCount(stepsOf(run)[1])],
    ["epochs", formatCount(run.epochs)],
    ...(means.length ? means : curves).slice(0, 8).map(track => [trackLabel(track), formatNumber(track.last)]),
    ...best ? [["best epoch", formatCount(best.epoch)], [`best ${best.name}`, formatNumber(best.value)]] : [],
  ];
}

// Each setting under its key, as --set spells it.
function settingsOf(value, key = "") {
  const isLeaf = item => item === null || typeof item !== "object";
  if (isLeaf(value) || (Array.isArray(value) && key !== "step" && value.every(isLeaf))) return [[key, JSON.stringify(value)]];
  const partOf = (name, item) => key === "model" ? item?.name ?? `layer${Number(name) + 1}` : name;
  return Object.entries(value).flatMap(([name, item]) => settingsOf(item, (key && `${key}.`) + partOf(name, item)));
}

function configDifferences() {
  const mostShown = 100;
  const known = runs.filter(run => run.config);
  const settings = known.map(run => new Map(settingsOf(JSON.parse(run.config))));
  const keys = [...new Set(settings.flatMap(each => [...each.keys()]))].filter(
    key => settings.some(each => each.get(key) !== settings[0].get(key)));
  if (!keys.length) return known.length > 1 && html("p", {class: "note"}, "The recordings have the same config.");
  const rows = keys.slice(0, mostShown).map(key => [key, ...settings.map(each => each.get(key) ?? "not set")]);
  return html("article", {"data-role": "differences"}, table(["what differs", ...known.map(run => run.title)], rows),
              keys.length > mostShown && html("p", {class: "note"}, `And ${keys.length - mostShown} more.`));
}

// `choose` is called with the run whose details are wanted.
function runTable(chosen, choose) {
  const facts = runs.map(run => new Map(factsOf(run)));
  const names = [...new Set(facts.flatMap(each => [...each.keys()]))];
  const rows = runs.map((run, index) => {
    const button = html("button", {"aria-pressed": run === chosen}, swatch(seriesColor(index)), run.title);
    button.addEventListener("click", () => choose(run));
    const stop = run.stops.length ? html("span", {class: "alarm"}, stopTitle(run.stops[0].record)) : "";
    return [button, ...names.map(name => facts[index].get(name) ?? ""), stop];
  });
  return html("article", {"data-role": "runs"}, table(["run", ...names, ""], rows));
}

// A chart for each name, with a line for each run. The epochs' means come first.
function curvesOfAllRuns() {
  const curves = runs.flatMap((run, index) => drawnTracks(run).filter(track => track.role === "curve").map(
    track => ({...track, color: seriesColor(index), legend: run.title})));
  const isMean = track => Number(track.name !== track.group);
  return groupBy(curves.sort((a, b) => isMean(b) - isMean(a)), trackLabel);
}
