// One routed layer, iteration by iteration: which layer, iteration, class and region is on show.

import { bars, bestScores, className, makeRoom, menu, slider } from "../controls.js";
import { button, capital, counted, html, keep, percent, say, set } from "../dom.js";
import { joined } from "../kinds.js";
import { shortNames } from "../names.js";
import { ask } from "../server.js";
import { lengthChart } from "./routing_chart.js";
import { voteMap } from "./routing_map.js";
import { scaleFor } from "./routing_scale.js";
import { tell } from "./routing_story.js";

const BEAT = 900; // milliseconds that Play gives each iteration

export function routingView({ refresh }) {
  let model, layerIndex, data, context;
  let output = null; // the chosen output capsule, or null for the strongest
  let region = null; // the chosen cell of the grid, which takes over from the output
  let step = Infinity; // the iteration on show, from 0
  let playing = null;

  const layer = () => model.layers[layerIndex];
  const nameOf = (index, room) =>
    layer().gives_scores ? shortNames(model, room)[index] : `type ${index}`;
  const lastStep = () => data.lengths.length - 1;

  const layers = menu("layer", "Layer", (index) => {
    chooseLayer(index);
    refresh();
  });
  const outputs = menu("output", "Show", (index) => {
    [output, region] = [index, null];
    refresh();
  });
  const iterations = slider(
    "iterations",
    "Number of iterations",
    { min: 1, max: 10, rest: 3 },
    () => {
      goTo(Infinity);
      refresh();
    },
  );
  const list = bars((index) => {
    if (!data) return; // these rows are still the last layer's
    [output, region] = [index, null];
    draw();
  });
  const chart = lengthChart();
  const map = voteMap(list.element, chart.element, (cell) => {
    if (!data) return;
    region = cell;
    draw();
  });
  const play = button("Play", () => (playing ? goTo(step) : start()), {
    class: "primary",
    name: "play",
  });
  const steps = html("div", { class: "segments", role: "group", "aria-label": "Iteration" });
  const stepper = html(
    "div",
    { class: "stepper" },
    play,
    html("span", { class: "quiet" }, "Iteration"),
    steps,
  );
  const story = html("p", { class: "story steady", role: "status" });
  const outcome = html("p", { class: "outcome quiet steady result" });
  const [noSteps, fixedCount] = ["why", "quiet"].map((name) => html("p", { class: name }));
  const scene = html("div", { class: "result" }, story, map.element);
  const menus = html("div", { class: "menus" }, layers.element, outputs.element);
  const controls = html(
    "div",
    { class: "controls" },
    stepper,
    iterations.element,
    fixedCount,
    menus,
  );
  const element = html("div", {}, controls, outcome, noSteps, scene);

  function chooseLayer(index) {
    [layerIndex, output, region, data] = [index, null, null, null];
    goTo(Infinity);
    layers.show(
      model.layers.map(({ name }, at) => [at, name || model.kind]),
      index,
    );
    iterations.reset({ max: layer().most, rest: layer().iterations ?? 1 });
    steps.style.setProperty("--most", layer().most);
    iterations.element.hidden = !layer().iterations;
    say(fixedCount, !layer().iterations && "This routing has no number of iterations to change.");
  }

  function goTo(next) {
    clearInterval(playing);
    [step, playing, play.textContent] = [next, null, "Play"];
    draw();
  }

  function start() {
    if (!data?.lengths || !lastStep()) return;
    goTo(step < lastStep() ? step : 0);
    play.textContent = "Pause";
    playing = setInterval(() => {
      if (!data?.lengths || ++step >= lastStep()) goTo(Infinity);
      else draw();
    }, BEAT);
  }

  function draw(glides = true) {
    if (!data?.lengths) return;
    scene.classList.toggle("gliding", glides);
    const now = Math.min(step, lastStep());
    const strongest = (lengths) => lengths.indexOf(Math.max(...lengths));
    const listed = data.outputs.indexOf(output);
    const place = listed < 0 ? strongest(data.lengths.at(-1)) : listed;
    const make = (at) => button(String(at + 1), () => goTo(at < lastStep() ? at : Infinity));
    keep(steps, data.lengths.length, make).forEach((each, at) =>
      set(each, { "aria-pressed": String(at === now) }),
    );
    play.ariaDisabled = String(!lastStep());

    const rows = data.outputs.map((index, at) => ({
      index,
      ...(layer().gives_scores ? className(model, index) : { name: nameOf(index), letters: 7 }),
      value: data.lengths[now][at],
      best:
        model.multilabel && layer().gives_scores
          ? data.lengths[now][at] >= (model.thresholds?.[index] ?? 0.5)
          : at === strongest(data.lengths[now]),
      chosen: region === null && at === place,
    }));
    list.show(rows).forEach((cell, at) => {
      cell.textContent = percent(
        region === null ? data.whole[now][data.outputs[at]] : data.shares[now][at][region],
      );
    });
    outputs.element.hidden = data.outputs.length === data.count;
    if (!outputs.element.hidden) {
      outputs.show(
        [...Array(data.count).keys()].map((index) => [index, nameOf(index)]),
        data.outputs[place],
      );
    }
    const kind = layer().gives_scores ? "Class" : "Output";
    const titles = [kind, "Vote", capital(layer().presence)];
    // One scale for all the iterations, so that a colour means the same as they play.
    const coloured = data.shares.flatMap((shares) => [
      ...shares[place],
      ...(region === null ? [] : shares.map((each) => each[region])),
    ]);
    const scale = scaleFor(coloured, 1 / data.count);
    map.show({
      data,
      layer: layer(),
      image: context.image,
      model,
      now,
      place,
      region,
      titles,
      scale,
      name: rows[place].name,
    });
    chart.show(
      data.lengths,
      data.outputs.map((index) => nameOf(index, 12)),
      place,
      now,
      layer().presence,
    );
    say(story, tell({ data, layer: layer(), now, place, region, nameOf }));
  }

  return {
    id: "routing",
    title: "Routing",
    lead: "Parts vote for wholes, and each iteration moves a part's vote towards the wholes that agree with it. Choose a class to see who votes for it, or a region to see where its vote goes.",
    element,
    why: ({ without }) => without.routing,
    setUp(next) {
      makeRoom(element, (model = next));
      layers.element.hidden = model.layers.length < 2;
      if (model.layers.length) chooseLayer(model.layers.length - 1);
    },
    reset() {
      output = null;
    },
    async load({ index, image }) {
      const query = {
        layer: layerIndex,
        output,
        iterations: layer().iterations && iterations.value,
      };
      return { query, ...(await ask("routing", { model: index, image, ...query })) };
    },
    show(loaded, next) {
      if (loaded.query.layer !== layerIndex) return;
      [data, context] = [loaded, next];
      scene.hidden = stepper.hidden = outputs.element.hidden = !data.lengths;
      say(
        noSteps,
        !data.lengths &&
          "This layer's routing has no steps method, so its couplings cannot be followed.",
      );
      const line = (count, answer, remark = "") =>
        html(
          "span",
          {},
          count ? `With ${counted(count, "iteration")}${remark}, the answer is ` : "The answer is ",
          html("strong", {}, joined(shortNames(model), answer.best)),
          `, at ${model.presence} ${bestScores(answer)}. `,
        );
      const lines = [line(layer().iterations, context.answers[context.index], ", as trained")];
      if (data.query.iterations !== layer().iterations)
        lines.push(line(data.query.iterations, data.answer));
      const [asked, made] = [data.query.iterations, data.lengths?.length];
      if (lines.length > 1 && made && made !== asked) {
        lines[1] = `Asked for ${asked}, this routing made ${made}: it does not follow its iterations attribute.`;
      }
      outcome.replaceChildren(...lines);
      draw(false);
    },
  };
}
