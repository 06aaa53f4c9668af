// The input: a drawing, a file or an example, with the history that Undo goes back through.

import { byId, say } from "./dom.js";
import { Pad } from "./pad.js";
import { showPredictions, showProgress } from "./readout.js";
import { ask, Gone, isThere } from "./server.js";
import { Collection } from "./collection.js";

const HISTORY = 100;
const LINE = [5, 8]; // the proportions of a series' picture

// A source is {strokes}, {name, file} or {example}. The strokes of one drawing share an `identity`.
const blank = () => ({ strokes: [], identity: {} });

export class Input {
  constructor(about, onChange) {
    Object.assign(this, { about, onChange, history: [blank()] });
    const usable = about.models.filter((model) => !model.without.pictures);
    this.whyNoPictures = usable.length ? "" : about.models[0].without.pictures;
    this.pad = new Pad(byId("pad"), {
      light: about.models[0].light,
      shape: about.models[0].isSeries ? LINE : about.models[0].shape.slice(-2),
      onStroke: usable.length && ((stroke) => this.draw(stroke)),
      onMove: () => this.changed(),
    });
    this.show({ answers: [] });
    const onlyExamples = about.models.every(({ isArray }) => isArray);
    if (onlyExamples) {
      byId("input-title").textContent = "The input";
      byId("pad").ariaLabel = "The example that is picked";
      byId("clear").hidden = byId("upload").hidden = true;
    }
    const title = onlyExamples ? "Pick an example" : "Or pick an example";
    this.collection = new Collection(title, about.collections, (example) => this.use({ example }));
    byId("collection").append(this.collection.element);
    const invitation = about.models[0].digits
      ? "Draw a digit, or drop or paste a picture."
      : "Drop or paste a picture, or draw here.";
    say(byId("invitation"), this.whyNoPictures || invitation);
    byId("upload").disabled = !usable.length;
    this.listen();
  }

  get source() {
    return this.history.at(-1);
  }

  /** Begin with an example, if there is one of the model's kind. */
  async start() {
    const { collections, models } = this.about;
    if (collections.length) await this.collection.refresh();
    const { picks = [] } = this.collection;
    const suits = picks.length && (collections[0].models.length || models[0].digits);
    const untouched = this.history.length === 1;
    if (suits && untouched) this.history = [{ example: picks[3 % picks.length], identity: {} }];
    if (!suits) this.tell(models[0].without.examples);
    this.changed();
  }

  listen() {
    byId("undo").addEventListener("click", () => this.undo());
    byId("clear").addEventListener(
      "click",
      () => this.source.strokes?.length !== 0 && this.use(blank()),
    );
    byId("notice").addEventListener("click", () => this.tell(""));
    byId("upload").addEventListener("click", () => byId("file").click());
    byId("file").addEventListener("change", ({ target }) => {
      if (target.files.length) this.upload([...target.files]);
      target.value = ""; // so that the same file may be chosen again
    });
    document.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey) || event.shiftKey || event.key.toLowerCase() !== "z")
        return;
      event.preventDefault();
      this.undo();
    });
    document.addEventListener("paste", (event) => this.upload([...event.clipboardData.files]));
    for (const kind of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(kind, (event) => {
        event.preventDefault();
        document.body.classList.toggle("dropping", kind === "dragover");
        if (kind === "drop") this.upload([...event.dataTransfer.files]);
      });
    }
  }

  use(source) {
    const [next, last] = [source, this.source].map(({ example }) => JSON.stringify(example));
    if (!next || next !== last)
      this.history = [...this.history.slice(1 - HISTORY), { identity: {}, ...source }];
    this.tell("");
    this.changed();
  }

  draw(stroke) {
    const { strokes, identity } = this.source.strokes ? this.source : blank();
    this.use({ strokes: [...strokes, stroke], identity });
  }

  undo() {
    if (this.history.length > 1) this.history.pop();
    this.tell("");
    this.changed();
  }

  upload([file, ...others]) {
    if (this.whyNoPictures) return this.tell(this.whyNoPictures);
    if (!file)
      return this.tell("That is no picture file. Save the picture, and drop or upload the file.");
    const [size, limit] = [file.size, this.about.max_upload].map((bytes) => Math.ceil(bytes / 1e6));
    if (file.size > this.about.max_upload) {
      return this.tell(
        `${file.name} is too large: ${size} MB, and the limit is ${limit} MB. Scale it down.`,
      );
    }
    this.use({ name: file.name, file });
    if (others.length) this.tell(`The page shows one picture at a time, so this is ${file.name}.`);
  }

  tell(message) {
    say(byId("notice"), message);
  }

  changed() {
    const { source } = this;
    if (source.strokes) source.reading = null;
    if (this.sending?.source !== source) this.sending?.abort(); // or all else would wait for it
    if (!source.example || source.preview) this.fillPad(); // a new example comes with its answer
    byId("undo").ariaDisabled = String(this.history.length < 2); // `disabled` would drop the focus
    this.onChange();
  }

  /** Put the source on the pad. What is on show for any other input fades at once. */
  fillPad() {
    const { strokes, preview, identity } = this.source;
    if (strokes) this.pad.showStrokes(strokes);
    else this.pad.showImage(preview);
    document.body.classList.toggle("unanswered", identity !== this.answered);
  }

  /** What the models make of a source: {answers, ...}, with no answers for an empty pad. */
  read(source) {
    source.reading ??= this.request(source).catch((error) => {
      source.reading = null;
      throw error;
    });
    return source.reading;
  }

  async request(source) {
    if (source.strokes?.length === 0) return { answers: [] };
    if (source.strokes) return ask("drawing", this.pad.file(source.strokes));
    const reading = await (source.example ? ask("example", source.example) : this.send(source));
    source.preview = reading.preview;
    return reading;
  }

  /** A file that no model gets is taken back with the reason, so the input before it stays. */
  async send(source) {
    const { name, file } = source;
    const { signal } = (this.sending = Object.assign(new AbortController(), { source }));
    const onProgress = (fraction) => showProgress(name, fraction);
    try {
      onProgress(0);
      // Read here, or a folder or a file that has gone would look like a server that has.
      const contents = await file.arrayBuffer().catch(() => null);
      if (!contents) throw new Error(`${name} cannot be read. Choose a picture file, not a folder.`);
      const route = `picture?${new URLSearchParams({ name })}`;
      const reading = await ask(route, new Blob([contents]), { signal, onProgress });
      if (reading.answers.every(({ refusal }) => refusal))
        throw new Error(reading.answers[0].refusal);
      source.file = null; // Undo needs only the reading
      return { ...reading, file: name };
    } catch (error) {
      const isCut = error instanceof Gone;
      if ((isCut && !(await isThere())) || signal.aborted) throw error;
      if (this.history.length === 1) this.history.unshift(blank());
      this.undo();
      this.tell(isCut ? `The upload of ${name} broke off. Try again, or scale it down.` : error.message);
      throw error;
    } finally {
      this.sending = null;
      showProgress(null);
    }
  }

  /** Show the reading of the present source. */
  show(reading) {
    this.answered = this.source.identity;
    this.fillPad();
    showPredictions(this.about.models, reading);
  }
}
