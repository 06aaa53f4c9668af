// One routed layer, iteration by iteration: its controls, and the words for what they show.

import { bars, bestNames, bestScores, menu, slider } from "../controls.js";
import { button, capital, counted, html, keep, percent, say, set } from "../dom.js";
import { ask } from "../server.js";
import { lengthChart } from "./routing_chart.js";
import { voteMap } from "./routing_map.js";

const BEAT = 900; // milliseconds that Play gives each iteration

export function routingView({ refresh }) {
  let model, layerIndex, data, context;
  let output = null; // the chosen output capsule, or null for the strongest
  let region = null; // the chosen cell of the grid, which takes over from the output
  let step = Infinity; // the iteration on show, from 0
  let playing = null;

  const layer = () => model.layers[layerIndex];
  const nameOf = (index) => (layer().gives_scores ? model.classes[index] : `type ${index}`);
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
    [output, region] = [index, null];
    draw();
  });
  const chart = lengthChart();
  const map = voteMap(list.element, chart.element, (cell) => {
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
    { class: "tools" },
    play,
    html("span", { class: "quiet" }, "Iteration"),
    steps,
  );
  const story = html("p", { class: "story", role: "status" });
  const outcome = html("p", { class: "outcome quiet result" });
  const [noSteps, fixedCount] = ["why", "quiet"].map((name) => html("p", { class: name }));
  const scene = html("div", { class: "result" }, story, map.element);
  const menus = html("div", { class: "tools" }, layers.element, outputs.element);
  const controls = html(
    "div",
    { class: "tools spread" },
    stepper,
    menus,
    iterations.element,
    fixedCount,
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
    iterations.element.hidden = !layer().iterations;
    say(fixedCount, !layer().iterations && "This routing has no number of iterations to change.");
  }

  function goTo(next) {
    clearInterval(playing);
    [step, playing, play.textContent] = [next, null, "Play"];
    draw();
  }

  function start() {
    if (!data?.lengths) return;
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
    play.hidden = !lastStep();

    const rows = data.outputs.map((index, at) => ({
      index,
      name: nameOf(index),
      value: data.lengths[now][at],
      best: at === strongest(data.lengths[now]),
      chosen: region === null && at === place,
    }));
    list.show(rows).forEach((cell, at) => {
      cell.textContent = region === null ? "" : percent(data.shares[now][at][region]);
    });
    outputs.element.hidden = data.outputs.length === data.count;
    if (!outputs.element.hidden) {
      outputs.show(
        [...Array(data.count).keys()].map((index) => [index, nameOf(index)]),
        data.outputs[place],
      );
    }
    const kind = layer().gives_scores ? "Class" : "Output";
    const titles = [kind, region === null ? "" : "Vote", capital(layer().presence)];
    map.show({
      data,
      layer: layer(),
      image: context.image,
      now,
      place,
      region,
      titles,
      name: rows[place].name,
    });
    chart.show(
      data.lengths,
      rows.map(({ name }) => name),
      place,
      now,
      layer().presence,
    );
    say(story, tell(now, place));
  }

  function tell(now, place) {
    const shares = data.shares[now];
    const [part, whole] = [
      layer().spacing ? "region" : "input capsule",
      layer().gives_scores ? "classes" : "outputs",
    ];
    const known = (values) => values.filter((value) => value !== null);
    const isEven = known(shares.flat()).every((share) => Math.abs(share - 1 / data.count) < 1e-4);
    const evenly = `evenly among the ${data.count} ${whole}, ${percent(1 / data.count)} each`;
    if (region === null) {
      if (isEven) return `Every ${part} divides its vote ${evenly}.`;
      const [low, high] = [Math.min, Math.max].map((end) => percent(end(...known(shares[place]))));
      return `${capital(part)}s send from ${low} to ${high} of their vote to ${nameOf(data.outputs[place])}.`;
    }
    const [row, column] = [Math.floor(region / data.grid[1]) + 1, (region % data.grid[1]) + 1];
    const which = `The ${part} in row ${row}, column ${column}`;
    const votes = shares.map((each) => each[region]);
    if (votes[0] === null) return `${which} casts no vote: no window of this layer covers it.`;
    if (isEven) return `${which} divides its vote ${evenly}.`;
    const most = Math.max(...votes);
    return `${which} sends the largest part of its vote, ${percent(most)}, to ${nameOf(data.outputs[votes.indexOf(most)])}.`;
  }

  return {
    id: "routing",
    title: "Routing",
    lead: "Parts vote for wholes, and each iteration moves a part's vote towards the wholes that agree with it. Choose a class to see who votes for it, or a region to see where its vote goes.",
    element,
    why: ({ without }) => without.routing,
    setUp(next) {
      model = next;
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
          html("strong", {}, bestNames(model, answer)),
          `, at ${model.presence} ${bestScores(answer)}. `,
        );
      const lines = [line(layer().iterations, context.answers[context.index], ", as trained")];
      if (data.query.iterations !== layer().iterations)
        lines.push(line(data.query.iterations, data.answer));
      outcome.replaceChildren(...lines);
      draw(false);
    },
  };
}
