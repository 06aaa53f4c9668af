// What moving the input did to a capsule, in a sentence.

import { fixed } from "../dom.js";

const FOLLOWERS = 3; // the dimensions that are named
const KEPT = 2 / 3; // of its score, under which a capsule has collapsed
const list = new Intl.ListFormat("en-GB");

/** Only a capsule that is there before and after has a pose that can follow the input. */
export const follows = ({ label, unmoved, answer }) =>
  [unmoved, answer].every(({ best }) => best.includes(label)) &&
  answer.scores[label] >= KEPT * unmoved.scores[label];

export function tell(data, name, presence) {
  const { label, unmoved, answer, before, after, low, high } = data;
  const [was, is] = [unmoved, answer].map(({ scores }) => scores[label]);
  const change = `${presence} goes from ${fixed(was)} to ${fixed(is)}`;
  if (!unmoved.best.includes(label)) {
    return answer.best.includes(label)
      ? `The capsule of ${name} takes over: its ${change}. It had no pose before to compare with.`
      : `The model sees no ${name} here (${presence} ${fixed(is)}), so this capsule's dimensions mean little.`;
  }
  if (!follows(data)) {
    return is < KEPT * was
      ? `The capsule of ${name} collapses: its ${change}. Its dimensions no longer follow the input.`
      : `Another class overtakes ${name}, whose ${change}. Its pose is no longer the model's reading.`;
  }
  // As the trails are drawn: each on its own slider's scale.
  const most = after
    .map((value, at) => [at, Math.abs(value - before[at]) / (high[at] - low[at] || 1)])
    .filter(([, by]) => by >= 0.005)
    .sort((a, b) => b[1] - a[1])
    .slice(0, FOLLOWERS);
  if (!most.length) return "Move the input, and the dimensions that encode that change follow.";
  return `The capsule of ${name} holds: its ${change}. Longest trails: ${list.format(most.map(([at]) => String(at)))}.`;
}
