// Asking the server, and noticing when it has gone or is another one.

import { byId } from "./dom.js";

const PATIENCE = 60_000; // milliseconds

export class Gone extends Error {}

let models; // what the server says that it serves

/** `body` is a file, or else is sent as JSON. */
export async function ask(route, body = {}, patience = PATIENCE) {
  const request =
    body instanceof Blob
      ? { body }
      : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  let response, text;
  try {
    const signal = AbortSignal.timeout(patience);
    response = await fetch(`api/${route}`, { method: "POST", signal, ...request });
    text = await response.text();
  } catch {
    throw new Gone();
  }
  const from = response.headers.get("X-Models");
  if (!from) throw response.status >= 500 ? new Gone() : new Error(text); // a proxy's, or the guard's
  if ((models ??= from) !== from) {
    location.reload();
    return new Promise(() => {});
  }
  const answer = JSON.parse(text);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

let waiting;

/** Say that the server has gone, until it is back. */
export function untilBack() {
  return (waiting ??= (async () => {
    document.body.classList.add("gone");
    byId("gone").hidden = false;
    do await new Promise((wake) => setTimeout(wake, 1500));
    while (!(await ask("about", {}, 5000).catch(() => false)));
    document.body.classList.remove("gone");
    byId("gone").hidden = true;
    waiting = null;
  })());
}

/**
 * A function that runs `job` soon. Calls that come while it runs are merged into one more run, so
 * answers never overtake each other and the last is always for the latest state.
 */
export function inTurn(job, onBusy = () => {}) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    onBusy((running = true));
    try {
      while (wanted) {
        wanted = false;
        try {
          await job();
        } catch (error) {
          if (!(error instanceof Gone)) throw error;
          await untilBack();
          wanted = true;
        }
      }
    } finally {
      onBusy((running = false));
    }
  };
}
