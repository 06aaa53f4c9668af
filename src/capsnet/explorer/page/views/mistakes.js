// The confusion matrix, whose cells open their images.

import { button, byId, counted, fixed, html, percent, say, set } from "../dom.js";
import { picture } from "../pictures.js";
import { ask } from "../server.js";

const MOST_CLASSES = 20; // in the matrix. Of more, it keeps those with the most mistakes

export function mistakesView({ about, input, refresh }) {
  let model, loaded, drawn, matrixOf;
  let query = {};

  const progress = html("progress", { "aria-label": "Scoring the images" });
  const scoring = html("p", { class: "why" }, "Scoring the images… ", progress);
  const [story, overlap, part, order] = ["story", "quiet", "quiet", "quiet"].map((name) =>
    html("p", { class: name }),
  );
  const matrix = html("table", { class: "matrix" });
  const title = html("h3", { role: "status" });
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
  const pages = html("div", { class: "tools" }, earlier, position, later);
  const halves = [
    html("div", {}, html("div", { class: "scrolls" }, matrix), part),
    html("div", {}, html("div", { class: "tools spread" }, title, all), order, cards, pages),
  ];
  const found = html(
    "div",
    { class: "result" },
    story,
    overlap,
    html("div", { class: "mistakes" }, halves),
  );

  function turn(changes) {
    query = { ...query, ...changes };
    refresh();
  }

  function drawMatrix(cells) {
    const counts = new Map(cells.map(([truth, answer, count]) => [`${truth},${answer}`, count]));
    const errors = model.classes.map(() => 0);
    const largest = [1, 1]; // of the mistakes, and of the right answers
    for (const [truth, answer, count] of cells) {
      const kind = Number(truth === answer);
      largest[kind] = Math.max(largest[kind], count);
      if (!kind) for (const index of [truth, answer]) errors[index] += count;
    }
    const met = new Set(cells.flatMap(([truth, answer]) => [truth, answer]));
    const shown = [...errors.keys()]
      .filter((index) => errors.length <= MOST_CLASSES || met.has(index))
      .sort((a, b) => errors[b] - errors[a])
      .slice(0, MOST_CLASSES)
      .sort((a, b) => a - b);
    const heading = (index, scope) =>
      html("th", { scope, title: model.classes[index] }, html("span", {}, model.classes[index]));
    const cell = (truth, answer) => {
      const count = counts.get(`${truth},${answer}`);
      if (!count) return html("td");
      const label = `${counted(count, "image")} of ${model.classes[truth]} read as ${model.classes[answer]}`;
      const attributes = {
        title: label,
        "aria-label": label,
        "data-cell": `${truth},${answer}`,
        class: truth === answer ? "right" : "wrong",
      };
      const opener = button(
        String(count),
        () => turn({ cell: [truth, answer], page: 0 }),
        attributes,
      );
      opener.style.setProperty(
        "--fill",
        `${22 + 43 * Math.sqrt(count / largest[Number(truth === answer)])}%`,
      );
      return html("td", {}, opener);
    };
    matrix.classList.toggle(
      "long-names",
      shown.some((index) => model.classes[index].length > 3),
    );
    matrix.classList.toggle("wide", shown.length > 12);
    matrix.style.setProperty("--classes", shown.length);
    matrix.replaceChildren(
      html("caption", {}, "Rows are true classes, and columns are answers."),
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          html("td"),
          shown.map((index) => heading(index, "col")),
        ),
      ),
      html(
        "tbody",
        {},
        shown.map((truth) =>
          html(
            "tr",
            {},
            heading(truth, "row"),
            shown.map((answer) => cell(truth, answer)),
          ),
        ),
      ),
    );
    say(
      part,
      shown.length < errors.length &&
        `Of ${errors.length} classes, these are the ${shown.length} that are most confused here.`,
    );
  }

  function card({ row, image, truth, file, answers }, collection) {
    const lines = answers.map(({ model: name, answer, score, right }) =>
      html(
        "span",
        { class: right ? "right" : "wrong", title: name },
        `${right ? "✓" : "✗"} ${answer} `,
        html("span", { class: "quiet" }, fixed(score)),
      ),
    );
    const parts = [picture(image), html("span", { title: truth }, `True: ${truth}`), ...lines];
    const open = () => {
      input.use({ example: { collection, row } });
      byId("predictions").scrollIntoView({ block: "nearest" });
    };
    return button(parts, open, { title: file, "data-row": row });
  }

  return {
    id: "mistakes",
    title: "Mistakes",
    lead: "Each cell counts the images of one class that got one answer. Open a cell, and choose an image to make it the input.",
    needsNoImage: true,
    element: html("div", {}, scoring, found),
    why: ({ without }) =>
      without.examples && `There are no labelled images to score. ${without.examples}`,
    setUp(next) {
      [model, query] = [next, { cell: null, page: 0 }];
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
      if (drawn === data) return; // drawing it again would drop the focus
      if (matrixOf !== model) drawMatrix(data.cells);
      [drawn, matrixOf] = [data, model];

      const { cell, page } = data.query;
      const collection = about.collections.findIndex(({ models }) => models.includes(index));
      const right = data.count - data.wrong;
      const { digits, models } = about.collections[collection];
      const whose = digits
        ? "Bundled digits"
        : models[0] !== index && `Data of ${about.models[models[0]].name}`;
      const source = whose ? `${whose}, ${data.source.toLowerCase()}` : data.source;
      story.textContent = `${source}. Accuracy ${percent(right / data.count, 2)}, with ${counted(data.wrong, "mistake")}.`;
      say(
        overlap,
        data.seen &&
          `The model was trained or validated on ${data.seen.toLocaleString("en")} of these, so it may do worse on new ones.`,
      );
      for (const each of matrix.querySelectorAll("button"))
        set(each, { "aria-pressed": String(each.dataset.cell === String(cell)) });
      const [truth, answer] = cell?.map((each) => model.classes[each]) ?? [];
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
      const names = data.cards[0]?.answers.map((answer) => answer.model) ?? [];
      say(
        order,
        names.length > 1 && `Under each image is the answer of ${names.join(", and then of ")}.`,
      );
      cards.replaceChildren(...data.cards.map((each) => card(each, collection)));
      const [first, end] = [page * data.page_size, page * data.page_size + data.cards.length];
      pages.hidden = data.total <= data.page_size;
      position.textContent = `${first + 1} to ${end} of ${data.total.toLocaleString("en")}`;
      [earlier.ariaDisabled, later.ariaDisabled] = [String(!page), String(end >= data.total)];
    },
  };
}
