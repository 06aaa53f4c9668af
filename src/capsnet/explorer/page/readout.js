// What the input's card says: each model's answer, where the image is from, and an upload's progress.

import { bestNames, bestScores } from "./controls.js";
import { byId, html, keep, percent, say } from "./dom.js";
import { joined } from "./kinds.js";
import { longest, shortNames } from "./names.js";
import { paint, picture } from "./pictures.js";

/** None is called certain, since no validation set can show that. */
export const bestChances = ({ probabilities }) =>
  probabilities.map((each) => (each < 0.9999 ? percent(each, 2) : ">99.99%")).join(" and ");

/** On a phone the views are out of sight of the pad, so a row has the reconstruction too. */
function row(model, isNamed) {
  const words = html(
    "div",
    {},
    isNamed && html("span", { class: "quiet model", title: model.name }, model.name),
    html("div", {}, html("strong"), " ", html("span", { class: "unsure" }, "unsure")),
    html("span", { class: "quiet detail" }),
  );
  const drawn = html(
    "figure",
    { hidden: Boolean(model.without.decoder) },
    picture(),
    html("figcaption", { class: "quiet", "aria-hidden": "true" }, "Reconstruction"),
  );
  const prediction = html("div", { class: "prediction" }, picture(), words);
  const element = html("div", { class: "readout" }, prediction, drawn);
  element.classList.toggle("named", isNamed);
  element.classList.toggle("wordy", longest(model) > 5 || model.objects > 1 || model.multilabel);
  return element;
}

export function showPredictions(models, { answers, truth, file, image: thumbnail }) {
  const origin = [truth != null && `True ${models[0].multilabel ? "labels" : "class"}: ${truth || "(none)"}`, file].filter(Boolean).join(" · ");
  byId("origin").textContent = byId("origin").title = origin;
  const make = (at) => row(models[at], models.length > 1);
  keep(byId("predictions"), models.length, make).forEach((each, at) => {
    const [model, answer] = [models[at], answers[at]];
    const [received, drawn] = each.querySelectorAll("canvas");
    const [name, unsure, detail] = each.querySelectorAll("strong, .unsure, .detail");
    paint(received, model.isSeries && answer?.image ? thumbnail : answer?.image);
    paint(drawn, answer?.drawn);
    name.title = answer?.best ? bestNames(model, answer) : "";
    name.textContent = answer?.best ? joined(shortNames(model), answer.best) : "";
    name.classList.toggle("long", name.textContent.length > 12);
    unsure.hidden = !answer?.unsure;
    say(detail, answer ? (answer.refusal ?? measures(model, answer)) : `No ${model.one} yet`);
  });
}

function measures({ presence }, answer) {
  const chances = answer.probabilities ? `\nprobability ${bestChances(answer)}` : "";
  return `${presence} ${bestScores(answer)}${chances}`;
}

/** How much of a file has been sent. With no name, there is no upload. */
export function showProgress(name, fraction = 0) {
  const [title, bar, state] = byId("sending").children;
  byId("sending").hidden = name === null;
  title.textContent = name;
  state.textContent = fraction < 1 ? `${percent(fraction, 0)} sent` : "Sent. Waiting for the answer";
  if (fraction < 1) bar.value = fraction;
  else bar.removeAttribute("value");
}
