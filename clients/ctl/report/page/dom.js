// Building blocks. Text only ever becomes text nodes, and the page's policy refuses any other way.
"use strict";

/** @typedef {Node | string | false | null} Content False and null stand for nothing. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Content[]} children
 */
function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {HTMLElement} element @param {Content[]} children */
function fill(element, children) {
  element.replaceChildren();
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A user's name, which cannot change the direction of the text around it.
 * @param {string} name
 */
function named(name) {
  return make("bdi", "", name);
}

/** @param {string} classes @param {() => void} onClick @param {Content[]} children */
function button(classes, onClick, ...children) {
  const element = make("button", classes, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * Tells a screen reader.
 * @param {string} text
 */
function announce(text) {
  byId("announcement").textContent = text;
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
  return `${whole > 0 ? (100 * part) / whole : 0}%`;
}

/** Shows a long list a page at a time. */
class Pager {
  /** @param {HTMLElement} element @param {number} size @param {() => void} onTurn */
  constructor(element, size, onTurn) {
    this.element = element;
    this.size = size;
    this.onTurn = onTurn;
    this.choice = make("select", "");
    this.choice.ariaLabel = "Page";
    this.choice.addEventListener("change", onTurn);
    this.back = button("control", () => this.turn(-1), "‹");
    this.back.ariaLabel = "Previous page";
    this.forth = button("control", () => this.turn(1), "›");
    this.forth.ariaLabel = "Next page";
    element.append(this.back, this.choice, this.forth);
  }

  /**
   * Goes to the first page of so many items.
   * @param {number} count
   */
  reset(count) {
    const options = [];
    for (let first = 0; first < count; first += this.size) {
      options.push(new Option(`${grouped(first + 1)}–${grouped(Math.min(first + this.size, count))}`));
    }
    fill(this.choice, options);
    this.element.hidden = options.length < 2;
  }

  /**
   * Whether there is a page in that direction.
   * @param {number} step
   */
  has(step) {
    return this.choice.options[this.choice.selectedIndex + step] !== undefined;
  }

  /** @param {number} step */
  turn(step) {
    if (!this.has(step)) return false;
    this.choice.selectedIndex += step;
    this.onTurn();
    return true;
  }

  /** @param {number} position */
  turnToItem(position) {
    const step = Math.floor(position / this.size) - this.choice.selectedIndex;
    if (step !== 0) this.turn(step);
  }

  /** @template T @param {T[]} items */
  pageOf(items) {
    // Not `disabled`, which would drop the focus on the last page.
    this.back.ariaDisabled = String(!this.has(-1));
    this.forth.ariaDisabled = String(!this.has(1));
    const first = this.choice.selectedIndex * this.size;
    return items.slice(first, first + this.size);
  }
}

/** Makes all the buttons of a paged list one tab stop, within which keys move the focus. */
class Rover {
  /**
   * @param {HTMLElement} list
   * @param {Pager} pager
   * @param {Record<string, [number, string]>} moves For each key, a direction and the buttons that it stops at.
   */
  constructor(list, pager, moves) {
    this.list = list;
    this.pager = pager;
    this.moves = new Map(Object.entries(moves));
    list.addEventListener("keydown", (event) => this.onKey(event));
    list.addEventListener("focusin", ({ target }) => {
      if (target instanceof HTMLButtonElement) this.reset(target);
    });
  }

  buttons() {
    return [...this.list.querySelectorAll("button")];
  }

  /** @param {HTMLElement} [stop] The first button by default. */
  reset(stop = this.buttons()[0]) {
    for (const each of this.buttons()) {
      const wanted = each === stop ? 0 : -1;
      if (each.tabIndex !== wanted) each.tabIndex = wanted;
    }
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const move = this.moves.get(event.key);
    if (move) {
      this.step(...move);
    } else if (event.key === "Home" || event.key === "End") {
      this.focusFirst(event.key === "Home" ? this.buttons() : this.buttons().reverse(), "button");
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {number} direction @param {string} selector */
  step(direction, selector) {
    const inOrder = () => (direction > 0 ? this.buttons() : this.buttons().reverse());
    const buttons = inOrder();
    const ahead = buttons.slice(buttons.findIndex((each) => each === document.activeElement) + 1);
    if (!this.focusFirst(ahead, selector) && this.pager.turn(direction)) this.focusFirst(inOrder(), selector);
  }

  /** @param {HTMLElement[]} buttons @param {string} selector */
  focusFirst(buttons, selector) {
    const found = buttons.find((each) => each.matches(selector));
    if (found) found.focus();
    return found !== undefined;
  }
}
