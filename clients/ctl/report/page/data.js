// Reads what pack.cc writes. The long lists are rows of numbers, in which a text is its position in `texts`, and
// a pod its position in `pods`. Sizes are in MiB, or in a card's `unit`. Shares are thousandths of a card.
"use strict";

/**
 * @typedef {{pods: number, share: number, mib: number, cores: number}} Amount
 * @typedef {{name: string, priority: number, running: Amount, held: Amount, pending: Amount}} UsageRow
 * @typedef {{node: string, cards: number, mib: number, cores: number, cpuMillis: number, nodeMib: number,
 *            taints: string[]}} Fit
 * @typedef {{model: string, each: number, cards: number, idle: number, unusable: number, partlyFree: number,
 *            stranded: {reason: string, share: number}[], nodes: number, freeNodes: number,
 *            wholeCards: Fit?, partOfCard: Fit?}} Room
 * @typedef {{vendor: string, min: number, max: number?, running: number, leaving: number, held: number,
 *            borrowed: number}} TeamShare
 * @typedef {{pods: number, share: number}} Reclaims
 * @typedef {{name: string, parent: string, problem: string, shares: TeamShare[], reclaimedFor: Reclaims,
 *            reclaimedFrom: Reclaims}} Team
 * @typedef {{job: string, priority: number, nodes: string[], idle: number, since: string, until: string}} KeptRoom
 * @typedef {{time: string, namespace: string, selector: string, warnings: string[], gpuNodes: number, total: UsageRow,
 *            namespaces: UsageRow[], priorities: UsageRow[], models: UsageRow[], room: Room[],
 *            teams?: Team[], kept?: KeptRoom[]}} Summary
 *
 * @typedef {[number, number, number, number, number, number, number[][]?, Partial<Tenant>?]} PackedTenant
 * @typedef {[number, number, number, number, number, number, number, number, number, number, number, number,
 *            PackedTenant[], Partial<Card>?]} PackedCard
 * @typedef {[number, number, number, number, number, number | null, PackedCard[], number, ...number[]]} PackedNode
 * @typedef {[number, number, number, [number, number][], number[]]} PackedPlace
 * @typedef {[number[], number, number, number, number, PackedPlace[], number[][], number[][], number,
 *            number]} PackedPlan
 * @typedef {Summary & {texts: string[], pods: string[], nodes: PackedNode[], pending: PackedPlan[]}} Packed
 */

/**
 * @typedef {{name: string, namespace: string, node: GpuNode?}} Pod
 * @typedef {{profile: string, first: number, count: number}} Instance A MIG instance, with its slices.
 * @typedef {{pod: Pod, state: string, priority: number, size: number, cores: number, doubted: boolean,
 *            instances: Instance[], claim: string, isPod: boolean}} Tenant A pod, or a claim that has none here.
 *
 * @typedef {object} Card One card, or all that a plain device plugin advertises under one name.
 * @property {number} index
 * @property {boolean} plain
 * @property {string} id
 * @property {string} family Another vendor's word for it, its DRA driver, or the resource of counted devices.
 * @property {string} unit What its sizes count, unless that is MiB.
 * @property {number} each The part of a card that one counted device is.
 * @property {number} slices In MIG mode, how many it has.
 * @property {boolean} partitioned Its DRA driver offers parts of it.
 * @property {string[]} freeProfiles In MIG mode or with partitions, those that would fit.
 * @property {string} model
 * @property {number} capacity
 * @property {number} used
 * @property {number} free
 * @property {number} cores Those in use, in percent.
 * @property {number} slots
 * @property {number} maxSlots
 * @property {boolean} over
 * @property {string} problem
 * @property {string} stranded Why its free room is, if it is.
 * @property {Tenant[]} tenants
 *
 * @typedef {{name: string, dialect: string, problem: string, cordoned: boolean, faultTaint: string,
 *            rejection: string?, partlyUsable: boolean, cards: Card[], otherDevices: string[]}} GpuNode
 * @typedef {{pod: Pod, node: string, cards: string, sizes: Map<string, number>}} Place Its sizes are by Card.id.
 *
 * @typedef {object} Plan The decision for a pending pod or gang.
 * @property {string} name
 * @property {boolean} gang
 * @property {Pod[]} pods
 * @property {number} priority
 * @property {string} outcome
 * @property {string} reason
 * @property {Place[]} places
 * @property {Map<Pod, {node: string, facts: string}>} victims
 * @property {Set<Pod>} awaited Terminating pods that it waits for, beside its victims.
 * @property {string[][]} notes Each with its label.
 * @property {{node: string, text: string}?} nearestMiss
 *
 * @typedef {{summary: Summary, nodes: GpuNode[], nodeByName: Map<string, GpuNode>, plans: Plan[]}} Cluster
 */

// By the numbers of TenantState.
const TENANT_STATES = ["running", "running", "terminating", "held"];

