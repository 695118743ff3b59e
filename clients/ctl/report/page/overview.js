// Every node of a large cluster as one small square.
"use strict";

const OVERVIEW_HEIGHT = 72;
const SMALLEST_CELL = 3;
const LARGEST_CELL = 14;

class Overview {
  /** @param {GpuNode[]} nodes @param {(node: string) => void} onPick */
  constructor(nodes, onPick) {
    this.nodes = nodes;
    this.fullness = nodes.map(({ cards }) =>
      sum(cards, (card) => Math.min(card.used / Math.max(card.capacity, 1), 1)) / Math.max(cards.length, 1));
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("overview-canvas"));
    this.cell = 1;
    this.columns = 1;
    /** @type {Record<"shown" | "page" | "lit", Set<GpuNode>>} */
    this.sets = { shown: new Set(), page: new Set(), lit: new Set() };
    byId("overview").hidden = false;
    this.canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(event);
      if (node) onPick(node.name);
    });
    this.canvas.addEventListener("mousemove", (event) => {
      const node = this.nodeAt(event);
      this.canvas.title = node ? node.name : "";
    });
    addEventListener("resize", () => this.paint());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  /** @param {MouseEvent} event @returns {GpuNode | undefined} */
  nodeAt({ offsetX, offsetY }) {
    const column = Math.min(Math.floor(offsetX / this.cell), this.columns - 1);
    return this.nodes[Math.floor(offsetY / this.cell) * this.columns + column];
  }

  /** @param {Set<GpuNode>} shown @param {Set<GpuNode>} page @param {Set<GpuNode>} lit */
  show(shown, page, lit) {
    this.sets = { shown, page, lit };
    this.paint();
  }

  /** Sizes the canvas for the width that it has. */
  layOut() {
    const { canvas, nodes } = this;
    const width = canvas.clientWidth;
    const fitting = Math.round(Math.sqrt((width * OVERVIEW_HEIGHT) / nodes.length));
    this.cell = Math.max(SMALLEST_CELL, Math.min(LARGEST_CELL, fitting));
    this.columns = Math.max(Math.floor(width / this.cell), 1);
    const height = Math.ceil(nodes.length / this.columns) * this.cell + 1;
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    return pen;
  }

  paint() {
    const pen = this.layOut();
    const { cell, columns, sets } = this;
    const style = getComputedStyle(this.canvas);
    const [ink, full, victim] = ["--ink", "--full", "--victim"].map((name) => style.getPropertyValue(name));
    const corner = (/** @type {number} */ index) => [(index % columns) * cell, Math.floor(index / columns) * cell];
    this.nodes.forEach((node, index) => {
      const [x, y] = corner(index);
      pen.globalAlpha = 1;
      if (sets.page.has(node)) {
        pen.fillStyle = ink;
        pen.fillRect(x, y, cell + 1, cell + 1);
        pen.clearRect(x + 1, y + 1, cell - 1, cell - 1);
      }
      pen.fillStyle = full;
      pen.globalAlpha = sets.shown.has(node) ? 0.15 + 0.85 * this.fullness[index] : 0.3;
      const size = sets.shown.has(node) ? cell - 1 : 1;
      pen.fillRect(x + 1, y + 1, size, size);
    });
    Object.assign(pen, { globalAlpha: 1, strokeStyle: victim, lineWidth: 2 });
    for (const node of sets.lit) {
      const [x, y] = corner(this.nodes.indexOf(node));
      pen.beginPath();
      pen.arc(x + (cell + 1) / 2, y + (cell + 1) / 2, cell / 2 + 4, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}
