// The headline figures, and the tables that `cardroomctl usage` prints.
"use strict";

const USAGE_ROWS = 12;

/** @param {Room} room */
function strandedShare(room) {
  return sum(room.stranded, (part) => part.share);
}

/** @param {Cluster} cluster */
function drawScope({ summary, nodes }) {
  const { time, namespace, selector, gpuNodes } = summary;
  const count = nodes.length < gpuNodes ? `${grouped(nodes.length)} of ` : "";
  document.title = `Cardroom report, ${time}`;
  fill(byId("scope"), [`${time} · ${count}${counted(gpuNodes, "GPU node")}`,
    selector && " · with the labels ", selector && named(selector),
    namespace && " · for the namespace ", namespace && named(namespace),
    namespace && ", while the cards and what is left are everyone's"]);
  fill(byId("warning-list"), summary.warnings.map((warning) => make("li", "", named(warning))));
  byId("warnings").hidden = summary.warnings.length === 0;
}

/** @param {Cluster} cluster */
function drawFigures({ summary, plans }) {
  const { room, total } = summary;
  // Instances and replicas count with their part of a card. Nobody knows whether their cards are idle.
  const cards = sum(room, (model) => model.cards * model.each);
  const whole = room.filter((model) => model.each === 1);
  const unusable = sum(room, (model) => model.unusable * model.each);
  const ofCards = (/** @type {number} */ share) => `${cards > 0 ? Math.round(share / cards / 10) : 0}%`;
  const stranded = sum(room, strandedShare);
  const victims = new Set(plans.flatMap((plan) => [...plan.victims.keys()]));
  const planless = podCount(plans.filter((plan) => plan.places.length === 0));
  const evicting = podCount(plans.filter((plan) => plan.victims.size > 0));
  const figures = [
    ["Cards", TENTHS.format(cards), `${TENTHS.format(unusable)} unusable`],
    [summary.namespace ? "In use by this namespace" : "In use", ofCards(total.running.share),
      `${TENTHS.format(total.running.share / 1000)} cards, ${counted(total.running.pods, "pod")}`],
    ["Idle cards", grouped(sum(whole, (model) => model.idle)),
      counted(sum(whole, (model) => model.freeNodes), "free node")],
    ["Stranded cards", TENTHS.format(stranded / 1000), `${ofCards(stranded)} of all`],
    ["Pending pods", grouped(podCount(plans)), `${grouped(planless)} without a plan`],
    ["Would be evicted", grouped(victims.size), `for ${counted(evicting, "pending pod")}`],
  ];
  fill(byId("figures"), figures.map(([label, value, remark]) =>
    make("div", "", make("dt", "", label), make("dd", "value", value), make("dd", "", remark))));
}

/**
 * A table whose rows are named by their first cells.
 * @param {string[]} titles @param {Content[][]} rows
 */
function table(titles, rows) {
  const cell = (/** @type {"col" | "row"} */ scope, /** @type {Content} */ content) =>
    Object.assign(make("th", "", content), { scope });
  const body = fill(make("tbody", ""), rows.map(([first, ...others]) =>
    make("tr", "", cell("row", first), ...others.map((content) => make("td", "", content)))));
  return make("table", "", make("thead", "", make("tr", "", ...titles.map((title) => cell("col", title)))), body);
}

/** @param {[string, number][]} parts Classes and sizes. @param {number} whole */
function meter(parts, whole) {
  return make("div", "meter", ...parts.filter(([, size]) => size > 0).map(([kind, size]) => {
    const part = make("span", kind);
    part.style.width = percent(size, whole);
    return part;
  }));
}

/** @param {string} title @param {UsageRow[]} rows @param {number} limit @returns {HTMLElement} */
function usageTable(title, rows, limit = USAGE_ROWS) {
  const waiting = (/** @type {Amount} */ { pods, share }) =>
    (pods ? `${inCards(share)} (${counted(pods, "pod")})` : "–");
  const whole = sum(rows, (row) => row.running.share);
  const cells = rows.slice(0, limit).map(({ name, priority, running, held, pending }) => [
    named(title === "Priority" ? String(priority) : name || "unnamed"),
    meter([["full", running.share]], whole), inCards(running.share), grouped(running.pods),
    // A plain device plugin does not tell.
    running.mib > 0 || running.pods === 0 ? gib(running.mib) : "?",
    `${grouped(running.cores)}%`, waiting(held), title === "Model" ? "" : waiting(pending)]);
  const titles = [title, "Share of use", "Cards", "Pods", "Memory", "Cores", "Held", "Pending"];
  const element = make("div", "scroller", table(titles, cells));
  return rows.length <= limit ? element : withShowAll(element, rows.length, () => usageTable(title, rows, Infinity));
}

