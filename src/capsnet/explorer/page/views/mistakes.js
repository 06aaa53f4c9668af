// The confusion matrix, whose cells open their images.

import { makeRoom } from "../controls.js";
import { button, counted, fixed, html, percent, say, set } from "../dom.js";
import { joined } from "../kinds.js";
import { shortNames } from "../names.js";
import { picture } from "../pictures.js";
import { ask } from "../server.js";
import { confusionMatrix } from "./mistakes_matrix.js";

export function mistakesView({ about, input, refresh }) {
  let model, loaded, drawn, matrixOf;
  let query = {};

  const { noun } = about.models[0];
  const progress = html("progress", { "aria-label": `Scoring the ${noun}` });
  const scoring = html("p", { class: "why" }, `Scoring the ${noun}… `, progress);
  const [story, overlap, order] = ["story", "quiet", "quiet"].map((name) =>
    html("p", { class: name }),
  );
  const matrix = confusionMatrix((cell) => turn({ cell, page: 0 }));
  const noMatrix = html("p", { class: "quiet" }, "Sets of labels have no confusion matrix.");
  const title = html("h3", { class: "steady", role: "status" });
  const cards = html("div", { class: "gallery" });
  const all = button("All mistakes", () => turn({ cell: null, page: 0 }));
  const turnPage = (by) =>
    query.page + by >= 0 &&
    (query.page + by) * drawn.page_size < drawn.total &&
    turn({ page: query.page + by });
  const [earlier, later] = [
    button("Previous", () => turnPage(-1)),
    button("Next", () => turnPage(1)),
  ];
  const position = html("span", { class: "quiet" });
  const pages = html("div", { class: "pages" }, earlier, position, later);
  const heading = html("div", { class: "heading" }, title, all);
  const halves = [matrix.element, html("div", { class: "opened" }, heading, cards, pages)];
  const found = html(
    "div",
    { class: "result" },
    story,
    overlap,
    order,
    noMatrix,
    html("div", { class: "mistakes" }, halves),
  );

  function turn(changes) {
    query = { ...query, ...changes };
    refresh();
  }

  /** `answers` are those of the collection's models, in turn. */
  function card({ row, image, truth, file, answers }, collection) {
    const models = about.collections[collection].models.map((at) => about.models[at]);
    const named = (at, labels) =>
      joined(shortNames(models[at]), model.multilabel ? labels.toSorted((a, b) => a - b) : labels);
    const lines = answers.map(({ best, score, right }, at) =>
      html(
        "span",
        { class: right ? "right" : "wrong", title: models[at].name },
        `${right ? "✓" : "✗"} ${named(at, best)} `,
        html("span", { class: "quiet" }, fixed(score)),
      ),
    );
    const label = html("span", { title: truth }, `True: ${named(0, answers[0].truth)}`);
    // The page does not scroll to the input, or a second click would land on another image.
    const open = () => input.use({ example: { collection, row } });
    return button([picture(image), label, ...lines], open, { title: file, "data-row": row });
  }

  /** Mark the image that is the input, which may be out of sight. */
  function mark(collection) {
    const { example } = input.source;
    for (const each of cards.children) {
      const isInput =
        example?.collection === collection && example.row === Number(each.dataset.row);
      set(each, { "aria-pressed": String(isInput) });
    }
  }

  return {
    id: "mistakes",
    title: "Mistakes",
    lead: about.models.every(({ multilabel }) => multilabel)
      ? "An answer is right if it names all the true labels, and no other. Choose an example to make it the input."
      : `Each cell counts the ${noun} of one class that got one answer. Open a cell, and choose ${noun === "images" ? "an image" : "one"} to make it the input.`,
    needsNoImage: true,
    element: html("div", {}, scoring, found),
    why: ({ without, noun }) =>
      without.examples && `There are no labelled ${noun} to score. ${without.examples}`,
    setUp(next) {
      [model, query] = [next, { cell: null, page: 0 }];
      makeRoom(found, model);
      found.classList.toggle("sets", model.multilabel);
      found.classList.toggle("lines", model.isSeries);
      matrix.element.hidden = all.hidden = model.multilabel;
      noMatrix.hidden = !model.multilabel;
    },
    async load({ index }) {
      const asked = query;
      if (loaded?.query !== asked || "progress" in loaded) {
        loaded = { query: asked, ...(await ask("mistakes", { model: index, ...asked })) };
      }
      return loaded;
    },
    show(data, { index }) {
      found.hidden = "progress" in data;
      scoring.hidden = !found.hidden;
      if (found.hidden) {
        progress.value = data.progress;
        return refresh();
      }
      const collection = about.collections.findIndex(({ models }) => models.includes(index));
      if (drawn === data) return mark(collection); // drawing it again would drop the focus
      if (matrixOf !== model) matrix.show(model, data.cells);
      [drawn, matrixOf] = [data, model];

      const { cell, page } = data.query;
      const right = data.count - data.wrong;
      const { digits, models } = about.collections[collection];
      const whose = digits
        ? "Bundled digits"
        : models[0] !== index && `Data of ${about.models[models[0]].name}`;
      const source = whose ? `${whose}, ${data.source.toLowerCase()}` : data.source;
      story.textContent = `${source}. ${model.multilabel ? "Exact matches" : "Accuracy"} ${percent(right / data.count, 2)}, with ${counted(data.wrong, "mistake")}.`;
      say(
        overlap,
        data.seen &&
          `The model was trained or validated on ${data.seen.toLocaleString("en")} of these, so it may do worse on new ones.`,
      );
      matrix.choose(cell);
      const [truth, answer] = cell?.map((each) => shortNames(model)[each]) ?? [];
      const mistakes =
        data.total > data.wrong
          ? "Mistakes, and then the closest calls"
          : "Mistakes, the most confident first";
      if (!cell) title.textContent = data.wrong ? mistakes : "The closest calls";
      else
        title.textContent =
          cell[0] === cell[1]
            ? `${truth}, read rightly: closest calls first`
            : `${truth}, read as ${answer}`;
      all.ariaDisabled = String(!cell);
      const names = models.map((at) => about.models[at].name);
      say(
        order,
        names.length > 1 && `Under each image is the answer of ${names.join(", and then of ")}.`,
      );
      cards.replaceChildren(...data.cards.map((each) => card(each, collection)));
      cards.scrollTo(0, 0);
      mark(collection);
      const [first, end] = [page * data.page_size, page * data.page_size + data.cards.length];
      position.textContent = `${first + 1} to ${end} of ${data.total.toLocaleString("en")}`;
      [earlier.ariaDisabled, later.ariaDisabled] = [String(!page), String(end >= data.total)];
    },
  };
}
