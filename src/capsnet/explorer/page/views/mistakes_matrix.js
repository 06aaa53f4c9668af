// The confusion matrix, as a table whose cells are buttons.

import { button, html, say, set } from "../dom.js";
import { longest, shortNames } from "../names.js";

const MOST_CLASSES = 20; // of more, it keeps those with the most mistakes

/** `onOpen` gets a cell's [truth, answer]. */
export function confusionMatrix(onOpen) {
  const matrix = html("table", { class: "matrix", "aria-label": "Confusion matrix" });
  const [key, part] = [html("p", { class: "quiet" }), html("p", { class: "quiet" })];

  /** `cells` are [truth, answer, count]. */
  function show(model, cells) {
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
    // A long name does not fit over a column, which then has the number of its row.
    const [names, isNumbered] = [shortNames(model), longest(model) > 12];
    const heading = (index, scope) => {
      const title = model.classes[index];
      const name =
        (scope === "row" || !isNumbered) && html("span", { class: "name" }, names[index]);
      const number =
        isNumbered && html("span", { class: "number" }, String(shown.indexOf(index) + 1));
      return html("th", { scope, title, "aria-label": title }, html("div", {}, name, number));
    };
    const cell = (truth, answer) => {
      const count = counts.get(`${truth},${answer}`);
      if (!count) return html("td");
      const label = `${count.toLocaleString("en")} ${count === 1 ? model.one : model.noun} of ${model.classes[truth]} read as ${model.classes[answer]}`;
      const attributes = {
        title: label,
        "aria-label": label,
        "data-cell": `${truth},${answer}`,
        class: truth === answer ? "right" : "wrong",
      };
      const opener = button(String(count), () => onOpen([truth, answer]), attributes);
      opener.style.setProperty(
        "--fill",
        `${22 + 43 * Math.sqrt(count / largest[Number(truth === answer)])}%`,
      );
      return html("td", {}, opener);
    };
    matrix.classList.toggle("numbered", isNumbered);
    matrix.classList.toggle("upright", !isNumbered && longest(model) > 3);
    matrix.classList.toggle("wide", shown.length > 12 || isNumbered);
    say(key, `Rows are true classes, and columns are answers${isNumbered ? ", by number" : ""}.`);
    matrix.style.setProperty("--classes", shown.length);
    matrix.replaceChildren(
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

  function choose(cell) {
    for (const each of matrix.querySelectorAll("button"))
      set(each, { "aria-pressed": String(each.dataset.cell === String(cell)) });
  }

  const element = html("div", {}, key, html("div", { class: "scrolls" }, matrix), part);
  return { element, show, choose };
}
