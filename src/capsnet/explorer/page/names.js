// Class names that fit a label and still differ, however they begin and end.

const ROOM = 28; // letters
const known = new WeakMap(); // by model, and then by room

/** The model's class names in at most about `room` letters. No two are the same. */
export function shortNames(model, room = ROOM) {
  if (!known.has(model)) known.set(model, {});
  return (known.get(model)[room] ??= shorten(model.classes, room));
}

/** The letters in the longest of them. */
export const longest = (model) => Math.max(...shortNames(model).map(({ length }) => length));

function shorten(names, room) {
  const spaced = names.map((name) => [...(name.replace(/[\s_]+/g, " ").trim() || name)]);
  const short = spaced.map((name) =>
    name.length <= room ? name.join("") : excerpt(name, forks(name, spaced), room),
  );
  const isShared = (name) => short.indexOf(name) !== short.lastIndexOf(name);
  return short.map((name, index) => (isShared(name) ? `${name} #${index}` : name));
}

/** The places at which this name first parts from each of the others. */
function forks(name, names) {
  const places = names
    .filter((other) => other !== name)
    .map((other) => name.findIndex((letter, at) => letter !== other[at]));
  return [...new Set(places.map((at) => (at < 0 ? name.length - 1 : at)))];
}

/** As much as fits around those places, from the start of their words and onwards. */
function excerpt(name, places, room) {
  const distance = (at, place) => {
    const word = Math.max(name.lastIndexOf(" ", place) + 1, place - room / 3);
    return at >= word ? Math.abs(at - place) / (at < place ? 4 : 1) : name.length + word - at;
  };
  const costs = name.map((_, at) =>
    Math.min(at + name.length, ...places.map((place) => distance(at, place))),
  );
  const order = [...name.keys()].sort((a, b) => costs[a] - costs[b]);
  for (let count = room; ; count--) {
    const kept = new Set(order.slice(0, count));
    const letters = name.map((letter, at) => (kept.has(at) ? letter : "…"));
    const text = letters.join("").replace(/ ?…+ ?/g, "…");
    if (text.length <= room) return text;
  }
}
