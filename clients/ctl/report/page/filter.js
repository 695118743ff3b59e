// The search box and the filters, and what passes them.
"use strict";

/** @type {Map<string, (node: GpuNode, card: Card) => boolean>} */
const CARD_STATES = new Map([
  ["idle", isIdle],
  ["used", (_, card) => card.tenants.some((tenant) => tenant.state !== "held" && !takesNothing(tenant))],
  ["terminating", (_, card) => card.tenants.some((tenant) => tenant.state === "terminating")],
  ["held", (_, card) => card.tenants.some((tenant) => tenant.state === "held")],
  ["over-committed", (_, card) => card.over],
  ["unusable", (node, card) => !isUsable(node, card)],
  ["cordoned", isCordoned],
  ["stranded", (_, card) => card.stranded !== ""],
]);

class Filter {
  /** An empty value lets everything pass. */
  constructor(search = "", namespace = "", model = "", state = "") {
    this.words = search.toLowerCase().split(/\s+/).filter(Boolean);
    this.namespace = namespace;
    this.model = model;
    this.state = state;
    this.active = this.words.length > 0 || namespace + model + state !== "";
  }

  /**
   * The words that `text` lacks.
   * @param {string} text
   */
  missingFrom(text, words = this.words) {
    if (words.length === 0) return words;
    const lower = text.toLowerCase();
    return words.filter((word) => !lower.includes(word));
  }

  /**
   * Null if the card does not pass, and else the tenants because of which it does, if it takes any.
   * @param {GpuNode} node @param {Card} card
   */
  matchCard(node, card) {
    const inState = CARD_STATES.get(this.state);
    if ((this.model && card.model !== this.model) || (inState && !inState(node, card))) return null;
    const missing = this.missingFrom(`${node.name} ${card.id} ${card.model} ${card.family}`);
    if (missing.length === 0 && !this.namespace) return [];
    const tenants = card.tenants.filter(({ pod }) =>
      (!this.namespace || pod.namespace === this.namespace) && this.missingFrom(pod.name, missing).length === 0);
    return tenants.length > 0 ? tenants : null;
  }

  /** @param {GpuNode} node */
  passesNode(node) {
    if (node.cards.length > 0) return node.cards.some((card) => this.matchCard(node, card) !== null);
    const inState = ["", "unusable"].includes(this.state) || (this.state === "cordoned" && node.cordoned);
    return inState && !this.namespace && !this.model && this.missingFrom(node.name).length === 0;
  }

  /**
   * A plan is found by its pods, its nodes and its victims. It has no model or state.
   * @param {Plan} plan
   */
  passesPlan(plan) {
    if (this.namespace && !plan.pods.some((pod) => pod.namespace === this.namespace)) return false;
    if (this.words.length === 0) return true;
    const pods = [...plan.pods, ...plan.victims.keys(), ...plan.awaited].map((pod) => pod.name);
    return this.missingFrom([plan.name, ...pods, ...nodeNamesOf(plan)].join(" ")).length === 0;
  }
}

class FilterControls {
  /** @param {Cluster} cluster @param {(filter: Filter) => void} onChange */
  constructor(cluster, onChange) {
    const cards = cluster.nodes.flatMap((node) => node.cards);
    const namespaces = new Set(cluster.plans.map((plan) => plan.pods[0].namespace));
    for (const card of cards) {
      for (const tenant of card.tenants) namespaces.add(tenant.pod.namespace);
    }
    this.offer("namespace", [...namespaces].sort());
    this.offer("model", [...new Set(cards.map((card) => card.model))].sort());
    this.offer("state", [...CARD_STATES.keys()]);

    this.fields = ["search", "namespace", "model", "state"].map(
      (id) => /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(id)));
    this.apply = () => onChange(new Filter(...this.fields.map((field) => field.value)));
    for (const field of this.fields) field.addEventListener(field.id === "search" ? "input" : "change", this.apply);
    byId("clear").addEventListener("click", () => this.clear());
  }

  /** @param {string} id @param {string[]} values */
  offer(id, values) {
    fill(byId(id), [new Option("all", ""), ...values.map((value) => new Option(value, value))]);
  }

  clear() {
    for (const field of this.fields) field.value = "";
    this.apply();
  }
}
