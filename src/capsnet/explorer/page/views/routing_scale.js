// The colours of the routing map, and the legend that reads them back.

import { html, mix, percent } from "../dom.js";

const EVEN = "#b4bcc7";

/** A scale about the `even` share that just holds these shares. Each side is linear. */
export function scaleFor(shares, even) {
  const reach = shares.reduce(
    (most, share) => Math.max(most, Math.abs((share ?? even) - even)),
    0.01 * even,
  );
  const [low, high] = [Math.max(even - reach, 0), Math.min(even + reach, 1)];
  const digits = Math.max(Math.ceil(-Math.log10((100 * Math.min(reach, even)) / 3)), 1);
  return {
    low,
    even,
    high,
    format: (share) => percent(share, digits),
    colour(share) {
      const [colour, end] = share < even ? ["var(--sky)", low] : ["var(--amber)", high];
      return mix(colour, ((share ?? even) - even) / (end - even || 1), EVEN);
    },
  };
}

export function legend() {
  const ends = [html("span"), html("span"), html("span")];
  const element = html("div", { class: "scale" }, ends);
  function show({ low, even, high, format, colour }) {
    [format(low), `even: ${format(even)}`, format(high)].forEach(
      (text, at) => (ends[at].textContent = text),
    );
    element.style.setProperty("--ramp", [low, even, high].map(colour).join());
  }
  return { element, show };
}
