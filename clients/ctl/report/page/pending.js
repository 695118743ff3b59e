// The pending pods and gangs, in the order in which they were planned. The chosen one shows its plan.
"use strict";

const PLANS_PER_PAGE = 100;

/** @typedef {(node: string, pod?: Pod) => Content} NodeLink Names a node or a pod on it, as a link to the map. */

/** @param {Plan[]} plans */
function podCount(plans) {
  return sum(plans, (plan) => plan.pods.length);
}

class PendingList {
  /** @param {Cluster} cluster @param {(plan: Plan?) => void} onChoose @param {NodeLink} link */
  constructor(cluster, onChoose, link) {
    this.plans = cluster.plans;
    this.matches = cluster.plans;
    this.onChoose = onChoose;
    this.link = link;
    /** @type {Plan?} */
    this.chosen = null;
    this.list = byId("pending-list");
    this.pager = new Pager(byId("pending-pager"), PLANS_PER_PAGE, () => this.draw());
    this.rover = new Rover(this.list, this.pager, {
      ArrowUp: [-1, "button"],
      ArrowDown: [1, "button"],
      PageUp: [-1, ".entry"],
      PageDown: [1, ".entry"],
    });
    byId("pending-help").hidden = this.plans.length === 0;
    byId("pending").classList.toggle("vacant", this.plans.length === 0);
  }

  /** @param {Filter} filter */
  setFilter(filter) {
    this.chosen = null;
    this.matches = this.plans.filter((plan) => filter.passesPlan(plan));
    const all = grouped(podCount(this.plans));
    const some = this.matches.length < this.plans.length;
    byId("pending-count").textContent = some ? `${grouped(podCount(this.matches))} of ${all}` : all;
    this.pager.reset(this.matches.length);
    this.draw();
  }

  draw() {
    const page = this.pager.pageOf(this.matches);
    const none = this.plans.length === 0 ? "No GPU pod is pending." : "No pending pod matches.";
    fill(this.list, page.length > 0 ? page.map((plan) => this.drawEntry(plan)) : [make("li", "empty", none)]);
    this.list.scrollTop = 0;
    this.rover.reset();
  }

  /** @param {Plan?} plan */
  choose(plan) {
    const page = this.pager.pageOf(this.matches);
    const changed = [this.chosen, plan];
    const hadFocus = this.list.contains(document.activeElement);
    this.chosen = plan;
    for (const each of changed) {
      if (!each || !page.includes(each)) continue;
      const item = this.drawEntry(each);
      this.list.children[page.indexOf(each)].replaceWith(item);
      const entry = /** @type {HTMLElement} */ (item.firstChild);
      this.rover.reset(entry);
      if (hadFocus) entry.focus({ preventScroll: true });
      if (each === plan) item.scrollIntoView({ block: "nearest" });
    }
    this.onChoose(plan);
  }

  /** @param {Plan} plan */
  drawEntry(plan) {
    const open = plan === this.chosen;
    const spelledOut = open && plan.victims.size > 0 && plan.places.length > 0;
    const facts = listed(`priority ${plan.priority}`, plan.gang && `gang of ${counted(plan.pods.length, "pod")}`);
    const entry = button("entry", () => this.choose(open ? null : plan),
      make("strong", "entry-name", named(plan.name)), make("span", `badge ${plan.outcome.toLowerCase()}`, plan.outcome),
      make("span", "entry-facts", facts), !spelledOut && make("span", "entry-why", plan.reason));
    entry.ariaExpanded = String(open);
    return make("li", open ? "open" : "", entry, open && this.drawPlan(plan));
  }

  /** @param {Plan} plan */
  drawPlan(plan) {
    const { link } = this;
    const details = make("dl", "plan");
    const add = (/** @type {string} */ label, /** @type {Content[][]} */ lines) => {
      if (lines.length > 0) details.append(make("dt", "", label));
      for (const line of lines) details.append(make("dd", "", ...line));
    };
    add("place", plan.places.map(({ pod, node, cards }) =>
      [plan.gang && named(pod.name), plan.gang && " on ", link(node), cards && `: ${cards}`]));
    const placed = new Set(plan.places.map((place) => place.pod));
    add("no place", plan.pods.filter((pod) => plan.gang && !placed.has(pod)).map((pod) => [named(pod.name)]));
    add("evict", [...plan.victims].map(([pod, { node, facts }]) => [link(node, pod), make("small", "", facts)]));
    add("await", [...plan.awaited].map((pod) => [pod.node ? link(pod.node.name, pod) : named(pod.name)]));
    if (plan.nearestMiss) add("nearest miss", [[link(plan.nearestMiss.node), `: ${plan.nearestMiss.text}`]]);
    for (const [label, text] of plan.notes) add(label, [[text]]);
    return details;
  }
}
