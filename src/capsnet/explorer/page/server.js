// Asking the server, and noticing when it has gone or is another one.

import { byId } from "./dom.js";

const PATIENCE = 30_000; // milliseconds

export class Gone extends Error {}

let models; // what the server says that it serves

/**
 * `body` is a file, or else is sent as JSON. `onProgress` gets the fraction that has been sent.
 *
 * There is no time limit, since a link may be slow and the server may have a queue. After a long
 * silence a second request asks whether it is still there, and this one goes on meanwhile.
 */
export async function ask(route, body = {}, { signal, onProgress } = {}) {
  let heard = false;
  const watch = setInterval(async () => {
    const isSilent = !heard;
    heard = false;
    if (isSilent && !(await isThere())) untilBack();
  }, PATIENCE);
  const progress = ({ loaded, total }) => {
    heard = true;
    onProgress?.(loaded / total);
  };
  return post(route, body, { signal, progress }).finally(() => clearInterval(watch));
}

export const isThere = () =>
  post("about", {}, { signal: AbortSignal.timeout(PATIENCE) }).then(Boolean, () => false);

async function post(route, body, { signal, progress }) {
  signal?.throwIfAborted();
  const request = new XMLHttpRequest(); // `fetch` tells nothing of an upload's progress
  request.open("POST", `api/${route}`);
  request.upload.onprogress = progress;
  signal?.addEventListener("abort", () => request.abort());
  const isFile = body instanceof Blob;
  if (!isFile) request.setRequestHeader("Content-Type", "application/json");
  request.send(isFile ? body : JSON.stringify(body));
  await new Promise((done) => (request.onloadend = done));
  signal?.throwIfAborted();

  const { status, responseText: text } = request;
  const from = request.getResponseHeader("X-Models");
  if (!from) throw !status || status >= 500 ? new Gone() : new Error(text); // a proxy's, or the guard's
  if ((models ??= from) !== from) {
    location.reload();
    return new Promise(() => {});
  }
  const answer = JSON.parse(text);
  if (status >= 400) throw new Error(answer.error);
  return answer;
}

let waiting;

/** Say that the server has gone, until it is back. */
export function untilBack() {
  return (waiting ??= (async () => {
    document.body.classList.add("gone");
    byId("gone").hidden = false;
    do await new Promise((wake) => setTimeout(wake, 1500));
    while (!(await isThere()));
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
