// The tabs, and the loop that keeps what is on screen in step with the input and the controls.
//
// A view is {id, title, lead, element, load(context), show(data, context)}. It may also have
// why(model) for a model that it does not suit, setUp(model) and reset() for a new model or input,
// `allModels` if it shows them all at once, and `needsNoImage`.

import { button, byId, counted, html, say, set } from "./dom.js";
import { Input } from "./input.js";
import { complete } from "./kinds.js";
import { ask, Gone, inTurn, untilBack } from "./server.js";
import { keepStill } from "./still.js";
import { setUpTheme } from "./theme.js";
import { answerView } from "./views/answer.js";
import { mistakesView } from "./views/mistakes.js";
import { overlapView } from "./views/overlap.js";
import { poseView } from "./views/pose.js";
import { routingView } from "./views/routing.js";

const SLOW = 400; // milliseconds, after which an answer that is out of date fades

setUpTheme(byId("theme"));
const about = await ask("about").catch(() => untilBack().then(() => ask("about")));
about.models.forEach(complete);
const main = document.querySelector("main");
keepStill(main);
const refresh = inTurn(update, (busy) => set(main, { "aria-busy": String(busy) }));
const input = new Input(about, refresh);
const views = [answerView, routingView, poseView, overlapView, mistakesView].map((make) =>
  make({ about, input, refresh }),
);
let view; // the open one
let index = 0; // of the model that it shows
let identity; // of the input that the views' controls were set for

async function update() {
  const [source, open, chosen] = [input.source, view, index];
  const isCurrent = () => source === input.source && open === view && chosen === index;
  const fading = setTimeout(() => main.classList.add("waiting"), SLOW);
  let reading = { answers: [] };
  try {
    reading = await input.read(source);
    if (!isCurrent()) return;
    if (identity !== source.identity) views.forEach((each) => each.reset?.());
    identity = source.identity;

    const { answers } = reading;
    const context = { ...reading, index, model: about.models[index], image: answers[index]?.image };
    const why = open.why?.(context.model) ?? (open.needsNoImage ? "" : whyNoImage(open, answers));
    const data = why ? null : await open.load(context);
    if (!isCurrent()) return;
    show(reading, why, "");
    if (!why) open.show(data, context);
  } catch (error) {
    if (error instanceof Gone) throw error;
    if (isCurrent()) show(reading, "", error.message);
  } finally {
    clearTimeout(fading);
  }
}

function whyNoImage({ allModels }, answers) {
  if (!answers.length && about.models[index].isArray) return "Pick an example.";
  if (!answers.length) return "Give the model an image: draw one, upload one, or pick an example.";
  return allModels && answers.some(({ image }) => image) ? "" : answers[index].refusal;
}

function show(reading, why, failure) {
  input.show(reading);
  say(view.reason, why);
  say(byId("failure"), failure);
  view.element.hidden = Boolean(view.why?.(about.models[index]));
  view.panel.classList.toggle("vacant", Boolean(why)); // keeps its room
  // After a failure the controls stay, since one of them may undo it.
  view.panel.classList.toggle("failed", Boolean(failure));
  view.panel.classList.remove("outdated");
  main.classList.remove("waiting");
}

function open(next) {
  view = next;
  for (const each of views) {
    set(each.tab, { "aria-selected": String(each === view), tabindex: each === view ? 0 : -1 });
    each.panel.hidden = each !== view;
  }
  view.panel.classList.add("outdated");
  byId("models").hidden = about.models.length < 2 || Boolean(view.allModels);
  history.replaceState(
    null,
    "",
    view === views[0] ? location.pathname + location.search : `#${view.id}`,
  );
  refresh();
}

function choose(next) {
  index = next;
  [...byId("models").children].forEach((each, at) =>
    set(each, { "aria-pressed": String(at === index) }),
  );
  views.forEach((each) => each.setUp?.(about.models[index]));
}

for (const each of views) {
  const [tab, panel] = [`${each.id}-tab`, `${each.id}-view`];
  each.tab = button(each.title, () => open(each), { role: "tab", id: tab, "aria-controls": panel });
  each.reason = html("p", { class: "why result", hidden: true });
  const parts = [html("p", { class: "lead" }, each.lead), each.reason, each.element];
  each.panel = html("div", { role: "tabpanel", id: panel, "aria-labelledby": tab }, parts);
  each.element.classList.add("view");
  byId("tabs").append(each.tab);
  byId("views").append(each.panel);
}
byId("tabs").addEventListener("keydown", (event) => {
  const at = views.indexOf(view);
  const targets = { ArrowLeft: at - 1, ArrowRight: (at + 1) % views.length, Home: 0, End: -1 };
  const next = targets[event.key];
  if (next === undefined || event.altKey) return;
  event.preventDefault();
  open(views.at(next));
  view.tab.focus();
});
about.models.forEach(({ name, kind, parameters }, at) => {
  const onclick = () => {
    if (at === index) return;
    choose(at);
    open(view);
  };
  byId("models").append(button(name, onclick, { title: name }));
  byId("about").append(
    html("span", {}, html("strong", {}, name), ` ${kind}, ${counted(parameters, "parameter")}`),
  );
});

const named = () => views.find(({ id }) => `#${id}` === location.hash) ?? views[0];
addEventListener("hashchange", () => open(named()));
choose(0);
view = named();
await input.start();
open(view);
