// What follows from a model's kind of input and of labels.

const LANES = 12; // as many as the server draws

/** Complete the server's description of a model. */
export function complete(model) {
  const { noun, shape, multilabel, without } = model;
  Object.assign(model, { isArray: noun !== "images", isSeries: shape.length === 2 });
  if (model.isArray) without.moves = `This view moves pictures about, and the model takes ${noun}.`;
  else if (multilabel)
    without.moves = "This view follows the one class of an image, and the model is multi-label.";
}

/** How an input is shown. */
export function shownAs({ shape: [channels, ...sides], isArray, isSeries }) {
  if (isSeries) {
    const lanes = channels > LANES ? `the first ${LANES} of ${channels}` : channels;
    return `${sides[0].toLocaleString("en")} samples${channels > 1 ? `, ${lanes} channels` : ""}`;
  }
  const size = `${sides.at(-1)}×${sides.at(-2)} pixels`;
  const slice = sides.length > 2 ? `the middle of ${sides[0]} slices, ` : "";
  const several =
    isArray && channels > 2 ? `${channels} bands in false colour` : `the first of ${channels} channels`;
  return `${slice}${size}, ${{ 1: "grey", 3: "colour" }[channels] ?? several}`;
}

/** The names of some classes as one answer. A multi-label model may name none. */
export const joined = (names, indices) => indices.map((index) => names[index]).join(" + ") || "(none)";
