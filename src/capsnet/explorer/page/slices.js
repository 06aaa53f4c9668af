// The page for a segmentation model: step through a case's slices, and pick a pixel.

import { byId, clamp, fixed, html, mix, say, set } from "./dom.js";
import { paint } from "./pictures.js";
import { ask, Gone, inTurn, untilBack } from "./server.js";
import { setUpTheme } from "./theme.js";

const SIDE = 640; // of a canvas, so that the marker is sharp on a small slice

setUpTheme(byId("theme"));
const about = await ask("about").catch(() => untilBack().then(() => ask("about")));
const main = document.querySelector("main");
const refresh = inTurn(update, (busy) => set(main, { "aria-busy": String(busy) }));
const colourOf = (label) => about.colours[(label - 1) % about.colours.length];
const ranked = about.cases.map((each, row) => ({ ...each, row })).sort((a, b) => a.dice - b.dice);

let wanted = { case: ranked[0].row }; // the server chooses what this leaves out
let shown; // the slice on screen, with the query that gave it
let spot = [0.5, 0.5]; // the chosen pixel, as fractions of the height and the width

async function update() {
  try {
    const query = wanted;
    if (shown?.query !== query) shown = { ...(await ask("slice", query)), query };
    const [, height, width] = shown.truth.shape;
    const [y, x] = [height, width].map((n, at) => clamp(Math.floor(spot[at] * n), 0, n - 1));
    for (const name of ["truth", "answer"]) draw(byId(name), shown[name], y, x);
    if (query === wanted) showControls();
    const place = [y, x];
    if (shown.count > 1) place.splice(shown.axis, 0, shown.index);
    const labels = [shown.truth, shown.answer].map(({ data }) => atob(data).charCodeAt(y * width + x));
    showPixel(place, labels, await ask("pixel", { case: query.case, place }));
    say(byId("failure"), "");
  } catch (error) {
    if (error instanceof Gone) throw error;
    say(byId("failure"), error.message);
  }
}

function draw(canvas, mask, y, x) {
  const [, height, width] = mask.shape;
  const ratio = width / height / shown.aspect;
  byId("planes").style.setProperty("--ratio", ratio);
  const plane = paint(html("canvas"), shown.image);
  if (byId("overlay").checked) tint(plane, atob(mask.data));
  canvas.width = Math.max(SIDE, width);
  canvas.height = Math.round(canvas.width / ratio);
  const pen = canvas.getContext("2d");
  pen.imageSmoothingEnabled = false;
  pen.drawImage(plane, 0, 0, canvas.width, canvas.height);
  pen.arc(((x + 0.5) * canvas.width) / width, ((y + 0.5) * canvas.height) / height, 9, 0, 7);
  for (const [strokeStyle, lineWidth] of [["black", 6], ["white", 3]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
}

function tint(plane, labels) {
  const pen = plane.getContext("2d");
  const pixels = pen.getImageData(0, 0, plane.width, plane.height);
  const bytesOf = (colour) => colour.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  const colours = about.classes.map((_, label) => (label ? bytesOf(colourOf(label)) : []));
  for (let at = 0; at < labels.length; at++) {
    colours[labels.charCodeAt(at)].forEach((value, channel) => {
      pixels.data[4 * at + channel] = (pixels.data[4 * at + channel] + value) / 2;
    });
  }
  pen.putImageData(pixels, 0, 0);
}

function showControls() {
  byId("volume").hidden = shown.count === 1;
  byId("axis").value = shown.axis;
  Object.assign(byId("index"), { max: shown.count - 1, value: shown.index });
  byId("where").textContent = `Slice ${shown.index}, of 0 to ${shown.count - 1}`;
}

function swatch(colour, title) {
  const element = html("span", { class: "swatch", title });
  element.style.background = colour;
  return element;
}

function showPixel(place, [truth, answer], { scores, capsules, cell }) {
  const [is, seems] = [truth, answer].map((label) => about.classes[label]);
  byId("pixel").textContent = `Pixel ${place.join(", ")} is ${is}, and is predicted as ${seems}`;
  const hasPoses = capsules[0].length > 1;
  const reach = cell.some((side) => side > 1) ? ` A capsule covers ${cell.join("×")} pixels.` : "";
  byId("note").textContent =
    "Click a pixel, or use the arrow keys. These figures are from the one window around it." +
    (hasPoses ? `${reach} Orange entries are positive, and blue ones negative.` : "");
  const entry = (value) => {
    const colour = value < 0 ? "var(--blue)" : "var(--orange)";
    return swatch(mix(colour, 2 * Math.abs(value), "var(--card)"), fixed(value, 3));
  };
  const number = (value) => html("td", { class: "number" }, fixed(value, 3));
  const titles = ["Class", "Score", ...(hasPoses ? ["Length", "Capsule"] : [])];
  const header = titles.map((title, at) => html("th", { class: at % 3 ? "number" : null }, title));
  const rows = about.classes.map((name, label) => {
    const capsule = capsules[label];
    const pose = hasPoses ? [number(Math.hypot(...capsule)), html("td", {}, capsule.map(entry))] : [];
    const key = html("td", {}, swatch(label ? colourOf(label) : "none"), ` ${name}`);
    return html("tr", {}, key, number(scores[label]), pose);
  });
  byId("capsules").replaceChildren(html("tr", {}, header), ...rows);
}

function choose(query) {
  wanted = query;
  refresh();
}

byId("about").append(html("strong", {}, about.name));
for (const { source, dice, row } of ranked) {
  byId("cases").append(html("option", { value: row }, `${fixed(dice, 3)}  ${source}`));
}
byId("cases").value = wanted.case;
const numberIn = (id) => Number(byId(id).value);
const along = () => ({ case: wanted.case, axis: numberIn("axis") });
set(byId("cases"), { onchange: () => choose({ case: numberIn("cases") }) });
set(byId("axis"), { onchange: () => choose(along()) });
set(byId("index"), { oninput: () => choose({ ...along(), index: numberIn("index") }) });
set(byId("overlay"), { onchange: refresh });
for (const canvas of [byId("truth"), byId("answer")]) {
  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    spot = [offsetY / canvas.clientHeight, offsetX / canvas.clientWidth];
    refresh();
  });
  canvas.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
    if (!steps[event.key] || !shown) return;
    event.preventDefault();
    spot = spot.map((x, at) => clamp(x + steps[event.key][at] / shown.truth.shape[at + 1], 0, 1));
    refresh();
  });
}
refresh();
