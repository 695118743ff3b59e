#include "test/core/support/random_rules.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace cardroom::testing {
namespace {

Selector LabelIs(const std::string& key, std::string value) {
  return {{{.key = key, .values = {std::move(value)}}}};
}

void LabelNodes(Dice& dice, World& world) {
  for (Node& node : world.nodes) {
    std::vector<Labels::Pair> pairs = {{kHost, node.name}};
    const std::string zone = dice.OneOf({"a", "a", "b", "b", "c"});
    const std::string rack = zone + dice.OneOf({"1", "1", "2"});
    if (!dice.Percent(6)) pairs.emplace_back("zone", zone);
    if (!dice.Percent(6)) pairs.emplace_back("rack", rack);
    if (!dice.Percent(20)) pairs.emplace_back("pool", "main");
    node.labels = Labels(std::move(pairs));
  }
}

PodTerm RandomTerm(Dice& dice, const std::string& app) {
  PodTerm term = Term(app, dice.OneOf<const char*>({kHost, kHost, "zone", "zone", "rack"}));
  if (dice.Percent(20))
    term.pods.selector.requirements[0].values.emplace_back(dice.OneOf({"x", "y", "pending"}));
  if (dice.Percent(15)) term.pods.namespaces.clear();
  if (dice.Percent(15)) term.namespace_selector = LabelIs("team", dice.OneOf({"own", "other"}));
  return term;
}

// What like members have in common.
struct PendingRules {
  std::vector<PodTerm> terms;
  std::vector<PodTerm> affinity;
  std::vector<SpreadConstraint> spread;
  Selector node_selector;
  std::vector<ClaimUse> claims;
  bool own_volume = false;
  bool unbound_claim = false;
};

PendingRules RandomPendingRules(Dice& dice, int chance) {
  const auto app = [&] { return dice.OneOf({"x", "y", "z", "z", "pending", "pending"}); };
  PendingRules rules;
  for (int i = 0; i < 2 && dice.Percent(chance); ++i) rules.terms.push_back(RandomTerm(dice, app()));
  const std::string near = app();
  for (int i = 0; i < 2 && dice.Percent(chance); ++i) rules.affinity.push_back(RandomTerm(dice, near));
  for (int i = 0; i < 2 && dice.Percent(chance); ++i) {
    const PodTerm term = RandomTerm(dice, app());
    rules.spread.push_back({.pods = {{"ns"}, term.pods.selector},
                            .topology_key = term.topology_key,
                            .max_skew = dice.OneOf({1, 1, 2}),
                            .min_domains = dice.OneOf({1, 1, 1, 3}),
                            .required = dice.Percent(85),
                            .honours_node_affinity = dice.Percent(70)});
  }
  if (dice.Percent(25)) rules.terms.emplace_back(RandomTerm(dice, app())).weight = dice.OneOf({-50, 10, 100});
  if (dice.Percent(10)) rules.node_selector = LabelIs("pool", "main");
  if (dice.Percent(chance)) rules.claims = {{absl::StrCat("c", dice.Between(0, 3))}};
  rules.own_volume = dice.Percent(chance);
  rules.unbound_claim = dice.Percent(chance / 3);
  return rules;
}

ClaimUse AddBoundClaim(const std::string& ns, const std::string& name, NodeTerms nodes, bool exclusive,
                       World& world) {
  const std::string volume = absl::StrCat("pv-", ns, "-", name);
  world.rule_objects.emplace_back(
      VolumeClaim{.name = ns + "/" + name,
                  .traits = {.access_modes = exclusive ? VolumeTraits::kReadWriteOncePod : uint8_t{1}},
                  .volume = volume,
                  .bound = true});
  world.rule_objects.emplace_back(
      Volume{.name = volume, .nodes = std::move(nodes), .attachment = {"csi", volume}});
  return {name};
}

void AddStorage(Dice& dice, World& world) {
  for (int i = 0; i < 4; ++i) {
    const NodeTerms zone = {LabelIs("zone", dice.OneOf({"a", "b"}))};
    AddBoundClaim("ns", absl::StrCat("c", i), dice.Percent(40) ? zone : NodeTerms(), /*exclusive=*/i == 0,
                  world);
  }
  world.rule_objects.emplace_back(StorageClass{.name = "local", .waits = true});
  for (const Node& node : world.nodes) {
    if (dice.Percent(50))
      world.rule_objects.emplace_back(AttachLimits{node.name, {{"csi", dice.Between(1, 3)}}});
    // Without any, a member would be refused at once, and its gang not be planned in its name.
    for (int i = std::max(dice.OneOf({0, 1, 1, 2}), int{&node == &world.nodes.front()}); i > 0; --i) {
      world.rule_objects.emplace_back(Volume{.name = absl::StrCat("local-", node.name, "-", i),
                                             .traits = {.storage_class = "local"},
                                             .nodes = {LabelIs(kHost, node.name)},
                                             .available = true});
    }
  }
}

void Give(const PendingRules& rules, Pod& pod, World& world) {
  auto pending = std::make_shared<PendingSpec>(*pod.pending);
  pending->affinity = rules.affinity;
  pending->spread = rules.spread;
  pending->node_selector = rules.node_selector;
  pod.pending = std::move(pending);
  pod.terms.insert(pod.terms.end(), rules.terms.begin(), rules.terms.end());
  pod.claims = rules.claims;
  if (rules.own_volume) pod.claims.push_back(AddBoundClaim(pod.ns, "own-" + pod.name, {}, false, world));
  if (!rules.unbound_claim) return;
  pod.claims.push_back({"unbound-" + pod.name});
  world.rule_objects.emplace_back(
      VolumeClaim{.name = pod.KeyOf(pod.claims.back()), .traits = {.storage_class = "local"}});
}

}  // namespace

