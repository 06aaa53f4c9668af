// From the image, through the class capsules, to the reconstruction. One card for each model.

import { bars, bestNames, bestScores, scoreRows } from "../controls.js";
import { capital, fixed, html, keep, mix, percent, say } from "../dom.js";
import { shownAs } from "../kinds.js";
import { figure, shade } from "../pictures.js";
import { bestChances } from "../readout.js";
import { ask } from "../server.js";

const MOST_CELLS = 32; // of a pose, beyond which its cells would be too thin to see

export function answerView({ about }) {
  const cards = about.models.map((model) => card(model, about.models.length > 1));
  const isVector = about.models.every(({ presence }) => presence === "length");
  return {
    id: "answer",
    title: "Answer",
    lead: isVector
      ? "Each class has a capsule: a vector whose length says whether it is there, and whose direction, or pose, says how it looks."
      : "The model gives each class a score that says whether it is there, and a capsule adds a pose that says what it looks like.",
    allModels: true,
    element: html(
      "div",
      { class: "answers result" },
      cards.map(({ element }) => element),
    ),
    load: ({ answers }) => Promise.all(about.models.map((model, at) => stretches(model, at, answers[at]))),
    show: (votes, { answers }) => cards.forEach(({ show }, at) => show(answers[at], votes[at])),
  };
}

/** What each stretch of a series gives to the classes of the answer, if the model has such votes. */
async function stretches({ isSeries, layers }, model, { image, best }) {
  const layer = layers.length - 1;
  if (!isSeries || !best?.length || !layers[layer]?.gives_scores || !layers[layer].spacing) return null;
  const { support, outputs, grid } = await ask("routing", { model, image, layer });
  if (!support || grid[0] > 1) return null;
  const given = support.at(-1).filter((_, at) => best.includes(outputs[at]));
  return Array.from({ length: grid[1] }, (_, at) => given.reduce((sum, each) => sum + each[at], 0));
}

function card(model, isNamed) {
  const received = figure("received", "What the model receives");
  const drawn = figure("drawn", "Reconstruction");
  const list = bars();
  const note = html("p", { class: "quiet" });
  const [score, chance] = [measure("score"), measure("probability")];
  const measures = html("div", { class: "measures" }, score.element, chance.element);
  const blank = { scores: model.classes.map(() => 0), best: [], probabilities: [] };
  list.show(scoreRows(model, blank)); // so that both have their room before the first answer
  showMeasures(score, chance, model, blank);
  const refusal = html("p", { class: "why" });
  const posesTitle = html("span", { class: "extra" }, "Pose");
  const titles = [
    html("span", { class: "name" }, "Class"),
    posesTitle,
    html("span", {}, capital(model.presence)),
  ];
  const classes = html(
    "div",
    { class: "classes" },
    html("div", { class: "bar titles" }, titles),
    list.element,
    note,
  );
  const noDecoder = model.without.decoder && html("p", { class: "why" }, model.without.decoder);
  const kind = model.isSeries ? "flow lines" : "flow";
  const flow = html("div", { class: kind }, received.element, classes, drawn.element, noDecoder);

  function show(answer, votes) {
    say(refusal, answer.refusal);
    flow.hidden = measures.hidden = Boolean(answer.refusal);
    if (answer.refusal) return;
    showMeasures(score, chance, model, answer);
    const tints = votes ? ". Orange stretches voted for the answer, and blue ones against." : "";
    received.show(answer.image, shownAs(model) + tints);
    if (votes) shade(received.canvas, answer.image, votes);
    drawn.show(
      answer.drawn,
      `from the ${answer.best.length > 1 ? "capsules" : "capsule"} of ${bestNames(model, answer)}`,
    );
    const rows = scoreRows(model, answer);
    const poses = answer.capsules?.[0].length <= MOST_CELLS ? answer.capsules : null;
    classes.classList.toggle("with-poses", Boolean(poses));
    if (poses) showPoses(list.show(rows), rows, poses, model.presence === "length");
    else list.show(rows);
    if (model.thresholds) markThresholds(list.element, rows, model.thresholds);
    const notes = [
      poses && "In a pose, orange is positive and blue is negative.",
      model.multilabel &&
        `A label counts from ${model.thresholds ? "its threshold, which is marked" : "a score of 0.5"}.`,
      rows.length < model.classes.length &&
        `These are the best ${rows.length} of ${model.classes.length} classes.`,
    ];
    note.textContent = notes.filter(Boolean).join(" ");
  }
  return {
    element: html("article", {}, isNamed && html("h3", {}, model.name), refusal, measures, flow),
    show,
  };
}

function markThresholds(list, rows, thresholds) {
  list.querySelectorAll(".track").forEach((track, at) => {
    const threshold = thresholds[rows[at].index];
    track.classList.add("with-threshold");
    track.style.setProperty("--threshold", `${100 * threshold}%`);
    track.title = `Threshold ${fixed(threshold, 3)}`;
  });
}

/** A number above what it means. */
function measure(name) {
  const [value, unsure] = [html("strong"), html("span", { class: "unsure" }, "unsure")];
  const meaning = html("p", { class: "quiet" });
  const show = (number, text, isUnsure) => {
    [value.textContent, meaning.textContent, unsure.hidden] = [number, text, !isUnsure];
  };
  return { element: html("div", { "data-name": name }, value, " ", unsure, meaning), show };
}

/** "Unsure" stands beside the number that decides it, which is the probability if there is one. */
function showMeasures(score, chance, { presence, one, multilabel }, answer) {
  const { probabilities, unsure, unsure_below: limit } = answer;
  const title = `${capital(presence)} ${bestScores(answer)}`;
  const meaning = "The model's raw output, as in the bars: not the chance of being right.";
  if (probabilities) {
    score.show(title, meaning, false);
    chance.show(
      `Probability ${bestChances(answer)}`,
      `The chance ${multilabel ? "that every label is" : "of being"} right, for ${/^[ai]/.test(one) ? "an" : "a"} ${one} like the validation set. ` +
        `By that set, this model is unsure under ${percent(limit, 2)}.`,
      unsure,
    );
  } else {
    score.show(title, `${meaning} Under ${limit} counts as unsure.`, unsure);
    chance.show("No probability", "This checkpoint is not calibrated: run capsnet-calibrate.", false);
  }
}

/** A pose whose length is not its score is faded by that score, or absent classes would stand out. */
function showPoses(strips, rows, poses, isVector) {
  const reach = Math.max(...rows.flatMap(({ index }) => poses[index].map(Math.abs)), 1e-6);
  rows.forEach(({ index, value: score }, row) => {
    const pose = poses[index];
    const largest = Math.max(...pose.map(Math.abs), 1e-6);
    keep(strips[row], pose.length, () => html("span")).forEach((cell, at) => {
      const strength = Math.abs(pose[at]) * (isVector ? 1 / reach : score / largest);
      cell.style.background = mix(
        `var(--${pose[at] < 0 ? "blue" : "orange"})`,
        strength,
        "var(--well)",
      );
      cell.title = `Dimension ${at}: ${fixed(pose[at], 3)}`;
    });
  });
}
