// What the routing map shows, in a sentence.

import { capital, counted, percent } from "../dom.js";

const NEARLY = 0.1; // of an even share, within which a vote has no favourite to speak of

export function tell({ data, layer, now, place, region, nameOf }) {
  const [shares, even] = [data.shares[now], 1 / data.count];
  const names = data.outputs.map((index) => nameOf(index));
  const part = layer.spacing ? "region" : "input capsule";
  const known = (values) => values.filter((value) => value !== null);
  const within = (values, margin) =>
    known(values).every((share) => Math.abs(share - even) < margin);
  const evenly = `evenly among the ${data.count} ${layer.gives_scores ? "classes" : "outputs"}`;
  if (region === null) {
    if (within(shares.flat(), 1e-4))
      return `Every ${part} divides its vote ${evenly}, ${percent(even)} each.`;
    const [low, high] = [Math.min, Math.max].map((end) => percent(end(...known(shares[place]))));
    const sent = `${capital(part)}s send from ${low} to ${high} of their vote to ${names[place]}.`;
    return `${sent} ${whereItWent(data.whole[now], data.outputs[place], nameOf)}`;
  }

  const [row, column] = [Math.floor(region / data.grid[1]) + 1, (region % data.grid[1]) + 1];
  const which =
    data.grid[0] === 1 && layer.spacing
      ? `Region ${column} of ${data.grid[1]}`
      : `The ${part} in row ${row}, column ${column}`;
  const [votes, support] = [shares, data.support[now]].map((all) =>
    all.map((each) => each[region]),
  );
  if (votes[0] === null) return `${which} casts no vote: no window of this layer covers it.`;
  const favourite = (values) => names[values.indexOf(Math.max(...values))];
  const most = percent(Math.max(...votes));
  const leaders = names.filter((_, at) => percent(votes[at]) === most);
  const vote = within(votes, NEARLY * even)
    ? `divides its vote ${within(votes, 1e-4) ? "" : "almost "}${evenly}`
    : `sends the largest part of its vote, ${most}, to ${few(leaders)}`;
  const agrees = layer.presence === "length" && Math.max(...support) > 0;
  const among = names.length < data.count ? `, of the ${names.length} listed` : "";
  return `${which} ${vote}${agrees ? `, and adds most to ${favourite(support)}` : ""}${among}.`;
}

/** `whole` is each output's share of all the regions' votes. */
function whereItWent(whole, chosen, nameOf) {
  const others = [...whole.keys()].filter((index) => index !== chosen);
  const rival = others.reduce((a, b) => (whole[b] > whole[a] ? b : a));
  const [own, theirs] = [percent(whole[chosen]), percent(whole[rival])];
  const rivals = others.filter((index) => percent(whole[index]) === theirs);
  const who = few(rivals.map((index) => nameOf(index)));
  if (own === theirs) return `In all it gets ${own}, level with ${who}.`;
  if (whole[chosen] > whole[rival])
    return `In all it gets the most, ${own}. Next is ${who}, with ${theirs}.`;
  return `In all it gets ${own}. The most goes to ${who}, which gets ${theirs}.`;
}

/** Shares that are shown as equal have no winner. There is room for only one name. */
const few = (names) =>
  names.length === 1 ? names[0] : `${names[0]} (tied with ${counted(names.length - 1, "other")})`;
