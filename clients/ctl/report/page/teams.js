// The tree of teams, with what each is guaranteed, uses and borrows.
"use strict";

const TEAM_ROWS = 30;
const DEEPEST_INDENT = 8;
/** @type {TeamShare} */
const NO_SHARE = { vendor: "", min: 0, max: null, running: 0, leaving: 0, held: 0, borrowed: 0 };

/**
 * As it will be once its leaving pods are gone and its held ones run.
 * @param {TeamShare} share
 * @returns {[string, number][]}
 */
function guaranteeParts({ min, running, leaving, held, borrowed }) {
  const within = running - leaving + held - borrowed;
  return [["full", within], ["idle", min - within], ["borrowed", borrowed]];
}

/** @param {Team} team @param {number} depth */
function teamName({ name, parent, problem }, depth) {
  const element = make("div", "", named(name), parent && make("span", "unseen", ", part of ", named(parent)),
    problem && " ", problem && make("span", "badge bad", "broken"));
  element.style.paddingLeft = `${Math.min(depth, DEEPEST_INDENT)}rem`;
  return element;
}

/** @param {Team[]} teams @param {number} limit @returns {HTMLElement} */
function teamTable(teams, limit = TEAM_ROWS) {
  const some = (/** @type {number} */ share) => (share ? inCards(share) : "–");
  const reclaims = (/** @type {Reclaims} */ { pods, share }) =>
    (pods ? `${inCards(share)} (${counted(pods, "pod")})` : "–");
  const widest = teams.flatMap((team) => team.shares)
    .reduce((most, share) => Math.max(most, share.min + share.borrowed), 0);
  /** @type {Map<string, number>} */
  const depths = new Map();
  const rows = teams.slice(0, limit).flatMap((team) => {
    const above = depths.get(team.parent);
    const depth = above === undefined ? 0 : above + 1;
    depths.set(team.name, depth);
    return (team.shares.length > 0 ? team.shares : [NO_SHARE]).map((share, index) => [
      index === 0 ? teamName(team, depth) : make("span", "unseen", named(team.name)),
      meter(guaranteeParts(share), widest), named(share.vendor), inCards(share.min),
      share.max === null ? "–" : inCards(share.max), inCards(share.running), some(share.leaving), some(share.held),
      some(share.borrowed), index === 0 && reclaims(team.reclaimedFor), index === 0 && reclaims(team.reclaimedFrom)]);
  });
  const titles = ["Team", "Use of its guarantee", "Vendor", "Min", "Max", "Used", "Leaving", "Held", "Borrowed",
    "Reclaimed", "Gave back"];
  const element = make("div", "scroller", table(titles, rows));
  return teams.length <= limit ? element : withShowAll(element, teams.length, () => teamTable(teams, Infinity));
}

/** @param {Summary} summary */
function drawTeams({ teams = [] }) {
  if (teams.length === 0) return;
  const legend = make("ul", "legend",
    ...[["full", "within its guarantee"], ["idle", "guaranteed, but not used"], ["borrowed", "borrowed"]].map(
      ([kind, words]) => make("li", "", make("span", `swatch ${kind}`), words)));
  const broken = teams.filter((team) => team.problem).map(({ name, problem }) => [named(name), named(problem)]);
  fill(byId("teams"), [teamTable(teams), legend, broken.length > 0 &&
    make("div", "scroller prose", table(["Broken quota", "Its pods evict nobody until this is mended"], broken))]);
  byId("teams-panel").hidden = byId("teams-link").hidden = false;
}
