// Draws one node, with a bar for each card.
"use strict";

// More would be too thin to count.
const MAX_TICKS = 32;

/**
 * A button whose label is its details, which the map also shows while it has the focus.
 * @param {string} classes @param {string} name @param {string} facts @param {Content[]} children
 */
function spot(classes, name, facts, ...children) {
  const element = make("button", classes, ...children);
  element.dataset.name = name;
  element.ariaLabel = element.title = `${name}: ${facts}`;
  return element;
}

/** @param {HTMLElement} element @param {number} start @param {number} size @param {number} scale */
function spanning(element, start, size, scale) {
  element.style.left = `min(${percent(start, scale)}, 100% - 4px)`;
  element.style.width = percent(size, scale);
  return element;
}

class Tile {
  /**
   * @param {GpuNode} node
   * @param {Filter} filter
   * @param {Plan?} plan Only if this is one of its nodes.
   * @param {Map<string, string>} hues The classes of some namespaces.
   */
  constructor(node, filter, plan, hues) {
    this.node = node;
    this.filter = plan ? new Filter() : filter;
    this.plan = plan;
    this.hues = hues;
    this.places = plan ? plan.places.filter((place) => place.node === node.name) : [];
  }

  draw() {
    const { node, plan } = this;
    const heading = make("h3", "", spot("node-name", node.name, nodeText(node), named(node.name)),
      plan && make("span", "badge lit", "in the plan"),
      node.cordoned ? make("span", "badge", "cordoned") : isClosed(node) && make("span", "badge bad", "unusable"),
      node.partlyUsable && !isClosed(node) && make("span", "badge bad", "partly usable"));
    const mixed = isMixed(node);
    const measure = node.cards.length > 0 && !mixed && this.measureOf(node.cards[0]);
    const facts = make("p", "node-facts", named(modelsText(node)), make("span", "", measure));
    const cards = node.cards.flatMap((card, i) => [
      mixed && (i === 0 || familyText(card) !== familyText(node.cards[i - 1]))
        && make("p", "node-facts family", named(familyText(card)),
          card.unit !== "GPU" && make("span", "", this.measureOf(card))),
      this.drawCard(card)]);
    const trouble = troubleText(node);
    const withoutGpu = this.places.filter((place) => place.sizes.size === 0);
    return make("article", plan ? "node lit" : "node", heading, node.cards.length > 0 && facts,
      ...cards, ...withoutGpu.map((place) => this.drawPlace(place, "no GPU")),
      ...node.otherDevices.map((text) => make("p", "remark", `also ${text}`)),
      trouble && make("p", "remark bad", trouble));
  }

  /**
   * What the numbers beside the bars count.
   * @param {Card} card
   */
  measureOf(card) {
    if (card.unit === "GPU") return "whole GPUs";
    if (card.unit === "%") return "percent";
    return eachText(card.each) || (card.unit ? `${card.unit}s` : "cores");
  }

  /** @param {Card} card */
  drawCard(card) {
    const { node } = this;
    const match = this.filter.matchCard(node, card);
    const places = this.places.filter((place) => place.sizes.has(card.id));
    const trouble = listed(card.over && `! over-committed: ${card.used} of ${sizeText(card, card.capacity)}`,
      card.over && card.cores > 100 && `${card.cores}% cores`, card.tenants.length > 0 && card.problem);
    // A pod whose record names no instance blocks the whole card.
    const bySlices = card.slices > 0 && card.tenants.every((tenant) => tenant.instances.length > 0);
    const row = make("div", "card",
      spot("card-name", cardName(node, card), cardText(node, card), card.plain ? "all" : `#${card.index}`),
      bySlices ? this.drawSlices(card, match || []) : this.drawBar(card, match || []),
      make("span", "cores", card.unit ? `${card.used}/${card.capacity}` : card.cores > 0 ? `${card.cores}%` : "–"),
      card.tenants.length > 0 && card.freeProfiles.length > 0 && isUsable(node, card)
        && make("p", "remark profiles", freeProfilesText(card)),
      trouble && make("p", "remark bad", trouble),
      ...places.map((place) => {
        const size = place.sizes.get(card.id);
        return this.drawPlace(place, size ? sizeText(card, size) : place.cards);
      }));
    row.classList.toggle("plain", card.plain);
    row.classList.toggle("over", card.over);
    row.classList.toggle("place", places.length > 0);
    row.classList.toggle("faded", match === null);
    return row;
  }

