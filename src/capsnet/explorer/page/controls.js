// Sliders, menus and class bars, which several views use.

import { clamp, fixed, html, keep, set, signed } from "./dom.js";
import { joined } from "./kinds.js";
import { longest, shortNames } from "./names.js";
import { range } from "./touch.js";

export function slider(name, title, { min, max, step = 1, rest, format = String }, onChange) {
  const input = range({ name, min, max, step, "aria-label": title }, () => {
    label();
    onChange();
  });
  const output = html("span", { class: "number" });
  const label = () =>
    set(input, { "aria-valuetext": (output.textContent = format(input.valueAsNumber)) });
  const control = {
    element: html("label", { class: "slider" }, html("span", {}, title), input, output),
    get value() {
      return input.valueAsNumber;
    },
    /** Go as far as this each way, and keep the value if it fits. */
    limit(reach) {
      set(input, { min: -reach, max: reach });
      label();
    },
    reset(options = {}) {
      set(input, { max: options.max });
      input.value = rest = options.rest ?? rest;
      label();
    },
  };
  control.reset();
  return control;
}

/** A shift in pixels. Its `limit` is set once the model is known. */
export const shiftSlider = (name, title, onChange) =>
  slider(
    name,
    title,
    { min: 0, max: 0, rest: 0, format: (value) => `${signed(value, 0)} px` },
    onChange,
  );

/** A select whose options are [value, text]. Its value is a number, or null for "". */
export function menu(name, title, onChange) {
  const select = html("select", { name, "aria-label": title });
  select.addEventListener("change", () =>
    onChange(select.value === "" ? null : Number(select.value)),
  );
  return {
    element: html("label", { class: "menu" }, html("span", {}, title), select),
    show(options, value) {
      keep(select, options.length, () => html("option")).forEach((option, at) => {
        const [key, text] = options[at];
        if (option.textContent !== text) option.textContent = text;
        option.value = key ?? "";
      });
      select.value = value ?? "";
    },
  };
}

/** The classes to list, in their own order: all of a few, or else the strongest. */
function strongest(scores, best) {
  // A label may pass its threshold with a low score.
  const rank = (index) => scores[index] + best.includes(index);
  const ranked = [...scores.keys()].sort((a, b) => rank(b) - rank(a));
  return ranked.slice(0, scores.length <= 16 ? 16 : 12).sort((a, b) => a - b);
}

/** Rows of name, bar and number. With `onChoose`, each is a button. */
export function bars(onChoose) {
  const element = html("div", { class: "bars" });
  const make = () => {
    const parts = [
      html("span", { class: "name" }),
      html("span", { class: "extra" }),
      html("span", { class: "track" }, html("span")),
      html("span", { class: "number" }),
    ];
    if (!onChoose) return html("div", { class: "bar" }, parts);
    const onclick = (event) => onChoose(Number(event.currentTarget.dataset.index));
    return html("button", { class: "bar", type: "button", onclick }, parts);
  };
  /** `rows` are {index, value, best, chosen} with a `className`. Returns each row's spare cell. */
  const show = (rows) =>
    keep(element, rows.length, make).map((row, at) => {
      const { index, name, title = name, letters, value, best, chosen } = rows[at];
      const [label, extra, track, number] = row.children;
      row.dataset.index = index;
      row.classList.toggle("best", best);
      if (onChoose) set(row, { "aria-pressed": String(chosen) });
      Object.assign(label, { textContent: name, title });
      label.style.setProperty("--letters", letters);
      label.classList.toggle("long", letters > 7);
      track.firstChild.style.width = `${100 * clamp(value, 0, 1)}%`;
      number.textContent = fixed(value, 3);
      return extra;
    });
  return { element, show };
}

/** How a row names a class. Each gets the room of the longest, so the bars never move. */
export const className = (model, index) => ({
  name: shortNames(model)[index],
  title: model.classes[index],
  letters: longest(model),
});

/** Give a view's texts the room for this model's class names. */
export const makeRoom = (element, model) =>
  element.style.setProperty("--name", Math.max(longest(model) - 2, 0));

/** A prediction of the server's as rows for `bars`. */
export const scoreRows = (model, { scores, best }) =>
  strongest(scores, best).map((index) => ({
    index,
    ...className(model, index),
    value: scores[index],
    best: best.includes(index),
  }));

export const bestNames = (model, { best }) => joined(model.classes, best);

export function bestScores({ best, scores }) {
  const own = best.map((index) => scores[index]);
  if (!own.length) return `${fixed(Math.max(...scores), 3)} at most`;
  if (own.length > 3) return `${fixed(Math.min(...own), 3)} to ${fixed(Math.max(...own), 3)}`;
  return own.map((score) => fixed(score, 3)).join(" and ");
}
