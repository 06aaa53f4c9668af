// Building elements. A string only ever becomes a text node, so no name is read as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const set = (element, attributes) => fill(element, attributes, []);

export const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, text);

/** Give `parent` this many children. Those that stay keep their focus and their transitions. */
export function keep(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(make(parent.children.length));
  return [...parent.children];
}

/** Show a message, or hide its element if there is none. */
export function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

export const fixed = (value, digits = 2) =>
  value == null
    ? "–"
    : value
        .toFixed(digits)
        .replace(/^-(?=[0.]*$)/, "")
        .replace("-", "−");
export const signed = (value, digits = 2) => fixed(value, digits).replace(/^(?=[\d.]*[1-9])/, "+");
export const percent = (fraction, digits = 1) =>
  fraction == null ? "–" : `${fixed(100 * fraction, digits)}%`;
export const counted = (count, thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A CSS colour between two. Chromium paints nothing for a percentage a hair over 100. */
export const mix = (colour, fraction, other) =>
  `color-mix(in oklab, ${colour} ${clamp(100 * fraction, 0, 100).toFixed(1)}%, ${other})`;