  /** @param {Place} place @param {string} size */
  drawPlace(place, size) {
    return make("p", "remark arrival", "↑ ", named(place.pod.name), ` goes here, ${size}`);
  }

  /**
   * Held room starts where the running pods end, so it lies over the terminating pods whose place it takes.
   * @param {Card} card @param {Tenant[]} found
   */
  drawBar(card, found) {
    const [running, terminating, held] = ["running", "terminating", "held"].map(
      (state) => card.tenants.filter((tenant) => tenant.state === state));
    const sizeOf = (/** @type {Tenant[]} */ tenants) => sum(tenants, (tenant) => tenant.size);
    const taken = sizeOf(running) + Math.max(sizeOf(terminating), sizeOf(held));
    const scale = Math.max(card.capacity, taken);
    const bar = make("div", terminating.length > 0 && held.length > 0 ? "bar two-lanes" : "bar");
    if (taken < card.capacity) bar.append(spanning(this.drawRest(card), taken, card.capacity - taken, scale));
    if (card.plain && scale <= MAX_TICKS) bar.style.setProperty("--tick", percent(1, scale));

    const addFrom = (/** @type {number} */ start, /** @type {Tenant[]} */ tenants) => {
      for (const tenant of tenants) {
        bar.append(spanning(this.drawTenant(card, tenant, found), start, tenant.size, scale));
        start += tenant.size;
      }
    };
    addFrom(0, [...running, ...terminating]);
    addFrom(sizeOf(running), held);
    if (card.used > card.capacity) {
      bar.append(spanning(make("span", "excess"), card.capacity, card.used - card.capacity, scale));
    }
    return bar;
  }

  /**
   * A MIG card, with each instance on its own slices.
   * @param {Card} card @param {Tenant[]} found
   */
  drawSlices(card, found) {
    const has = (/** @type {string} */ state) => card.tenants.some((tenant) => tenant.state === state);
    const rest = this.drawRest(card);
    if (card.tenants.length > 0) rest.replaceChildren();
    const bar = make("div", has("terminating") && has("held") ? "bar slices two-lanes" : "bar slices",
      spanning(rest, 0, card.slices, card.slices));
    bar.style.setProperty("--tick", percent(1, card.slices));
    for (const tenant of card.tenants) {
      // The pods of one claim have the same slices, so each is drawn on a part of them.
      const sharers = card.tenants.filter((other) => other === tenant || (tenant.claim && other.claim === tenant.claim
        && (other.state === "held") === (tenant.state === "held")));
      for (const { first, count } of tenant.instances) {
        const width = count / sharers.length;
        const start = first + width * sharers.indexOf(tenant);
        bar.append(spanning(this.drawTenant(card, tenant, found), start, width, card.slices));
      }
    }
    return bar;
  }

  /** @param {Card} card */
  drawRest(card) {
    const rest = (/** @type {string} */ kind, text = kind) => make("span", `rest ${kind}`, make("span", "", text));
    if (isCordoned(this.node, card)) return rest("cordoned");
    if (!isUsable(this.node, card)) return rest("unusable", card.problem || "unusable");
    if (card.stranded) return rest("stranded");
    if (card.plain) return rest("free", `${card.free} idle`);
    return rest("free", card.tenants.length === 0 ? "idle" : card.unit ? sizeText(card, card.free) : gib(card.free));
  }

  /** @param {Card} card @param {Tenant} tenant @param {Tenant[]} found */
  drawTenant(card, tenant, found) {
    const { plan } = this;
    const { pod, state } = tenant;
    const victim = plan !== null && plan.victims.has(pod);
    const mark = victim ? "× " : state === "terminating" ? "~ " : state === "held" ? "+ " : tenant.doubted && "? ";
    const label = make("span", "", mark, named(pod.name.slice(pod.namespace.length + 1)));
    const element = spot(`tenant ${state} ${this.hues.get(pod.namespace) || ""}`, pod.name,
      tenantText(this.node, card, tenant, plan), label);
    element.classList.toggle("doubted", tenant.doubted);
    element.classList.toggle("victim", victim);
    element.classList.toggle("awaited", plan !== null && plan.awaited.has(pod));
    if (found.length > 0) element.classList.add(found.includes(tenant) ? "found" : "faded");
    return element;
  }
}
