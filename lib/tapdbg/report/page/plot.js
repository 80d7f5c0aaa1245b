// What line charts and unit maps share: scales, the frame, the tooltip, and copying its command.

const MARGIN = {left: 50, right: 8, top: 10, bottom: 22};

function roundTicks(low, high, count, leastStride = 0) {
  const rough = Math.max((high - low) / count, leastStride);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const stride = decade * [1, 2, 5, 10].find(factor => factor * decade >= rough * 0.999);
  const first = Math.ceil(low / stride);
  const ticks = Array.from({length: Math.floor(high / stride) - first + 1}, (_, i) => (first + i) * stride);
  // One tick gives no scale.
  return ticks.length < 2 && rough > leastStride ? roundTicks(low, high, 1.5 * count, leastStride) : ticks;
}

// A function from values to pixels, with `ticks` and its inverse, `valueAt`.
function linearScale(low, high, from, to, tickCount, leastStride) {
  if (high - low <= Math.abs(high) * 1e-9) {
    const room = leastStride ?? (Math.abs(high) / 10 || 1);
    [low, high] = [low - room, high + room];
  }
  const scale = value => from + (value - low) / (high - low) * (to - from);
  scale.valueAt = pixel => low + (pixel - from) / (to - from) * (high - low);
  scale.ticks = roundTicks(low, high, tickCount, leastStride);
  return scale;
}

// What is not positive lies on the floor.
function logScale(low, high, from, to, tickCount) {
  const [least, most] = [Math.log10(low), Math.log10(high)];
  if (most - least < 1e-6) return linearScale(0, 2 * high, from, to, tickCount);
  const powers = linearScale(least, most, from, to, tickCount, 1);
  const scale = value => powers(Math.log10(Math.max(value, low)));
  const decades = powers.ticks.map(power => 10 ** power);
  const between = [-1, 0, 1].flatMap(shift => [1, 2, 5].map(factor => factor * 10 ** (Math.round(least) + shift)));
  const candidates = [decades, between.filter(tick => tick >= low && tick <= high)];
  scale.ticks = candidates.find(ticks => ticks.length >= 2) ?? roundTicks(low, high, 3);
  return scale;
}

function stepScale(width) {
  return linearScale(...stepRange, MARGIN.left, width - MARGIN.right, Math.max(2, width / 90), 1);
}

function stepLabels(x, height) {
  const compact = new Intl.NumberFormat("en-US", {notation: "compact", maximumSignificantDigits: 6});
  const right = x(stepRange[1]) - 12;
  return x.ticks.map(step => svg("text", {x: x(step), y: height - 6, "text-anchor": x(step) > right ? "end" : "middle"},
                                 compact.format(step)));
}

function sideLabel(y, text) {
  return svg("text", {x: MARGIN.left - 6, y: y + 4, "text-anchor": "end"}, text);
}

function upright(kind, x, height) {
  return svg("line", {class: kind, x1: x, x2: x, y1: MARGIN.top, y2: height - MARGIN.bottom});
}

function stopMarks(tracks, x, height) {
  return [...new Set(tracks.map(track => track.run))].flatMap(run => run.stops).map(stop => upright("stopped", x(stop.record.step), height));
}

function showTooltip(event, lines, command) {
  const tooltip = document.getElementById("tooltip");
  tooltip.replaceChildren(...lines.map(line => html("p", {}, line)), html("code", {}, command));
  tooltip.hidden = false;
  const {width, height} = tooltip.getBoundingClientRect();
  const below = event.clientY + 18 + height < innerHeight;
  tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 14, document.documentElement.clientWidth - width - 4))}px`;
  tooltip.style.top = `${below ? event.clientY + 18 : Math.max(4, event.clientY - 14 - height)}px`;
}

function pinCommand(command) {
  const bar = document.getElementById("pinned");
  const [code, remark] = bar.children;
  bar.hidden = false;
  code.textContent = command;
  remark.textContent = "";
  getSelection().selectAllChildren(code);
  navigator.clipboard?.writeText(command).then(() => remark.textContent = "copied", () => {});
}

// The area of a chart. `draw(width, height)` returns its `nodes`, and `inspect(x, y)`, which says what is at a point:
// the tooltip's `lines` and `command`, and `marks` to lay over the chart.
function plotArea(description, draw) {
  const area = html("div", {class: "plot", role: "img", "aria-label": description});
  const marks = svg("svg");
  let drawn;
  area.redraw = () => {
    drawn = draw(area.clientWidth, area.clientHeight);
    area.replaceChildren(...drawn.nodes, marks);
  };
  const inspect = event => {
    const box = area.getBoundingClientRect();
    const found = drawn.inspect(event.clientX - box.left, event.clientY - box.top);
    marks.replaceChildren(...found.marks);
    showTooltip(event, found.lines, found.command);
    return found;
  };
  area.addEventListener("pointermove", inspect);
  area.addEventListener("click", event => pinCommand(inspect(event).command));
  area.addEventListener("pointerleave", () => {
    marks.replaceChildren();
    document.getElementById("tooltip").hidden = true;
  });
  new ResizeObserver(() => area.isConnected && area.redraw()).observe(area);
  return area;
}