class Unpacker {
  /** @param {Packed} packed */
  constructor(packed) {
    this.texts = packed.texts;
    /** @type {Pod[]} */
    this.pods = packed.pods.map((name) => ({ name, namespace: name.slice(0, name.indexOf("/")), node: null }));
  }

  /** @param {PackedTenant} row @returns {Tenant} */
  tenant([pod, state, priority, size, cores, doubted, instances = [], more]) {
    return {
      priority, size, cores,
      pod: this.pods[pod],
      state: TENANT_STATES[state],
      doubted: doubted > 0,
      instances: instances.map(([profile, first, count]) => ({ profile: this.texts[profile], first, count })),
      claim: "", isPod: true,
      ...more,
    };
  }

  /** @param {PackedCard} row @returns {Card} */
  card([index, id, model, capacity, used, free, cores, slots, maxSlots, over, problem, stranded, tenants, more]) {
    return {
      index, capacity, used, free, cores, slots, maxSlots,
      plain: index < 0,
      id: this.texts[id],
      model: this.texts[model] || "unnamed",
      over: over > 0,
      problem: this.texts[problem],
      stranded: this.texts[stranded],
      tenants: tenants.map((tenant) => this.tenant(tenant)),
      family: "", unit: index < 0 ? "GPU" : "", each: 1, slices: 0, partitioned: false, freeProfiles: [],
      ...more,
    };
  }

  /** @param {PackedNode} row @returns {GpuNode} */
  node([name, dialect, problem, cordoned, faultTaint, rejection, cards, partlyUsable, ...otherDevices]) {
    const node = {
      name: this.texts[name],
      dialect: this.texts[dialect],
      problem: this.texts[problem],
      cordoned: cordoned > 0,
      faultTaint: this.texts[faultTaint],
      rejection: rejection === null ? null : this.texts[rejection],
      partlyUsable: partlyUsable > 0,
      cards: cards.map((card) => this.card(card)),
      otherDevices: otherDevices.map((text) => this.texts[text]),
    };
    for (const card of node.cards) {
      for (const tenant of card.tenants) tenant.pod.node = node;
    }
    return node;
  }

  /** @param {PackedPlan} row @returns {Plan} */
  plan([members, gang, priority, outcome, reason, places, victimRows, notes, missedNode, miss]) {
    const { texts, pods } = this;
    const victims = new Map(
      victimRows.map(([pod, node, facts]) => [pods[pod], { node: texts[node], facts: texts[facts] }]));
    return {
      priority, victims,
      name: texts[gang] || pods[members[0]].name,
      gang: texts[gang] !== "",
      pods: members.map((pod) => pods[pod]),
      outcome: texts[outcome],
      reason: texts[reason],
      places: places.map(([pod, node, cards, sizes]) => ({
        pod: pods[pod], node: texts[node], cards: texts[cards],
        sizes: new Map(sizes.map(([id, size]) => [texts[id], size])),
      })),
      awaited: new Set(places.flatMap((place) => place[4]).map((pod) => pods[pod]).filter((p) => !victims.has(p))),
      notes: notes.map((note) => note.map((text) => texts[text])),
      nearestMiss: texts[missedNode] ? { node: texts[missedNode], text: texts[miss] } : null,
    };
  }
}

/** @param {Packed} packed @returns {Cluster} */
function unpack(packed) {
  const unpacker = new Unpacker(packed);
  const nodes = packed.nodes.map((row) => unpacker.node(row));
  const plans = packed.pending.map((row) => unpacker.plan(row));
  return { summary: packed, nodes, nodeByName: new Map(nodes.map((node) => [node.name, node])), plans };
}

/** @param {GpuNode} node */
function isClosed(node) {
  return node.cordoned || (node.problem !== "" && !node.partlyUsable) || node.faultTaint !== "";
}

/**
 * Whether its cards need their families' names: each family numbers its own from 0.
 * @param {GpuNode} node
 */
function isMixed({ cards }) {
  return cards.some((card) => card.family !== cards[0].family || card.plain !== cards[0].plain);
}

/** @param {GpuNode} node @param {Card} card */
function isUsable(node, card) {
  return !isClosed(node) && card.problem === "";
}

/** @param {GpuNode} node @param {Card} card */
function isCordoned(node, card) {
  return node.cordoned || card.problem === "cordoned";
}

/**
 * Whether it has only admin access.
 * @param {Tenant} tenant
 */
function takesNothing(tenant) {
  return tenant.size === 0 && tenant.claim.startsWith("admin access");
}

/** @param {GpuNode} node @param {Card} card */
function isIdle(node, card) {
  return isUsable(node, card) && (card.plain ? card.free > 0 : card.tenants.every(takesNothing));
}

/**
 * The names of the nodes where a plan's pods go or its victims run.
 * @param {Plan} plan
 */
function nodeNamesOf(plan) {
  const names = new Set([...plan.places, ...plan.victims.values()].map((part) => part.node));
  for (const pod of plan.awaited) {
    if (pod.node) names.add(pod.node.name);
  }
  return names;
}
