// Keeps the page still under a pointer, whatever a view does to its own contents.
//
// While a pointer is down, answers go on arriving. After each change, and before it is painted,
// every box is put back to the size and the place that it had. The page settles on release.
// So that little is cut off, words flow freely within their box, and a last box may grow downwards.

const SLACK = 0.5; // pixels of rounding
const NOT_WORDS = "button, input, select, canvas, svg, table, p, h2, h3, .bar";

export function keepStill(root) {
  keepScroll();
  keepBoxes(root);
  keepTarget();
}

/** A page that got shorter would scroll by itself, so it reaches to the window's end at least. */
function keepScroll() {
  const page = document.documentElement;
  const reach = () => {
    const end = Math.min(scrollY + innerHeight, page.scrollHeight);
    page.style.minHeight = scrollY > 0 ? `${end}px` : "";
  };
  addEventListener("scroll", reach);
  addEventListener("resize", () => {
    page.style.minHeight = "";
    reach();
  });
}

function keepBoxes(root) {
  const pointers = new Set();
  const boxes = new Map(); // parents come before their children
  const shifts = new Map();
  const forced = []; // as animations, which outrank an element's own styles and leave no trace
  const force = (element, styles) =>
    forced.push(element.animate([styles, styles], { fill: "forwards" }));

  function putBack() {
    const shown = [...inFlow(root)];
    const known = shown.filter((element) => boxes.has(element));
    const isLast = (one) => !known.some((other) => isUnder(boxes.get(other), one));
    // From the inside out, since a parent has its old size once its children do.
    for (const element of known.toReversed()) {
      const [was, is] = [boxes.get(element), box(element)];
      if (is.Height > was.Height && isLast(was)) was.Height = is.Height;
      for (const side of ["Width", "Height"].filter((side) => differs(was[side], is[side]))) {
        const size = `${was[side]}px`;
        force(element, { [`min${side}`]: size, [`max${side}`]: size, clipPath: "inset(-3px)" });
      }
    }
    for (const element of known) {
      const [was, is] = [boxes.get(element), box(element)];
      if (!differs(was.x, is.x) && !differs(was.y, is.y)) continue;
      const [x, y] = shifts.get(element) ?? [0, 0];
      shifts.set(element, [x + was.x - is.x, y + was.y - is.y]);
      force(element, { translate: `${shifts.get(element).join("px ")}px` });
      // What has just come and pushed it aside would now lie over it, so that waits.
      for (const other of shown)
        if (other.parentNode === element.parentNode && !boxes.has(other))
          force(other, { opacity: 0 });
    }
    for (const element of shown) if (!boxes.has(element)) boxes.set(element, box(element));
  }
  const changes = new MutationObserver(putBack);

  function press({ pointerId, button, target }) {
    if (button !== 0 || target.closest("select")) return; // a menu keeps the release to itself
    if (pointers.add(pointerId).size > 1) return;
    force(document.body, { overflowAnchor: "none" });
    putBack();
    changes.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  }

  function release() {
    changes.disconnect();
    for (const each of [pointers, boxes, shifts]) each.clear();
    for (const each of forced.splice(0)) each.cancel();
  }

  const lift = ({ pointerId }) => pointers.delete(pointerId) && !pointers.size && release();
  const measureAgain = () => boxes.forEach((_, element) => boxes.set(element, box(element)));
  addEventListener("pointerdown", press, true);
  addEventListener("pointerup", lift, true);
  addEventListener("pointercancel", lift, true);
  addEventListener("scroll", measureAgain, true);
  addEventListener("resize", release);
  addEventListener("blur", release);
}

/** The visible boxes that take up room. An empty span is a mark, such as a bar, and is left free. */
function* inFlow(element) {
  const { display, position, visibility } = getComputedStyle(element);
  if (display === "none" || visibility === "hidden" || /absolute|fixed/.test(position)) return;
  if (!/^(inline|contents)$/.test(display) && !element.matches("span:empty")) yield element;
  if (element.matches("svg, select") || !element.querySelector(NOT_WORDS)) return;
  for (const child of element.children) yield* inFlow(child);
}

function box(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x: x + scrollX, y: y + scrollY, Width: width, Height: height };
}

const differs = (one, other) => Math.abs(one - other) > SLACK;
const isUnder = (one, other) =>
  one.y > other.y + other.Height - SLACK &&
  Math.min(one.x + one.Width, other.x + other.Width) - Math.max(one.x, other.x) > SLACK;

/** If a click moves the page, the rest of a double click does not go to what has come under it. */
function keepTarget() {
  let first;
  const guard = (event) => {
    const control = event.target.closest("button, label, [tabindex]") ?? event.target;
    if (event.detail < 2) first = control;
    if (control === first) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const kind of ["mousedown", "click"]) addEventListener(kind, guard, true);
}
