// What the input's card says: each model's answer, where the image is from, and an upload's progress.

import { bestNames, bestScores } from "./controls.js";
import { byId, html, keep, percent, say } from "./dom.js";
import { paint, picture } from "./pictures.js";

/** On a phone the views are out of sight of the pad, so a row has the reconstruction too. */
function row(model) {
  const words = html("div", {}, html("strong"), html("span", { class: "quiet" }));
  const drawn = html(
    "figure",
    { hidden: Boolean(model.without.decoder) },
    picture(),
    html("figcaption", { class: "quiet", "aria-hidden": "true" }, "Reconstruction"),
  );
  const prediction = html("div", { class: "prediction" }, picture(), words);
  return html("div", { class: "readout" }, prediction, drawn);
}

export function showPredictions(models, { answers, truth, file }) {
  const origin = [truth != null && `True class: ${truth}`, file].filter(Boolean).join(" · ");
  byId("origin").textContent = byId("origin").title = origin;
  keep(byId("predictions"), models.length, (at) => row(models[at])).forEach((each, at) => {
    const [model, answer] = [models[at], answers[at]];
    const [received, drawn] = each.querySelectorAll("canvas");
    const [name, detail] = each.querySelector(".prediction > div").children;
    const parts = [
      answer?.refusal ?? (answer ? `${model.presence} ${bestScores(answer)}` : "No image yet"),
    ];
    if (answer?.unsure) parts.push("unsure");
    if (models.length > 1) parts.unshift(model.name);
    paint(received, answer?.image);
    paint(drawn, answer?.drawn);
    name.textContent = answer?.best ? bestNames(model, answer) : "";
    name.classList.toggle("long", name.textContent.length > 12);
    say(detail, parts.join(" · "));
  });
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
