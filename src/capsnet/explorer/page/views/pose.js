// A class capsule's dimensions as sliders, which follow the input and lead the reconstruction.

import { bestNames, bestScores, menu, shiftSlider, slider } from "../controls.js";
import { button, clamp, fixed, html, keep, say, set, signed } from "../dom.js";
import { figure, paint, picture } from "../pictures.js";
import { ask } from "../server.js";

const FOLLOWERS = 3; // the dimensions that are named as having moved most

export function poseView({ refresh }) {
  let model, data;
  let label = null; // null for the answer
  let offsets = [];

  const changes = {
    rotation: slider(
      "rotation",
      "Rotate",
      { min: -90, max: 90, rest: 0, format: (value) => `${signed(value, 0)}°` },
      refresh,
    ),
    right: shiftSlider("right", "Shift right", refresh),
    down: shiftSlider("down", "Shift down", refresh),
    scale: slider(
      "scale",
      "Scale",
      { min: 0.5, max: 1.5, step: 0.01, rest: 1, format: (value) => `${fixed(value)}×` },
      refresh,
    ),
  };
  const classes = menu("label", "Capsule", (chosen) => {
    [label, offsets] = [chosen, []];
    refresh();
  });
  const [moved, drawn] = [figure("moved", "Input"), figure("drawn", "Reconstruction")];
  const dimensions = html("div", { class: "dimensions result" });
  const [why, key, story] = ["why", "quiet", "story result"].map((name) =>
    html("p", { class: name }),
  );
  const again = button("Reset", () => {
    reset();
    refresh();
  });
  const inputSide = [
    html("div", { class: "pair result" }, moved.element, drawn.element),
    html("h3", {}, "Move the input"),
    Object.values(changes).map(({ element }) => element),
    story,
  ];
  const poseSide = [
    html("div", { class: "tools spread" }, classes.element, again),
    why,
    dimensions,
    key,
  ];

  function reset() {
    [label, offsets] = [null, []];
    Object.values(changes).forEach((each) => each.reset());
  }

  function dimension(at) {
    const oninput = ({ target }) => {
      offsets = data.after.map((value, other) =>
        other === at ? target.valueAsNumber - value : (offsets[other] ?? 0),
      );
      showDimensions();
      refresh();
    };
    const input = html("input", {
      type: "range",
      step: "any",
      "aria-label": `Dimension ${at}`,
      oninput,
    });
    const rail = html("span", { class: "rail" }, html("span", { class: "moved" }), input);
    const parts = [
      html("span", { class: "name" }, String(at)),
      picture(),
      rail,
      picture(),
      html("span", { class: "number" }),
    ];
    return html("label", { class: "dimension" }, parts);
  }

  function showDimensions() {
    const { before = [], after, ends = [], nudge } = data;
    const reach = Math.max(...before.map(Math.abs)) + 1.5 * nudge;
    const along = (value) => `${50 + (50 * clamp(value, -reach, reach)) / reach}%`;
    dimensions.classList.toggle("with-ends", ends.length > 0);
    keep(dimensions, before.length, dimension).forEach((row, at) => {
      const [, low, rail, high, number] = row.children;
      const value = after[at] + (offsets[at] ?? 0);
      Object.assign(rail.lastChild, { min: -reach, max: reach, value, disabled: !data.drawn });
      set(rail.lastChild, { "aria-valuetext": (number.textContent = signed(value, 3)) });
      rail.style.setProperty("--rest", along(before[at]));
      rail.style.setProperty("--now", along(after[at]));
      paint(low, ends[at]?.[0]);
      paint(high, ends[at]?.[1]);
    });
  }

  function tell({ before, after }) {
    const moves = after
      .map((value, at) => [at, value - before[at]])
      .filter(([, by]) => Math.abs(by) >= 0.005);
    const most = moves.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, FOLLOWERS);
    if (!most.length) return "Move the input, and the dimensions that encode that change follow.";
    return `Dimensions that follow most: ${most.map(([at, by]) => `${at} (${signed(by)})`).join(", ")}.`;
  }

  return {
    id: "pose",
    title: "Pose",
    lead: "A capsule's dimensions come to stand for things like width, slant and stroke. Move one to see what it draws, or move the input to see which ones follow.",
    element: html(
      "div",
      { class: "pose" },
      html("div", {}, ...inputSide),
      html("div", {}, ...poseSide),
    ),
    setUp(next) {
      // The input stays as it was moved, so that two models can be compared on it.
      [model, label, offsets] = [next, null, []];
      const [down, right] = model.shape.slice(1).map((side) => Math.ceil(side / 4));
      changes.right.limit(right);
      changes.down.limit(down);
      say(
        why,
        model.without.poses ??
          (model.without.decoder &&
            `${model.without.decoder} Its dimensions still follow the input.`),
      );
    },
    reset,
    load({ index, image }) {
      const amounts = Object.fromEntries(
        Object.entries(changes).map(([name, { value }]) => [name, value]),
      );
      return ask("pose", { model: index, image, label, offsets, ...amounts });
    },
    show(loaded) {
      data = loaded;
      const name = model.classes[data.label];
      const options = [
        [null, label === null ? `The answer: ${name}` : "The answer"],
        ...model.classes.entries(),
      ];
      classes.show(options, label);
      classes.element.hidden = !data.before;
      moved.show(
        data.image,
        `read as ${bestNames(model, data.answer)}, at ${bestScores(data.answer)}`,
      );
      drawn.show(data.drawn, `from the capsule of ${name}`);
      showDimensions();
      say(story, data.before && tell(data));
      const ends = data.ends?.length
        ? ` The small pictures show the dimension moved by ±${fixed(data.nudge)}.`
        : "";
      say(
        key,
        data.before &&
          `A tick is the value for the unchanged input, and orange is how far moving the input took it.${ends}`,
      );
    },
  };
}
