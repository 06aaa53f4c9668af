// What the model made of two overlaid images, in words.

import { fixed } from "../dom.js";

/** The verdict, and the evidence for it. `truths` are the images' classes, or null if unknown. */
export function tell({ classes, alone, found, without, gain, answer, truths }, names) {
  const scored = (index) => `${names[index]} at ${fixed(answer.scores[index], 3)}`;
  const best = `The two best classes are ${answer.best.map(scored).join(" and ")}.`;
  if (!classes) return [best, ""];

  const wrong = ["the input", "the second"].filter((_, at) => alone[at] !== classes[at]);
  const misread = wrong.length ? `It misreads ${wrong.join(" and ")} even alone.` : "";
  if (classes[0] === classes[1]) {
    const are = truths.includes(null) ? "seem to be" : "are";
    const advice = "One capsule cannot hold two objects, so choose another class.";
    const [first] = answer.best;
    const verdict = first === classes[0] ? "That is the answer." : `The answer is ${scored(first)}.`;
    return [`Both images ${are} of class ${scored(classes[0])}. ${verdict}`, `${advice} ${misread}`];
  }
  const missed = classes.filter((_, at) => !found[at]).map((index) => names[index]);
  const rises = classes.map(
    (index, at) =>
      `${names[index]} from ${fixed(without[at], 3)} to ${fixed(answer.scores[index], 3)}`,
  );
  const rule = `To be found, a class must gain ${gain} and be in the best two.`;
  return [
    `${best} ${missed.length ? `It misses ${missed.join(" and ")}.` : "It finds both."}`,
    `Adding its image takes ${rises.join(", and ")}. ${misread || rule}`,
  ];
}
