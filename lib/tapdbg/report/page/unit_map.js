// Units by steps. Units are sorted by how alive they end up, so dead ones gather in a block at the bottom.

const TOP_LEVEL = 63;
const DEAD_COLOR = [217, 45, 32];

function levelAt(span, unit) {
  return span.levels.charCodeAt(unit) - "0".charCodeAt(0);
}

function levelColor(level) {
  const [pale, deep] = [[222, 235, 252], [22, 68, 158]];
  return level === 0 ? DEAD_COLOR : pale.map((part, i) => Math.round(part + (deep[i] - part) * level / TOP_LEVEL));
}

// A unit is dead if it gave nothing in the last tenth of the run. One silent batch proves little.
function rankUnits(spans) {
  const recent = spans.slice(-Math.ceil(spans.length / 10));
  return Array.from(spans[0].levels, (_, unit) => {
    const lastAlive = spans.findLastIndex(span => levelAt(span, unit) > 0);
    const life = recent.reduce((sum, span) => sum + levelAt(span, unit), 0);
    return {unit, life, lastAlive, deadSince: life === 0 ? spans[lastAlive + 1].first : null};
  }).sort((a, b) => b.life - a.life || b.lastAlive - a.lastAlive);
}

function spanAtStep(spans, step) {
  return leastBy(spans, ({first, last}) => Math.max(first - step, step - last));
}

// Where units share a row of pixels, the least alive of them shows.
function paintUnits(spans, ranked, x, width, height) {
  const rows = Math.min(ranked.length, height);
  const canvas = html("canvas", {
    width, height: rows, style: `left: ${MARGIN.left}px; top: ${MARGIN.top}px; width: ${width}px; height: ${height}px`});
  const columns = new Map(spans.map(span => {
    const levels = Array(rows).fill(TOP_LEVEL);
    ranked.forEach(({unit}, rank) => {
      const row = Math.floor(rank * rows / ranked.length);
      levels[row] = Math.min(levels[row], levelAt(span, unit));
    });
    return [span, levels.map(level => [...levelColor(level), 255])];
  }));
  const image = new ImageData(width, rows);
  for (let left = 0; left < width; left++) {
    const colors = columns.get(spanAtStep(spans, x.valueAt(MARGIN.left + left + 0.5)));
    colors.forEach((color, row) => image.data.set(color, 4 * (row * width + left)));
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function describeLevel({measure, scale}, level) {
  if (measure === "active") {
    return level === 0 ? "never active" : `active for about ${Math.round(100 * level / TOP_LEVEL)}% of samples`;
  }
  return level === 0 ? "the same for every sample" : `varies by about ${formatNumber(scale * level / TOP_LEVEL, 2)}`;
}

function unitMap(track) {
  const {spans, measure} = track.units;
  const ranked = rankUnits(spans);
  const area = plotArea(`Units of ${track.name}`, (width, height) => {
    const x = stepScale(width);
    const inner = Math.max(1, height - MARGIN.top - MARGIN.bottom);
    const canvas = paintUnits(spans, ranked, x, Math.max(1, width - MARGIN.left - MARGIN.right), inner);
    const frame = svg("svg", {}, stepLabels(x, height), stopMarks([track], x, height), sideLabel(MARGIN.top + 4, "most"),
                      sideLabel(MARGIN.top + inner - 4, "least"));
    const inspect = (left, top) => {
      const rank = Math.floor((top - MARGIN.top) / inner * ranked.length);
      const {unit, deadSince} = ranked[Math.max(0, Math.min(rank, ranked.length - 1))];
      const span = spanAtStep(spans, x.valueAt(left));
      const lines = [html("strong", {}, formatSteps(span)),
                     [html("b", {}, `unit ${unit}`), " ", describeLevel(track.units, levelAt(span, unit))]];
      if (deadSince !== null) lines.push(html("span", {class: "alarm"}, `dead from step ${formatCount(deadSince)} on`));
      const command = replayCommand({...track, name: `${track.name}[..., ${unit}]`}, span.first);
      return {lines, command, marks: [upright("cursor", x((span.first + span.last) / 2), height)]};
    };
    return {nodes: [canvas, frame], inspect};
  });

  const dead = ranked.filter(({deadSince}) => deadSince !== null).length;
  const among = ranked.length < track.shape.at(-1) ? `the first ${formatCount(ranked.length)}` : formatCount(ranked.length);
  const verdict = html("span", {class: dead ? "verdict alarm" : "verdict"}, `${formatCount(dead)} of ${among} dead`);
  const words = measure === "active" ? ["never active", "seldom", "always"] : ["constant", "varies little", "most"];
  const legend = [0, 4, TOP_LEVEL].map((level, i) => html("span", {}, swatch(`rgb(${levelColor(level)})`), words[i]));
  const title = track.phase === "train" ? "Units" : `Units (${track.phase})`;
  return html("figure", {"data-role": "units"}, html("figcaption", {}, title, verdict), area,
              html("div", {class: "legend"}, legend));
}
