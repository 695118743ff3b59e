// Numbers, nodes, cards and tenants in the words of the other commands.
"use strict";

const GROUPED = new Intl.NumberFormat("en");
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const HUNDREDTHS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @param {number} count */
function grouped(count) {
  return GROUPED.format(count);
}

/**
 * "1 pod", "2 pods".
 * @param {number} count @param {string} noun
 */
function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} thousandths */
function inCards(thousandths) {
  return HUNDREDTHS.format(thousandths / 1000);
}

/** @param {number} mib */
function gib(mib) {
  return `${TENTHS.format(mib / 1024)} GiB`;
}

/** @template T @param {T[]} items @param {(item: T) => number} valueOf */
function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/** @param {(string | false)[]} parts */
function listed(...parts) {
  return parts.filter(Boolean).join(", ");
}

/** @param {Card} card @param {number} size */
function sizeText(card, size) {
  if (card.unit === "%") return `${size}%`;
  return card.unit ? counted(size, card.unit) : `${size} MiB`;
}

/** @param {Instance} instance */
function instanceText({ profile, first, count }) {
  return `${profile} on ${count === 1 ? `slice ${first}` : `slices ${first}-${first + count - 1}`}`;
}

/** @param {number} each */
function eachText(each) {
  return each < 1 && `${inCards(1000 * each)} cards each`;
}

/** @param {Card} card */
function familyText(card) {
  return card.plain ? card.family || "whole GPUs" : `${card.family || "NVIDIA"} cards`;
}

/** @param {Card} card */
function freeProfilesText({ freeProfiles }) {
  return freeProfiles.length > 0 ? `fits ${freeProfiles.join(", ")}` : "no profile fits";
}

/**
 * "8 × NVIDIA L4".
 * @param {GpuNode} node
 */
function modelsText(node) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const card of node.cards) {
    counts.set(card.model, (counts.get(card.model) || 0) + (card.plain ? card.capacity : 1));
  }
  return [...counts].map(([model, count]) => `${count} × ${model === "unnamed" ? "GPU" : model}`).join(", ");
}

/**
 * Why a node takes no pods, or few, apart from a cordon.
 * @param {GpuNode} node
 */
function troubleText(node) {
  const probation = !node.problem && node.rejection !== null;
  return listed(node.faultTaint && `tainted ${node.faultTaint}`, node.problem,
    probation && `on probation until it starts a GPU pod, because its kubelet rejected one: ${node.rejection}`);
}

/** @param {GpuNode} node */
function nodeText(node) {
  const pods = new Set(node.cards.flatMap((card) => card.tenants).filter((t) => t.isPod).map((t) => t.pod));
  return listed(modelsText(node), node.dialect, counted(pods.size, "GPU pod"), node.cordoned && "cordoned",
    troubleText(node), ...node.otherDevices);
}

/** @param {GpuNode} node @param {Card} card */
function cardName(node, card) {
  if (card.plain) return `${familyText(card)} of ${node.name}`;
  return `${node.name} ${isMixed(node) ? `${card.family || "NVIDIA"} ` : ""}#${card.index}`;
}

/** @param {GpuNode} node @param {Card} card */
function cardText(node, card) {
  return listed(!card.plain && card.id, !["unnamed", card.family].includes(card.model) && card.model,
    eachText(card.each), `${card.used} of ${sizeText(card, card.capacity)} in use`,
    !card.unit && `${card.cores}% cores`, !card.unit && card.maxSlots > 0 && `${card.slots} of ${card.maxSlots} slots`,
    (card.partitioned || card.slices > 0)
      && `${card.partitioned ? "with partitions" : "in MIG mode"}, ${freeProfilesText(card)}`,
    card.over && "over-committed", card.problem || (node.cordoned ? "cordoned" : isClosed(node) && "unusable"),
    card.stranded && `${sizeText(card, card.free)} stranded, because ${card.stranded}`);
}

/** @param {GpuNode} node @param {Card} card @param {Tenant} tenant @param {Plan?} plan */
function tenantText(node, card, tenant, plan) {
  const text = listed(`${sizeText(card, tenant.size)} on ${card.plain ? node.name : cardName(node, card)}`,
    ...tenant.instances.map(instanceText), tenant.cores > 0 && `${tenant.cores}% cores`,
    tenant.claim, tenant.isPod && `priority ${tenant.priority}`, tenant.isPod && tenant.state,
    tenant.doubted && "cards unknown");
  if (plan && plan.victims.has(tenant.pod)) return `${text}, victim of ${plan.name}`;
  return plan && plan.awaited.has(tenant.pod) ? `${text}, awaited by ${plan.name}` : text;
}
