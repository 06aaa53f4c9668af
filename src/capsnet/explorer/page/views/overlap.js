// The input with a second image laid over it, and the capsule of each decoded alone.

import { bars, scoreRows, shiftSlider } from "../controls.js";
import { fixed, html, say } from "../dom.js";
import { figure } from "../pictures.js";
import { ask } from "../server.js";
import { Collection } from "../collection.js";

const ABSENT = 0.1; // the score that the margin loss allows a class that is not there

export function overlapView({ about, refresh }) {
  let model;
  let other = null; // {example}, with its `reading` once that has come

  const [right, down] = [
    shiftSlider("right", "Apart, across", refresh),
    shiftSlider("down", "Apart, down", refresh),
  ];
  const collection = new Collection("Choose the second image", about.collections, (example) => {
    other = { example };
    refresh();
  });
  const laid = [
    figure("first", "The input"),
    figure("second", "The second"),
    figure("both", "Overlaid"),
  ];
  const drawn = [
    figure("one", "One capsule"),
    figure("other", "The other"),
    figure("drawn", "Both, decoded"),
  ];
  const list = bars();
  const [why, note, story] = ["why", "quiet", "story"].map((name) => html("p", { class: name }));
  const [above, below] = [laid, drawn].map((figures) =>
    html(
      "div",
      { class: "sum" },
      figures.map(({ element }) => element),
    ),
  );
  const title = html("h3");
  const pictures = html("div", { class: "result" }, story, above, below, why, note);
  const controls = html("div", {}, collection.element, right.element, down.element);
  const paired = html(
    "p",
    { class: "why" },
    "This image holds two objects already. To make a pair of your own, start from a drawing or a bundled digit.",
  );
  const side = html(
    "div",
    {},
    controls,
    paired,
    title,
    html("div", { class: "result" }, list.element),
  );

  /** Images of a model that was trained on pairs hold two objects already, so take single digits. */
  async function firstChoice() {
    const ofModel = about.collections.findIndex(({ models }) =>
      models.includes(about.models.indexOf(model)),
    );
    const digits = about.collections.findIndex(({ digits }) => digits);
    const from = model.objects > 1 || ofModel < 0 ? digits : ofModel;
    await collection.turn({ collection: Math.max(from, 0), label: null, start: 0 });
    return { example: collection.picks[6 % collection.picks.length] };
  }

  return {
    id: "overlap",
    title: "Overlap",
    lead: "Capsules can explain one image as two objects, because each part chooses which whole to vote for. Lay a second image over the input, and see what the capsule of each makes of the mixture.",
    element: html("div", { class: "overlap" }, pictures, side),
    why: () =>
      about.collections.length ? undefined : "There are no examples to take a second image from.",
    setUp(next) {
      // A pair that the user has made stays, so that two models can be compared on it.
      const [height, width] = next.shape.slice(1).map((side) => Math.ceil(side / 3));
      right.limit(width);
      down.limit(height);
      if (!model) right.reset({ rest: Math.round(0.6 * width) });
      if (other?.reading?.answers[about.models.indexOf(next)].refusal) other = null;
      model = next;
      title.textContent = `Each ${model.presence} for the mixture`;
      below.hidden = Boolean(model.without.decoder);
      say(why, model.without.decoder);
      const advice = model.digits ? " A model from experiment=multimnist_deep is trained on pairs." : "";
      say(
        note,
        model.objects < 2 &&
          `This model was trained on one object at a time, so it may miss the second.${advice}`,
      );
    },
    async load({ index, image, objects }) {
      if (objects > 1) return ask("overlap", { model: index, image });
      const chosen = other ?? (await firstChoice());
      other ??= chosen;
      chosen.reading ??= await ask("example", chosen.example);
      const { image: second, refusal } = chosen.reading.answers[index];
      if (refusal) throw new Error(refusal);
      return ask("overlap", {
        model: index,
        image,
        other: second,
        right: right.value,
        down: down.value,
      });
    },
    show({ parts, both, alone, moved, labels, answer, drawn: decoded = [] }) {
      const nameOf = (index) => model.classes[index];
      const scored = (index) => `${nameOf(index)} at ${fixed(answer.scores[index], 3)}`;
      paired.hidden = !(controls.hidden = !parts.length);
      for (const at of [0, 1]) {
        const shifted = moved[at] === alone[at] ? "" : `, but as ${nameOf(moved[at])} once shifted`;
        laid[at].show(parts[at], `alone, read as ${nameOf(alone[at])}${shifted}`);
      }
      laid[2].show(both);
      drawn.forEach(({ show }, at) => show(decoded[at], at < 2 ? `of ${scored(labels[at])}` : ""));
      const isFound = (index) => answer.best.includes(index) && answer.scores[index] > ABSENT;
      const missed = alone.filter((index) => !isFound(index)).map(nameOf);
      let remark = missed.length ? `It misses ${missed.join(" and ")}.` : "It finds both.";
      if (alone[0] === alone[1])
        remark = "Both images are of one class, whose one capsule cannot hold two.";
      if (!parts.length || model.classes.length < 3) remark = "";
      story.textContent = `The two best classes are ${answer.best.map(scored).join(" and ")}. ${remark}`;
      list.show(scoreRows(model, answer));
    },
  };
}
