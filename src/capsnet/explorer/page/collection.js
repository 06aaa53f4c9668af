// A few of the server's examples to pick from.

import { menu } from "./controls.js";
import { button, html, keep, say, set } from "./dom.js";
import { paint, picture } from "./pictures.js";
import { ask, Gone, inTurn } from "./server.js";

const COUNT = 10;

export class Collection {
  /** `onPick` gets {collection, row}. */
  constructor(title, collections, onPick) {
    Object.assign(this, {
      collections,
      onPick,
      query: { collection: 0, label: null, start: 0, count: COUNT },
    });
    this.sets = menu("collection", "Data", (collection) => this.turn({ collection, label: null, start: 0 }));
    this.classes = menu("label", "Class", (label) => this.turn({ label, start: 0 }));
    this.cards = html("div", { class: "cards", role: "group", "aria-label": title });
    this.failure = html("p", { class: "why", hidden: true });
    const more = button("More", () => this.turn({ start: this.query.start + COUNT }));
    const menus = html("div", { class: "tools" }, this.sets.element, this.classes.element, more);
    const parts = [html("h3", {}, title), this.cards, menus, this.failure];
    this.element = html("div", { class: "collection", hidden: !collections.length }, parts);
    this.refresh = inTurn(
      () => this.load(),
      (busy) => set(this.element, { "aria-busy": String(busy) }),
    );
  }

  turn(changes) {
    Object.assign(this.query, changes);
    return this.refresh();
  }

  async load() {
    const query = { ...this.query };
    const classes = [[null, "All classes"], ...this.collections[query.collection].classes];
    this.sets.show(
      this.collections.map(({ title }, at) => [at, title]),
      query.collection,
    );
    this.classes.show(classes, query.label);
    let cards = [];
    try {
      ({ cards } = await ask("collection", query));
      say(this.failure, "");
    } catch (error) {
      if (error instanceof Gone) throw error;
      say(this.failure, error.message);
    }
    this.picks = cards.map(({ row }) => ({ collection: query.collection, row }));
    const make = (at) => button(picture(), () => this.onPick(this.picks[at]));
    keep(this.cards, cards.length, make).forEach((card, at) => {
      const truth = cards[at].truth || "(none)";
      set(card, { title: truth, "aria-label": `An example of ${truth}` });
      paint(card.firstChild, cards[at].image);
    });
  }
}
