// Each output's length against the iteration.

import { capital, html, svg } from "../dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 120, 28, 104, 8, 20];

export function lengthChart() {
  const title = html("h3");
  const plot = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" });

  /** `lengths` are by iteration and output. The line of `place` stands out, and its best rival's. */
  function show(lengths, names, place, now, presence) {
    title.textContent = plot.ariaLabel = `${capital(presence)} at each iteration`;
    const x = (step) =>
      LEFT + (WIDTH - LEFT - RIGHT) * (lengths.length > 1 ? step / (lengths.length - 1) : 0.5);
    const y = (length) => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * Math.min(length, 1);
    const last = lengths.at(-1);
    const rival = [...last.keys()]
      .filter((at) => at !== place)
      .sort((a, b) => last[b] - last[a])[0];
    const line = (at) => {
      const points = lengths.map((each, step) => `${x(step)},${y(each[at])}`).join(" ");
      const parts = [
        svg("polyline", { points }),
        svg("circle", { cx: x(now), cy: y(lengths[now][at]), r: 3.5 }),
      ];
      const isCrowded = at === rival && Math.abs(y(last[at]) - y(last[place])) < 11;
      if (at === place || (at === rival && !isCrowded)) {
        parts.push(svg("text", { x: x(lengths.length - 1) + 9, y: y(last[at]) + 4 }, names[at]));
      }
      return svg("g", { class: at === place ? "chosen" : at === rival ? "rival" : "other" }, parts);
    };
    const order = [...last.keys()].sort(
      (a, b) => (a === place) - (b === place) || last[a] - last[b],
    );
    plot.replaceChildren(
      ...[0, 0.5, 1].flatMap((level) => [
        svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
        svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, String(level)),
      ]),
      ...lengths.map((_, step) =>
        svg("text", { x: x(step), y: HEIGHT - 3, "text-anchor": "middle" }, String(step + 1)),
      ),
      ...order.map(line),
    );
  }

  return { element: html("div", { class: "history" }, title, plot), show };
}
