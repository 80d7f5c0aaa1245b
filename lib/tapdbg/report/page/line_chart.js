// Series over steps: a line for the mean, and a band out to the extremes, so that no spike is averaged away.

const isFiniteSpan = span => span.mean !== undefined;

function seriesColor(index) {
  return index < 6 ? `var(--series-${index})` : `hsl(${index * 137.5}, 55%, 48%)`;
}

// Where runs share a chart, a track has its run's colour and name.
const colorOf = (track, index) => track.color ?? seriesColor(index);
const legendOf = track => track.legend ?? trackLabel(track);

function isConstant({spans}) {
  const [first] = spans;
  const stays = span => span.nonfiniteAt === null && ["mean", "min", "max", "std"].every(part => span[part] === first[part]);
  return first.first < spans.at(-1).last && spans.every(stays) && (first.std !== undefined || first.min === first.max);
}

// A path breaks where nothing was finite.
function finiteRuns(spans) {
  const runs = [[]];
  for (const span of spans) isFiniteSpan(span) ? runs.at(-1).push(span) : runs.push([]);
  return runs.filter(run => run.length);
}

function drawRun(run, x, y) {
  const points = (step, value) => run.map(span => `${x(step(span)).toFixed(1)},${y(value(span)).toFixed(1)}`);
  const band = (kind, upper, lower) => svg("polygon", {class: kind, points: [...upper, ...lower.reverse()].join(" ")});
  const middle = span => span.middle;
  const shapes = [];
  if (run.some(span => span.min < span.max)) {
    shapes.push(band("band extremes", points(s => s.maxAt, s => s.max), points(s => s.minAt, s => s.min)));
  }
  if (run[0].std !== undefined) {
    shapes.push(band("band", points(middle, s => Math.min(s.max, s.mean + s.std)),
                     points(middle, s => Math.max(s.min, s.mean - s.std))));
  }
  shapes.push(svg("polyline", {class: "line", points: points(middle, s => s.mean).join(" ")}));
  if (run.length <= 20) shapes.push(...run.map(s => svg("circle", {class: "dot", cx: x(s.middle), cy: y(s.mean), r: 2.5})));
  return shapes;
}

function drawTrack(track, color, busy, x, y) {
  const {best} = track.run;
  const flags = track.spans.filter(span => span.nonfiniteAt !== null).map(
    span => svg("path", {class: "nonfinite", d: `M${x(span.nonfiniteAt)},${MARGIN.top}l-4,-8h8z`}));
  return svg("g", {class: busy ? "busy" : "", style: `color: ${color}`},
             finiteRuns(track.spans).flatMap(run => drawRun(run, x, y)), flags,
             best?.name === track.name && svg("circle", {class: "best", cx: x(best.step), cy: y(best.value), r: 5}));
}

function describeSpan(span) {
  if (!isFiniteSpan(span)) return "";
  const [mean, min, max] = [span.mean, span.min, span.max].map(value => formatNumber(value));
  if (span.std !== undefined) {
    return `mean ${mean}, std ${formatNumber(span.std)}, from ${min} to ${max}, ${formatNumber(100 * span.zeros, 3)}% zeros`;
  }
  return span.min === span.max ? formatNumber(span.mean, 7) : `mean ${mean}, from ${min} to ${max}`;
}

// The pointer snaps to the nearest extreme, so a spike one step wide is easy to hit.
function inspectTracks(tracks, x, y, height, pointerX, pointerY) {
  const targets = tracks.flatMap(track => track.spans.flatMap(span => [
    ...isFiniteSpan(span) ? [[span.minAt, y(span.min)], [span.maxAt, y(span.max)]] : [],
    ...span.nonfiniteAt === null ? [] : [[span.nonfiniteAt, MARGIN.top]],
  ].map(([step, top]) => ({track, span, step, top}))));
  const target = leastBy(targets, ({step, top}) => Math.hypot(x(step) - pointerX, (top - pointerY) / 5));
  const {step} = target;
  const lines = [html("strong", {}, formatSteps({first: step, last: step}))];
  tracks.forEach((track, index) => {
    const span = track === target.track ? target.span
      : leastBy(track.spans, ({first, last}) => Math.max(first - step, step - last));
    lines.push([
      swatch(colorOf(track, index)), html("b", {}, legendOf(track)), " ", describeSpan(span),
      span.nonfiniteAt !== null && html("span", {class: "alarm"}, ` not finite at step ${formatCount(span.nonfiniteAt)}`),
      (span.first !== step || span.last !== step) && html("span", {class: "verdict"}, ` (${formatSteps(span)})`),
    ]);
  });
  const color = colorOf(target.track, tracks.indexOf(target.track));
  const dot = svg("circle", {class: "dot", cx: x(step), cy: target.top, r: 4, style: `color: ${color}`});
  return {lines, command: replayCommand(target.track, step), marks: [upright("cursor", x(step), height), dot]};
}

function valueRange(tracks) {
  const range = {low: Infinity, high: -Infinity, leastPositive: Infinity};
  for (const span of tracks.flatMap(track => track.spans).filter(isFiniteSpan)) {
    range.low = Math.min(range.low, span.min);
    range.high = Math.max(range.high, span.max);
    range.leastPositive = Math.min(range.leastPositive, ...[span.min, span.mean, span.max].filter(value => value > 0));
  }
  return range.low <= range.high ? range : {low: 0, high: 0};
}

// Each of the tracks has something to draw.
function lineChart(title, tracks) {
  const {low, high, leastPositive} = valueRange(tracks);
  const canBeLogarithmic = low >= 0 && high > 0 && tracks.every(track => track.spans.every(s => s.std === undefined));
  let logarithmic = canBeLogarithmic && (tracks[0].role !== "curve" || (low > 0 && high > 100 * low));
  const fewestSpans = Math.min(...tracks.map(track => track.spans.length));

  const area = plotArea(title, (width, height) => {
    const x = stepScale(width);
    const pixels = [height - MARGIN.bottom, MARGIN.top, height / 40];
    const y = logarithmic ? logScale(leastPositive, high, ...pixels) : linearScale(low, high, ...pixels);
    const picture = svg("svg", {},
      y.ticks.map(tick => svg("line", {class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick)})),
      y.ticks.map(tick => sideLabel(y(tick), formatNumber(tick, 6))),
      stepLabels(x, height),
      // A value for each step steps back behind the epoch means.
      tracks.map((track, i) => drawTrack(track, colorOf(track, i), !track.color && track.spans.length > 2 * fewestSpans, x, y)),
      stopMarks(tracks, x, height));
    return {nodes: [picture], inspect: (left, top) => inspectTracks(tracks, x, y, height, left, top)};
  });

  const toggle = html("button", {"aria-pressed": logarithmic, title: "Logarithmic scale"}, "log");
  toggle.addEventListener("click", () => {
    logarithmic = !logarithmic;
    toggle.setAttribute("aria-pressed", logarithmic);
    area.redraw();
  });
  const legend = tracks.map((track, index) => html("span", {}, swatch(colorOf(track, index)), legendOf(track)));
  return html("figure", {"data-role": tracks[0].role}, html("figcaption", {}, title, canBeLogarithmic && toggle), area,
              html("div", {class: "legend"}, legend));
}
