// Ties the parts of the page together.
"use strict";

class ReportPage {
  /** @param {Cluster} cluster */
  constructor(cluster) {
    /** @type {NodeLink} */
    const link = (node, pod) => {
      const name = pod ? pod.name : node;
      return cluster.nodeByName.has(node) ? button("link", () => this.reveal(node, name), named(name)) : named(name);
    };
    this.cluster = cluster;
    drawScope(cluster);
    drawFigures(cluster);
    drawRoom(cluster.summary, link);
    drawUsage(cluster.summary);
    drawTeams(cluster.summary);
    drawKeptRooms(cluster.summary, link);
    this.map = new NodeMap(cluster, (node) => this.reveal(node, node));
    this.pending = new PendingList(cluster, (plan) => this.light(plan), link);
    this.controls = new FilterControls(cluster, (filter) => this.setFilter(filter));
    this.controls.clear();
    document.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {Filter} filter */
  setFilter(filter) {
    this.pending.setFilter(filter);
    this.map.setFilter(filter);
    const [nodes, pods] = [this.map.matches.length, podCount(this.pending.matches)];
    announce(nodes + pods === 0 ? "Nothing matches." : `${counted(nodes, "node")}, ${counted(pods, "pending pod")}.`);
  }

  /** @param {Plan?} plan */
  light(plan) {
    const hadFocus = this.map.list.contains(document.activeElement);
    this.map.setPlan(plan);
    if (hadFocus) this.map.rover.focusFirst(this.map.rover.buttons(), "button");
    if (this.map.lit.size > 0) this.map.list.children[0].scrollIntoView({ block: "nearest" });
    announce(plan ? `${plan.name}: ${plan.reason}. The map shows ${this.map.countText()}.` : "No plan is lit.");
  }

  /**
   * Clears the filters if they hide the node.
   * @param {string} nodeName @param {string} name
   */
  reveal(nodeName, name) {
    const node = /** @type {GpuNode} */ (this.cluster.nodeByName.get(nodeName));
    if (!this.map.shown.includes(node)) this.controls.clear();
    this.map.reveal(node, name);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "/") {
      event.preventDefault();
      byId("search").focus();
    } else if (event.key === "Escape" && this.pending.chosen) {
      this.pending.choose(null);
    }
  }
}

// The files are joined into one script, so this waits until all of them have run.
document.addEventListener("DOMContentLoaded", () => new ReportPage(unpack(JSON.parse(byId("data").textContent || ""))));