/** @param {HTMLElement} element @param {number} count @param {() => HTMLElement} drawAll */
function withShowAll(element, count, drawAll) {
  element.append(button("control", () => {
    const all = Object.assign(drawAll(), { tabIndex: -1 });
    element.replaceWith(all);
    all.focus({ preventScroll: true });
  }, `Show all ${grouped(count)}`));
  return element;
}

/** @param {Summary} summary */
function drawUsage({ namespaces, priorities, models }) {
  fill(byId("usage"), namespaces.length === 0 ? [make("p", "empty", "No pod uses or wants a GPU.")] : [
    usageTable("Namespace", namespaces), usageTable("Priority", priorities),
    models.length > 0 && usageTable("Model", models)]);
}

/** @param {string} request @param {Fit} fit @param {NodeLink} link */
function fitLine(request, fit, link) {
  return make("li", "", make("strong", "", request), " on ", link(fit.node),
    make("small", "", `with ${fit.cpuMillis / 1000} CPUs and ${gib(fit.nodeMib)} of memory`,
      fit.taints.length > 0 && `, for a pod that tolerates ${fit.taints.join(", ")}`));
}

/** @param {Room} room */
function roomMeter(room) {
  const each = 1000 * room.each;
  /** @type {[string, number][]} */
  const left = [["partly-free", room.partlyFree], ["idle", each * room.idle], ["stranded", strandedShare(room)],
    ["unusable", each * room.unusable]];
  return meter([["full", each * room.cards - sum(left, ([, share]) => share)], ...left], each * room.cards);
}

/**
 * "8", or "1.00 (7 devices)" for instances and replicas.
 * @param {Room} room @param {number} count
 */
function cardCount({ each }, count) {
  return each === 1 || count === 0 ? grouped(count) : `${inCards(1000 * each * count)} (${counted(count, "device")})`;
}

/** @param {Room} room @param {Fit} part */
function partText({ each }, { cards, mib, cores }) {
  if (each < 1) return counted(cards, "device");
  return mib === 0 ? "a slot of a shared card" : `${mib} MiB and ${cores}% of the cores of a shared card`;
}

/** @param {Summary} summary @param {NodeLink} link */
function drawRoom({ room, gpuNodes }, link) {
  if (room.length === 0) {
    fill(byId("room"), [make("p", "empty", gpuNodes > 0 ? "No GPU node has those labels." : "No node has GPUs.")]);
    return;
  }
  const nameOf = (/** @type {Room} */ { model }) => named(model || "unnamed");
  const amounts = table(
    ["Model", "Taken and left", "Cards", "Partly free", "Idle", "Stranded", "Unusable", "Free nodes"],
    room.map((model) => [nameOf(model), roomMeter(model), cardCount(model, model.cards), inCards(model.partlyFree),
      cardCount(model, model.idle), inCards(strandedShare(model)), cardCount(model, model.unusable),
      `${grouped(model.freeNodes)} of ${grouped(model.nodes)}`]));
  const legend = make("ul", "legend", ...["full", "partly-free", "idle", "stranded", "unusable"].map((kind) =>
    make("li", "", make("span", `swatch ${kind}`), kind === "full" ? "used or held" : kind.replace("-", " "))));
  const titles = ["Model", "The largest requests that would fit now", "Why room is stranded"];
  const reasons = table(titles, room.map((model) => {
    const { wholeCards: whole, partOfCard: part } = model;
    return [nameOf(model),
      make("ul", "", whole && fitLine(counted(whole.cards, "whole card"), whole, link),
        part && fitLine(partText(model, part), part, link),
        !whole && !part && make("li", "", "nothing")),
      make("ul", "", ...model.stranded.map(({ share, reason }) =>
        make("li", "", make("strong", "", inCards(share)), ` because ${reason}`)),
      model.stranded.length === 0 && make("li", "", "–"))];
  }));
  fill(byId("room"), [make("div", "scroller", amounts), legend, make("div", "scroller prose", reasons)]);
}

/** @param {Summary} summary @param {NodeLink} link */
function drawKeptRooms({ kept = [] }, link) {
  if (kept.length === 0) return;
  const rows = kept.map(({ job, priority, nodes, idle, since, until }) => [named(job),
    make("ul", "", ...nodes.map((node) => make("li", "", link(node)))), String(priority), inCards(idle), since, until]);
  const titles = ["Kept for", "Nodes", "Priority", "Idle cards", "Since", "At most until"];
  fill(byId("kept"), [make("div", "scroller", table(titles, rows))]);
  byId("kept-panel").hidden = false;
}