void AddRandomRules(Dice& dice, World& world, std::initializer_list<int> chances) {
  LabelNodes(dice, world);
  world.rule_objects = {Namespace{"ns", {{"team", "own"}}}, Namespace{"other", {{"team", "other"}}}};
  AddStorage(dice, world);
  const int chance = dice.OneOf(chances);
  PendingRules rules = RandomPendingRules(dice, chance);
  for (Pod& pod : world.pods) {
    if (pod.node.empty()) {
      if (dice.Percent(20)) rules = RandomPendingRules(dice, chance);
      pod.labels = {{"app", dice.Percent(85) ? "pending" : "z"}};
      Give(rules, pod, world);
      continue;
    }
    if (dice.Percent(8)) pod.labels = {{"app", "pending"}};
    if (dice.Percent(chance / 5)) pod.terms = {RandomTerm(dice, "pending")};
    if (pod.ns == "ns" && dice.Percent(15)) pod.claims = {{absl::StrCat("c", dice.Between(0, 3))}};
    if (dice.Percent(25)) pod.claims.push_back(AddBoundClaim(pod.ns, "own-" + pod.name, {}, false, world));
  }
}

void AddRandomDomains(Dice& dice, World& world) {
  const bool with_linked = dice.Percent(30);
  for (GangSpec& gang : world.gangs) {
    if (gang.key != "p" && (gang.key != "q" || with_linked)) continue;
    const std::string level = dice.OneOf({"zone", "zone", "rack"});
    gang.gather_rules = {{.with_linked = with_linked}};
    (dice.Percent(75) ? gang.gather_rules[0].required : gang.gather_rules[0].preferred) = level;
    if (dice.Percent(20))
      gang.gather_rules.push_back(
          {.required = dice.OneOf<const char*>({"rack", kHost}), .roles = {"worker"}});
    if (dice.Percent(20)) gang.gather_rules.push_back({.required = "rack", .roles = {"head"}});
  }
}

}  // namespace cardroom::testing
