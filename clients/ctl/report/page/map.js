// The nodes that pass the filters, a page at a time, with those of the chosen plan first.
"use strict";

const NODES_PER_PAGE = 48;
const HUE_COUNT = 5;

class NodeMap {
  /** @param {Cluster} cluster @param {(node: string) => void} onPick For a click on the overview. */
  constructor(cluster, onPick) {
    this.cluster = cluster;
    this.filter = new Filter();
    this.matches = cluster.nodes;
    this.shown = cluster.nodes;
    /** @type {Plan?} */
    this.plan = null;
    /** @type {Set<GpuNode>} */
    this.lit = new Set();
    this.hues = this.addHues();
    this.list = byId("nodes");
    this.pager = new Pager(byId("map-pager"), NODES_PER_PAGE, () => this.draw());
    this.rover = new Rover(this.list, this.pager, {
      ArrowLeft: [-1, "button"],
      ArrowRight: [1, "button"],
      ArrowUp: [-1, ".node-name, .card-name"],
      ArrowDown: [1, ".node-name, .card-name"],
      PageUp: [-1, ".node-name"],
      PageDown: [1, ".node-name"],
    });
    this.overview = cluster.nodes.length > NODES_PER_PAGE ? new Overview(cluster.nodes, onPick) : null;
    // Safari does not focus a button that is clicked.
    for (const type of ["focusin", "click"]) {
      this.list.addEventListener(type, ({ target }) => this.showDetails(
        target instanceof Element ? target.closest("button") : null));
    }
  }

  /** Tints the pods of the largest namespaces, and says so in the legend. */
  addHues() {
    const largest = this.cluster.summary.namespaces.filter((row) => row.running.pods > 0).slice(0, HUE_COUNT);
    const hues = new Map(largest.map((row, index) => [row.name, `hue-${index}`]));
    const entry = (/** @type {string} */ name, hue = "") =>
      make("li", "", make("span", `swatch running ${hue}`), named(name));
    byId("legend-title").after(...[...hues].map(([name, hue]) => entry(name, hue)),
      entry(hues.size > 0 ? "other pods" : "running"));
    return hues;
  }

  /** @param {Filter} filter */
  setFilter(filter) {
    this.filter = filter;
    this.matches = filter.active ? this.cluster.nodes.filter((node) => filter.passesNode(node)) : this.cluster.nodes;
    this.setPlan(null);
  }

  /** @param {Plan?} plan */
  setPlan(plan) {
    this.plan = plan;
    this.lit = new Set([...(plan ? nodeNamesOf(plan) : [])].flatMap((name) => this.cluster.nodeByName.get(name) || []));
    this.shown = [...this.lit, ...this.matches.filter((node) => !this.lit.has(node))];
    byId("map-count").textContent = this.countText();
    this.pager.reset(this.shown.length);
    this.draw();
  }

  countText() {
    const all = counted(this.cluster.nodes.length, "node");
    const text = this.filter.active ? `${grouped(this.matches.length)} of ${all}` : all;
    if (!this.plan || this.plan.places.length === 0) return text;
    const absent = nodeNamesOf(this.plan).size - this.lit.size;
    const order = this.filter.active ? "after those of the plan" : "those of the plan first";
    return listed(text, this.lit.size > 0 && order,
      absent > 0 && `and the plan has ${counted(absent, "node")} outside this report`);
  }

  emptyText() {
    if (this.cluster.summary.gpuNodes === 0) return "No node has GPUs.";
    if (this.cluster.nodes.length === 0) return "No GPU node passes the filters that this report was made with.";
    return "No node matches the search and the filters.";
  }

  draw() {
    const page = this.pager.pageOf(this.shown);
    const tiles = page.map((node) => new Tile(node, this.filter, this.lit.has(node) ? this.plan : null, this.hues));
    fill(this.list, page.length > 0 ? tiles.map((tile) => tile.draw()) : [make("p", "empty", this.emptyText())]);
    this.list.scrollTop = 0;
    this.rover.reset();
    this.showDetails(null);
    if (this.overview) this.overview.show(new Set(this.shown), new Set(page), this.lit);
  }

  /** @param {HTMLButtonElement?} chosen */
  showDetails(chosen) {
    for (const each of this.list.querySelectorAll(".chosen")) each.classList.remove("chosen");
    byId("map-help").hidden = chosen !== null;
    fill(byId("details-text"), []);
    if (!chosen) return;
    const name = chosen.dataset.name || "";
    fill(byId("details-text"), [make("strong", "", named(name)), chosen.title.slice(name.length)]);
    // A pod may be on several cards.
    for (const each of this.rover.buttons()) each.classList.toggle("chosen", each.dataset.name === name);
  }

  /**
   * Moves the focus to one of the shown nodes, or to a pod on it.
   * @param {GpuNode} node @param {string} name
   */
  reveal(node, name) {
    this.pager.turnToItem(this.shown.indexOf(node));
    const tile = this.list.children[this.shown.indexOf(node) % NODES_PER_PAGE];
    const spots = [...tile.querySelectorAll("button")];
    tile.scrollIntoView({ block: "nearest" });
    (spots.find((each) => each.dataset.name === name) || spots[0]).focus();
  }
}
