// The grid of voting regions over the image, with a wire from a region to each class it votes for.

import { clamp, html, keep, set, svg } from "../dom.js";
import { paint, picture } from "../pictures.js";
import { legend } from "./routing_scale.js";

const MOST_WIRES = 64;
const UNDER = 0.2; // of a line's height: the strip under it that holds the dots
const UNIT = [0, 1]; // where cells start and how far apart they are, with no image under them
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** `list` holds a row for each output, and `chart` goes under it. `onChoose` gets a cell's number, or null. */
export function voteMap(list, chart, onChoose) {
  let shown; // what `show` was last given, and the layout that follows from it

  const canvas = picture();
  const [bands, cells, signs, field, ring] = [
    svg("g", { class: "bands" }),
    svg("g"),
    svg("g"),
    svg("rect", { class: "field" }),
    svg("circle", { class: "ring" }),
  ];
  const overlay = svg("svg", { "aria-hidden": "true" }, bands, field, cells, signs, ring);
  const label = "Regions. Choose one with the arrow keys, and leave it with Escape.";
  const stage = html(
    "div",
    { class: "stage", tabindex: 0, role: "application", "aria-label": label },
    canvas,
    overlay,
  );
  const wires = svg("svg", { class: "wires", "aria-hidden": "true" });
  const ramp = legend();
  const key = html("p", { class: "quiet steady" });
  const titles = ["name", "extra", ""].map((name) => html("span", { class: name }));
  const outputs = html(
    "div",
    { class: "outputs" },
    html("div", { class: "bar titles" }, titles),
    list,
  );
  const columns = [
    html("div", {}, stage, html("div", { class: "legend" }, ramp.element, key)),
    html("div", {}, outputs, chart),
  ];
  const element = html("div", { class: "votes" }, columns, wires);

  stage.addEventListener("click", ({ clientX, clientY }) => {
    const point = new DOMPoint(clientX, clientY).matrixTransform(overlay.getScreenCTM().inverse());
    const [row, column] = [point.y, point.x].map((at, axis) => {
      const [start, pitch] = shown.spacing[axis];
      return Math.floor((at - start) / pitch);
    });
    const cell = cellAt(row, column);
    onChoose(cell === shown.region ? null : cell);
  });
  stage.addEventListener("keydown", (event) => {
    if (event.key === "Escape") onChoose(null);
    if (!MOVES[event.key]) return;
    event.preventDefault();
    const [[rows, columns], [down, right]] = [shown.data.grid, MOVES[event.key]];
    if (shown.region === null) onChoose(cellAt(rows >> 1, columns >> 1));
    else
      onChoose(cellAt(Math.floor(shown.region / columns) + down, (shown.region % columns) + right));
  });
  new ResizeObserver(() => shown && drawWires()).observe(element);

  function cellAt(row, column) {
    const [rows, columns] = shown.data.grid;
    const cell = clamp(row, 0, rows - 1) * columns + clamp(column, 0, columns - 1);
    return shown.layer.spacing ? cell : Math.min(cell, shown.layer.inputs - 1);
  }

  function centre(cell) {
    const columns = shown.data.grid[1];
    const places = [Math.floor(cell / columns), cell % columns];
    const [y, x] = shown.spacing.map(
      ([start, pitch], axis) => start + (places[axis] + 0.5) * pitch,
    );
    return { x, y };
  }

  /** What a cell gives to an output, from −1 to 1 for the largest. */
  const amount = (place, cell) => shown.data.support[shown.now][place][cell] / shown.largest;

  function drawWires() {
    const { data, now, place, region, scale } = shown;
    const toScreen = overlay.getScreenCTM();
    if (!element.offsetWidth || !toScreen) return;
    const last = data.support.at(-1)[place];
    const pairs =
      region === null
        ? [...last.keys()]
            .sort((a, b) => last[b] - last[a])
            .slice(0, MOST_WIRES)
            .sort((a, b) => a - b)
            .map((cell) => [place, cell])
        : data.outputs.map((_, at) => [at, region]);
    const origin = element.getBoundingClientRect();
    const rows = [...list.children].map((row) => row.getBoundingClientRect());
    keep(wires, pairs.length, () => svg("path")).forEach((wire, at) => {
      const [to, cell] = pairs[at];
      const from = DOMPoint.fromPoint(centre(cell)).matrixTransform(toScreen);
      const [x0, y0] = [from.x - origin.left, from.y - origin.top];
      const [x1, y1] = [
        rows[to].left - origin.left,
        rows[to].top + rows[to].height / 2 - origin.top,
      ];
      const share = data.shares[now][to][cell];
      const bend = x0 + 0.6 * (x1 - x0);
      set(wire, { d: `M${x0} ${y0}C${bend} ${y0} ${bend} ${y1} ${x1} ${y1}` });
      wire.style.stroke = scale.colour(share);
      const [thinnest, thickest] = region === null ? [0.4, 4] : [1, 14];
      wire.style.strokeWidth = Math.max(thickest * amount(to, cell), thinnest);
    });
  }

  function show(given) {
    const { data, layer, image, model, now, place, region, scale } = given;
    const isLine = Boolean(model.isSeries && layer.spacing);
    const [rows, width] = layer.spacing ? image.shape.slice(1) : data.grid;
    const height = isLine ? (1 + UNDER) * rows : rows;
    // Over all the iterations, so that sizes can be compared from one to the next.
    const compared = layer.gives_scores ? data.support : data.support.map((each) => each[place]);
    const largest = compared.flat(2).reduce((most, each) => Math.max(most, Math.abs(each)), 1e-9);
    shown = { ...given, largest, spacing: layer.spacing ?? [UNIT, UNIT] };
    if (isLine) shown.spacing = [[rows, (UNDER * rows) / data.grid[0]], layer.spacing[1]];
    stage.classList.toggle("line", isLine);
    const radius = Math.min(...shown.spacing.map(([, pitch]) => 0.42 * pitch), 0.04 * width);

    paint(canvas, layer.spacing && image);
    set(overlay, { viewBox: `0 0 ${width} ${height}` });
    keep(bands, isLine ? data.grid[1] : 0, () => svg("rect")).forEach((band, cell) => {
      const [pitch, gives] = [layer.spacing[1][1], amount(place, cell)];
      set(band, { x: cell * pitch, width: pitch, height: rows, opacity: Math.abs(gives) });
      band.style.fill = gives < 0 ? "var(--sky)" : "var(--amber)";
    });
    const count = layer.spacing ? data.grid[0] * data.grid[1] : layer.inputs;
    keep(cells, count, () => svg("circle")).forEach((dot, cell) => {
      const [{ x, y }, share] = [centre(cell), data.shares[now][place][cell]];
      set(dot, { cx: x, cy: y, r: radius, "data-share": share ?? "" });
      dot.style.fill = share === null ? "none" : scale.colour(share);
    });
    keep(signs, count, () => svg("path")).forEach((sign, cell) => {
      const [{ x, y }, gives] = [centre(cell), amount(place, cell)];
      const arm = gives && radius * (0.2 + 0.5 * Math.sqrt(Math.abs(gives)));
      const upright = gives > 0 ? `M${x} ${y - arm}v${2 * arm}` : "";
      set(sign, { d: `M${x - arm} ${y}h${2 * arm}${upright}` });
    });
    element.classList.toggle("of-region", region !== null);
    field.style.display = region !== null && layer.sees ? "" : "none";
    if (region !== null) {
      const [{ x, y }, side] = [centre(region), layer.sees ?? 0];
      set(ring, { cx: x, cy: y, r: 1.15 * radius });
      set(field, { x: x - side / 2, y: y - side / 2, width: side, height: side });
    }

    titles.forEach((title, at) => (title.textContent = given.titles[at]));
    ramp.show(scale);
    const sign =
      layer.presence === "length"
        ? "A + lengthens that capsule and a − shortens it, the larger the more."
        : "The larger its +, the more vote that is.";
    key.textContent = `A dot's colour is the share of its vote that goes to ${given.name}. ${sign} ${where(layer, model)}`;
    drawWires();
  }

  return { element, show };
}

function where({ spacing, sees }, { isArray, isSeries }) {
  if (!spacing) return `These input capsules have no place in the ${isArray ? "picture" : "image"}.`;
  if (isSeries) return "The stretch above it is shaded by the same amount: orange for, and blue against.";
  if (sees) return `Each dot is the centre of the ${sees}×${sees} pixels that its region sees.`;
  return "The grid is stretched over the image, and a region sees beyond its own cell.";
}
