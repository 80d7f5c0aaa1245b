// Images, feature maps and attention as tiles, with a slider through the steps of which a picture was kept.

function tileAt(event, image, {columns, tiles}) {
  const box = image.getBoundingClientRect();
  const part = (offset, size, count) => Math.max(0, Math.min(Math.floor(offset / size * count), count - 1));
  const row = part(event.clientY - box.top, box.height, Math.ceil(tiles.length / columns));
  return tiles[Math.min(row * columns + part(event.clientX - box.left, box.width, columns), tiles.length - 1)];
}

function pictureLegend({min, max, ramp, nonfinite, caption}) {
  const bar = ramp.length ? html("span", {class: "ramp", style: `background: linear-gradient(90deg, ${ramp})`}) : " to ";
  return [html("span", {}, formatNumber(min, 3), bar, formatNumber(max, 3)),
          nonfinite && html("span", {}, swatch("red"), "not finite"), html("span", {}, caption)].filter(Boolean);
}

function pictures(track) {
  const last = track.pictures.length - 1;
  const image = html("img", {alt: `Tiles of ${track.name}`});
  const step = html("span", {class: "verdict"});
  const legend = html("div", {class: "legend"});
  const slider = html("input", {type: "range", min: 0, max: last, value: last, "aria-label": "Step"});
  const shown = () => track.pictures[slider.value];
  const show = () => {
    image.src = shown().png;
    step.textContent = `step ${formatCount(shown().step)}`;
    legend.replaceChildren(...pictureLegend(shown()));
  };
  const inspect = event => {
    const whole = /^[\w.]+$/.test(track.name) ? track.name : `(${track.name})`;
    const name = whole + tileAt(event, image, shown());
    const command = replayCommand({...track, name}, shown().step);
    showTooltip(event, [html("strong", {}, name)], command);
    return command;
  };
  slider.hidden = last === 0;
  slider.addEventListener("input", show);
  image.addEventListener("load", () => image.style.maxWidth = `${360 * image.naturalWidth / image.naturalHeight}px`);
  image.addEventListener("pointermove", inspect);
  image.addEventListener("click", event => pinCommand(inspect(event)));
  image.addEventListener("pointerleave", () => document.getElementById("tooltip").hidden = true);
  show();
  return html("figure", {"data-role": "pictures"}, html("figcaption", {}, trackLabel(track), step), image, slider, legend);
}
