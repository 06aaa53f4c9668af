// The grid of voting regions over the image, with a wire from a region to each class it votes for.

import { clamp, html, keep, mix, percent, set, svg } from "../dom.js";
import { paint, picture } from "../pictures.js";

const MOST_WIRES = 64;
const UNIT = [0, 1]; // where cells start and how far apart they are, with no image under them
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** `list` holds a row for each output, and `chart` goes under it. `onChoose` gets a cell's number, or null. */
export function voteMap(list, chart, onChoose) {
  let shown; // what `show` was last given, and the layout that follows from it

  const canvas = picture();
  const [cells, field, ring] = [
    svg("g"),
    svg("rect", { class: "field" }),
    svg("circle", { class: "ring" }),
  ];
  const overlay = svg("svg", { "aria-hidden": "true" }, field, cells, ring);
  const label = "Regions. Choose one with the arrow keys, and leave it with Escape.";
  const stage = html(
    "div",
    { class: "stage", tabindex: 0, role: "application", "aria-label": label },
    canvas,
    overlay,
  );
  const wires = svg("svg", { class: "wires", "aria-hidden": "true" });
  const ends = [html("span"), html("span"), html("span")];
  const scale = html("div", { class: "scale" }, ends);
  const key = html("p", { class: "quiet" });
  const titles = ["name", "extra", ""].map((name) => html("span", { class: name }));
  const outputs = html(
    "div",
    { class: "outputs" },
    html("div", { class: "bar titles" }, titles),
    list,
  );
  const columns = [
    html("div", {}, stage, html("div", { class: "legend" }, scale, key)),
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

  /** What one class gains, all the others lose between them. The root keeps both visible. */
  function colour(share, neutral) {
    const lead = (share ?? shown.even) - shown.even;
    return mix(
      `var(--${lead < 0 ? "sky" : "amber"})`,
      Math.sqrt(Math.abs(lead) / shown.reach),
      neutral,
    );
  }

  function drawWires() {
    const { data, now, place, region } = shown;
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
      wire.style.stroke = colour(share, "#98a1ad");
      const [thinnest, thickest] = region === null ? [0, 7] : [0.5, 14];
      wire.style.strokeWidth = Math.max(thickest * amount(to, cell), thinnest);
      wire.style.opacity = region === null ? 0.6 : 0.9;
    });
  }

  function show(given) {
    const { data, layer, image, now, place, region } = given;
    const [height, width] = layer.spacing ? image.shape.slice(1) : data.grid;
    const even = 1 / data.count;
    // Over all the iterations, so that sizes and colours can be compared from one to the next.
    const most = (values) => values.reduce((a, b) => Math.max(a, b), 1e-9);
    const compared = layer.gives_scores ? data.support : data.support.map((each) => each[place]);
    const votes = compared.flat(2).map(Math.abs);
    const leads = data.shares.flat(2).map((share) => Math.abs((share ?? even) - even));
    const [largest, reach] = [most(votes), Math.max(most(leads), 0.01 * even)];
    shown = {
      ...given,
      even,
      largest,
      reach,
      spacing: layer.spacing ?? [UNIT, UNIT],
    };
    const radius = Math.min(...shown.spacing.map(([, pitch]) => 0.46 * pitch), 0.045 * width);

    paint(canvas, layer.spacing && image);
    set(overlay, { viewBox: `0 0 ${width} ${height}` });
    keep(cells, layer.spacing ? data.grid[0] * data.grid[1] : layer.inputs, () =>
      svg("circle"),
    ).forEach((dot, cell) => {
      const [{ x, y }, share] = [centre(cell), data.shares[now][place][cell]];
      set(dot, {
        cx: x,
        cy: y,
        r: radius * Math.max(Math.sqrt(Math.abs(amount(place, cell))), 0.14),
        "data-share": share ?? "",
      });
      dot.classList.toggle("against", amount(place, cell) < 0);
      dot.style.fill = share === null ? "none" : colour(share, "#cfd5dd");
    });
    element.classList.toggle("of-region", region !== null);
    field.style.display = region !== null && layer.sees ? "" : "none";
    if (region !== null) {
      const [{ x, y }, side] = [centre(region), layer.sees ?? 0];
      set(ring, { cx: x, cy: y, r: radius });
      set(field, { x: x - side / 2, y: y - side / 2, width: side, height: side });
    }

    titles.forEach((title, at) => (title.textContent = given.titles[at]));
    const [low, high] = [Math.max(even - reach, 0), Math.min(even + reach, 1)];
    [percent(low), `even: ${percent(even)}`, percent(high)].forEach(
      (text, at) => (ends[at].textContent = text),
    );
    scale.style.setProperty(
      "--ramp",
      [low, even, high].map((share) => colour(share, "#cfd5dd")).join(),
    );
    const area =
      layer.presence === "length"
        ? "how far its prediction agrees, and so lengthens the capsule. A ring pulls against it"
        : "how much vote that is";
    key.textContent = `Colour is the fraction of a dot's vote that goes to ${given.name}. Size is ${area}. ${where(layer)}`;
    drawWires();
  }

  return { element, show };
}

function where({ spacing, sees }) {
  if (!spacing) return "These input capsules have no place in the image.";
  if (sees) return `Each dot is the centre of the ${sees}×${sees} pixels that its region sees.`;
  return "The grid is stretched over the image, and a region sees beyond its own cell.";
}
