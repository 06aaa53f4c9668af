// The input with a second image laid over it, and the capsule of each decoded alone.

import { bars, makeRoom, scoreRows, shiftSlider } from "../controls.js";
import { fixed, html, say } from "../dom.js";
import { shortNames } from "../names.js";
import { figure } from "../pictures.js";
import { ask } from "../server.js";
import { Collection } from "../collection.js";
import { tell } from "./overlap_story.js";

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
  const [why, note, story, evidence] = [
    "why",
    "quiet",
    "story steady",
    "evidence quiet steady",
  ].map((name) => html("p", { class: name }));
  const [above, below] = [laid, drawn].map((figures) =>
    html(
      "div",
      { class: "sum steady-captions" },
      figures.map(({ element }) => element),
    ),
  );
  const title = html("h3");
  const pictures = html(
    "div",
    { class: "result" },
    html("div", {}, story, evidence),
    above,
    below,
    why,
    note,
  );
  const controls = html("div", {}, collection.element, right.element, down.element);
  const paired = html(
    "p",
    { class: "why", inert: true },
    "This image holds two objects already. To make a pair of your own, start from a drawing or a bundled digit.",
  );
  const side = html(
    "div",
    {},
    html("div", { class: "either" }, controls, paired),
    title,
    html("div", { class: "result" }, list.element),
  );

  const element = html("div", { class: "overlap" }, pictures, side);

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
    element,
    why: ({ without }) =>
      without.moves ??
      (about.collections.length ? undefined : "There are no examples to take a second image from."),
    setUp(next) {
      if (next.without.moves) return;
      // A pair that the user has made stays, so that two models can be compared on it.
      const [height, width] = next.shape.slice(1).map((side) => Math.ceil(side / 3));
      right.limit(width);
      down.limit(height);
      if (!model) right.reset({ rest: Math.round(0.6 * width) });
      if (other?.reading?.answers[about.models.indexOf(next)].refusal) other = null;
      makeRoom(element, (model = next));
      title.textContent = `Each ${model.presence} for the mixture`;
      below.hidden = Boolean(model.without.decoder);
      say(why, model.without.decoder);
      const advice = model.digits ? " The shipped one did, and so does experiment=multimnist." : "";
      say(
        note,
        model.objects < 2 &&
          `A model often misses one, unless it has trained on overlaid images.${advice}`,
      );
    },
    async load({ index, image, objects, truth }) {
      if (objects > 1) return ask("overlap", { model: index, image });
      const chosen = other ?? (await firstChoice());
      other ??= chosen;
      chosen.reading ??= await ask("example", chosen.example);
      const { image: second, refusal } = chosen.reading.answers[index];
      if (refusal) throw new Error(refusal);
      const truths = [truth, chosen.reading.truth].map((name) =>
        model.classes.includes(name) ? model.classes.indexOf(name) : null,
      );
      const query = { model: index, image, other: second, right: right.value, down: down.value };
      return { truths, ...(await ask("overlap", { ...query, truths })) };
    },
    show(data) {
      const { parts, both, classes, alone, moved, labels, answer, drawn: decoded = [] } = data;
      const names = shortNames(model);
      const scored = (index) => `${names[index]} at ${fixed(answer.scores[index], 3)}`;
      [controls.inert, paired.inert] = [!classes, Boolean(classes)];
      for (const at of [0, 1]) {
        const read = alone[at] === classes?.[at] ? "read" : "misread";
        const shifted = moved[at] === alone[at] ? "" : `; shifted, as ${names[moved[at]]}`;
        laid[at].show(parts[at], `${read} as ${names[alone[at]]}${shifted}`);
      }
      laid[2].show(both);
      drawn.forEach(({ show }, at) => show(decoded[at], at < 2 ? `of ${scored(labels[at])}` : ""));
      [story.textContent, evidence.textContent] = tell(data, names);
      list.show(scoreRows(model, answer));
    },
  };
}
