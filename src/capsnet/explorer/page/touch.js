// A slider under a finger that may only be scrolling past.

import { html } from "./dom.js";

const SLOP = 10; // pixels that a finger moves before it has a direction

/**
 * A range input that a tap or a sideways drag sets, and a swipe up or down does not. Browsers
 * move the thumb to a finger as it lands, so that value is held back until the finger shows which.
 */
export function range(attributes, onInput) {
  const input = html("input", { type: "range", ...attributes });
  let finger = null; // {x, y, value}, and the value that it has `asked` for
  const grant = () => {
    const { asked } = finger ?? {};
    finger = null;
    if (asked === undefined) return;
    input.value = asked;
    onInput();
  };
  const listeners = {
    pointerdown({ pointerType, clientX: x, clientY: y }) {
      finger = pointerType === "touch" ? { x, y, value: input.value } : null;
    },
    pointermove({ clientX, clientY }) {
      if (finger && Math.abs(clientX - finger.x) > Math.max(Math.abs(clientY - finger.y), SLOP))
        grant();
    },
    pointerup: grant, // a scroll ends in pointercancel instead
    touchend: () => (finger = null),
    touchcancel: () => (finger = null),
    input() {
      if (finger) [finger.asked, input.value] = [input.value, finger.value];
      else onInput();
    },
  };
  for (const [kind, listener] of Object.entries(listeners)) input.addEventListener(kind, listener);
  return input;
}
