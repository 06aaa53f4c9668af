// A class capsule's dimensions as sliders, which follow the input and lead the reconstruction.

import { bestScores, makeRoom, menu, shiftSlider, slider } from "../controls.js";
import { button, clamp, counted, fixed, html, keep, say, set, signed } from "../dom.js";
import { shortNames } from "../names.js";
import { figure, paint, picture } from "../pictures.js";
import { ask } from "../server.js";
import { range } from "../touch.js";
import { follows, tell } from "./pose_story.js";

export function poseView({ refresh }) {
  let model, data;
  let label = null; // null for the class of the unmoved input
  let offsets = [];
  let posed; // the image that the controls were set for

  const move = () => {
    offsets = []; // the sliders go to the pose of the moved input
    refresh();
  };

  const changes = {
    rotation: slider(
      "rotation",
      "Rotate",
      { min: -90, max: 90, rest: 0, format: (value) => `${signed(value, 0)}°` },
      move,
    ),
    right: shiftSlider("right", "Shift right", move),
    down: shiftSlider("down", "Shift down", move),
    scale: slider(
      "scale",
      "Scale",
      { min: 0.5, max: 1.5, step: 0.01, rest: 1, format: (value) => `${fixed(value)}×` },
      move,
    ),
  };
  const classes = menu("label", "Capsule of", (chosen) => {
    [label, offsets] = [chosen, []];
    refresh();
  });
  const [moved, drawn] = [figure("moved", "Input"), figure("drawn", "Reconstruction")];
  const dimensions = html("div", { class: "dimensions result" });
  const [why, key, story] = ["why", "quiet steady", "story steady result"].map((name) =>
    html("p", { class: name }),
  );
  const again = button("Reset", () => {
    reset();
    refresh();
  });
  const inputSide = [
    html("div", { class: "pair steady-captions result" }, moved.element, drawn.element),
    html("div", { class: "tools spread" }, html("h3", {}, "Move the input"), again),
    Object.values(changes).map(({ element }) => element),
    story,
  ];
  const poseSide = [classes.element, why, dimensions, key];

  function reset() {
    [label, offsets] = [null, []];
    Object.values(changes).forEach((each) => each.reset());
  }

  function dimension(at) {
    const input = range({ step: "any", "aria-label": `Dimension ${at}` }, () => {
      offsets = data.after.map((value, other) =>
        other === at ? input.valueAsNumber - value : (offsets[other] ?? 0),
      );
      showDimensions();
      refresh();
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
    const { before = [], after, ends = [] } = data;
    dimensions.classList.toggle("with-ends", ends.length > 0);
    dimensions.classList.toggle("following", follows(data));
    keep(dimensions, before.length, dimension).forEach((row, at) => {
      const [, low, rail, high, number] = row.children;
      const value = after[at] + (offsets[at] ?? 0);
      const [min, max] = [data.low[at], data.high[at]];
      const along = (to) => `${100 * clamp((to - min) / (max - min || 1), 0, 1)}%`;
      Object.assign(rail.lastChild, { min, max, value, disabled: !data.drawn });
      set(rail.lastChild, { "aria-valuetext": (number.textContent = signed(value, 3)) });
      rail.style.setProperty("--rest", along(before[at]));
      rail.style.setProperty("--now", along(after[at]));
      paint(low, ends[at]?.[0]);
      paint(high, ends[at]?.[1]);
    });
  }

  const element = html(
    "div",
    { class: "pose" },
    html("div", {}, ...inputSide),
    html("div", {}, ...poseSide),
  );

  return {
    id: "pose",
    title: "Pose",
    lead: "A capsule's dimensions come to stand for things like width, slant and stroke. Move one to see what it draws, or move the input to see which ones follow.",
    element,
    why: ({ without }) => without.moves,
    setUp(next) {
      if (next.without.moves) return;
      // The input stays as it was moved, so that two models can be compared on it.
      [model, label, offsets, posed] = [next, null, [], null];
      makeRoom(element, model);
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
      if (posed && posed !== image.data) reset(); // one more stroke may make it another class
      posed = image.data;
      const amounts = Object.fromEntries(
        Object.entries(changes).map(([name, { value }]) => [name, value]),
      );
      return ask("pose", { model: index, image, label, offsets, ...amounts });
    },
    show(loaded, { image }) {
      data = loaded;
      const names = shortNames(model);
      const name = names[data.label];
      classes.show([...names.entries()], data.label);
      classes.element.hidden = !data.before;
      const reading = data.answer.best.map((index) => names[index]).join(" + ");
      const when = data.image.data === image.data ? "" : "once moved, ";
      moved.show(data.image, `${when}read as ${reading}, at ${bestScores(data.answer)}`);
      drawn.show(data.drawn, `from the ${offsets.length ? "edited " : ""}capsule of ${name}`);
      showDimensions();
      say(story, data.before && tell(data, name, model.presence));
      const span = data.examples
        ? `A slider spans this input and ${counted(data.examples, "example")} of the class`
        : "With few examples to go by, a slider spans a step each way";
      const ends = data.ends?.length ? ", and the small pictures show its ends" : "";
      say(
        key,
        data.before &&
          `${span}${ends}. A tick is the unmoved input. The trail from it is orange while the capsule holds, and otherwise grey.`,
      );
    },
  };
}
