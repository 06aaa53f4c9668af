// From the image, through the class capsules, to the reconstruction. One card for each model.

import { bars, bestNames, scoreRows } from "../controls.js";
import { capital, fixed, html, keep, mix, say } from "../dom.js";
import { figure } from "../pictures.js";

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
    load: () => null,
    show: (_, { answers }) => cards.forEach(({ show }, at) => show(answers[at])),
  };
}

function card(model, isNamed) {
  const received = figure("received", "What the model receives");
  const drawn = figure("drawn", "Reconstruction");
  const list = bars();
  list.show(scoreRows(model, { scores: model.classes.map(() => 0), best: [] })); // to take its room
  const note = html("p", { class: "quiet" });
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
  const flow = html("div", { class: "flow" }, received.element, classes, drawn.element, noDecoder);

  function show(answer) {
    say(refusal, answer.refusal);
    flow.hidden = Boolean(answer.refusal);
    if (answer.refusal) return;
    const [channels, height, width] = model.shape;
    const kind = { 1: "grey", 3: "colour" }[channels] ?? `the first of ${channels} channels`;
    received.show(answer.image, `${width}×${height} pixels, ${kind}`);
    drawn.show(
      answer.drawn,
      `from the ${model.objects > 1 ? "capsules" : "capsule"} of ${bestNames(model, answer)}`,
    );
    const rows = scoreRows(model, answer);
    const poses = answer.capsules?.[0].length <= MOST_CELLS ? answer.capsules : null;
    classes.classList.toggle("with-poses", Boolean(poses));
    if (poses) showPoses(list.show(rows), rows, poses, model.presence === "length");
    else list.show(rows);
    const notes = [
      poses && "In a pose, orange is positive and blue is negative.",
      rows.length < model.classes.length &&
        `These are the best ${rows.length} of ${model.classes.length} classes.`,
      answer.unsure &&
        `The answer's ${model.presence} is low, so the image may be unlike the training images.`,
    ];
    note.textContent = notes.filter(Boolean).join(" ");
  }
  return {
    element: html("article", {}, isNamed && html("h3", {}, model.name), refusal, flow),
    show,
  };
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
