// A few of the server's examples to pick from.

import { menu } from "./controls.js";
import { button, html, keep, say, set } from "./dom.js";
import { paint, picture } from "./pictures.js";
import { ask, Gone, inTurn } from "./server.js";

const COUNT = 10;

export class Shelf {
  /** `onPick` gets {shelf, row}. */
  constructor(title, shelves, onPick) {
    Object.assign(this, {
      shelves,
      onPick,
      query: { shelf: 0, label: null, start: 0, count: COUNT },
    });
    this.sets = menu("shelf", "Data", (shelf) => this.turn({ shelf, label: null, start: 0 }));
    this.classes = menu("label", "Class", (label) => this.turn({ label, start: 0 }));
    this.cards = html("div", { class: "cards", role: "group", "aria-label": title });
    this.failure = html("p", { class: "why", hidden: true });
    const more = button("More", () => this.turn({ start: this.query.start + COUNT }));
    const menus = html("div", { class: "tools" }, this.sets.element, this.classes.element, more);
    const parts = [html("h3", {}, title), this.cards, menus, this.failure];
    this.element = html("div", { class: "shelf", hidden: !shelves.length }, parts);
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
    const classes = [[null, "All classes"], ...this.shelves[query.shelf].classes];
    this.sets.show(
      this.shelves.map(({ title }, at) => [at, title]),
      query.shelf,
    );
    this.classes.show(classes, query.label);
    let cards = [];
    try {
      ({ cards } = await ask("shelf", query));
      say(this.failure, "");
    } catch (error) {
      if (error instanceof Gone) throw error;
      say(this.failure, error.message);
    }
    this.picks = cards.map(({ row }) => ({ shelf: query.shelf, row }));
    const make = (at) => button(picture(), () => this.onPick(this.picks[at]));
    keep(this.cards, cards.length, make).forEach((card, at) => {
      set(card, { title: cards[at].truth, "aria-label": `An example of ${cards[at].truth}` });
      paint(card.firstChild, cards[at].image);
    });
  }
}
