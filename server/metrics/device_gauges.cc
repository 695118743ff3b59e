#include "server/metrics/device_gauges.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/usage/device_units.h"

namespace cardroom::server {
namespace {

struct UnitGauge {
  const char* name;
  const char* help;
  double (*value)(const UnitState& unit);
  bool of_cards = true;
};

// A fixed MIG instance counts as one card of its model.
double PartOf(const UnitState& card, int64_t share) {
  return static_cast<double>(share) / static_cast<double>(card.capacity.share);
}

double OneIf(bool condition) { return condition ? 1 : 0; }

double ShareWithoutPods(const UnitState& unit) {
  int64_t share = 0;
  for (const UnitTenant& tenant : unit.tenants)
    share += tenant.resident == nullptr && tenant.held == nullptr ? tenant.amount.share : 0;
  return PartOf(unit, share);
}

constexpr auto kUnitGauges = std::to_array<UnitGauge>({
    {"cardroom_dra_cards", "The cards that a DRA driver publishes.", [](const UnitState&) { return 1.0; }},
    {"cardroom_dra_cards_idle", "Those that nobody uses or holds, and that are handed out.",
     [](const UnitState& card) { return OneIf(card.idle()); }},
    {"cardroom_dra_cards_unusable", "Those that are not handed out.",
     [](const UnitState& card) { return OneIf(!card.usable); }},
    {"cardroom_dra_cards_used", "What claims have of them, in cards.",
     [](const UnitState& card) { return PartOf(card, card.used.share); }},
    {"cardroom_dra_cards_without_pod", "The part of that which no pod on the node has.", ShareWithoutPods},
    {"cardroom_dra_cards_held", "What is held of them for pending pods, in cards.",
     [](const UnitState& card) { return PartOf(card, card.held.share); }},
    {"cardroom_dra_memory_bytes", "Their memory.",
     [](const UnitState& card) { return static_cast<double>(card.capacity.memory); }},
    {"cardroom_dra_memory_used_bytes", "What claims have of it.",
     [](const UnitState& card) { return static_cast<double>(card.used.memory); }},
    {"cardroom_dra_other_devices", "A DRA driver's devices that are no cards.",
     [](const UnitState&) { return 1.0; }, false},
    {"cardroom_dra_other_devices_used", "Those of which some claim has a part.",
     [](const UnitState& unit) { return OneIf(unit.in_use); }, false},
});

// `units` are alike in driver and model.
void AddSeries(const std::string& node, const std::vector<const UnitState*>& units,
               std::vector<prometheus::MetricFamily>& families) {
  const UnitState& first = *units.front();
  std::vector<prometheus::ClientMetric::Label> labels = {{"node", node},
                                                         {"driver", std::string(first.driver)}};
  if (first.is_card()) labels.push_back({"model", std::string(first.model)});
  for (size_t i = 0; i < kUnitGauges.size(); ++i) {
    if (kUnitGauges[i].of_cards != first.is_card()) continue;
    double sum = 0;
    for (const UnitState* unit : units) sum += kUnitGauges[i].value(*unit);
    families[i].metric.push_back({.label = labels, .gauge = {sum}});
  }
}

}  // namespace

int64_t DeviceGauges(const View& view, MetricSink sink) {
  std::vector<prometheus::MetricFamily> families;
  for (const UnitGauge& gauge : kUnitGauges)
    families.push_back({gauge.name, gauge.help, prometheus::MetricType::Gauge});
  int64_t over_committed = 0;
  for (const NodeId id : view.index->order) {
    const std::vector<UnitState> units = UnitsOf(*view.nodes[id]);
    std::map<std::pair<std::string_view, std::string_view>, std::vector<const UnitState*>> alike;
    for (const UnitState& unit : units) {
      alike[{unit.driver, unit.is_card() ? unit.model : ""}].push_back(&unit);
      over_committed += int{unit.is_card() && unit.over_committed};
    }
    for (const auto& [kind, same] : alike) AddSeries(view.nodes[id]->node->name, same, families);
  }
  for (prometheus::MetricFamily& family : families) {
    if (!family.metric.empty()) sink(std::move(family));
  }
  return over_committed;
}

}  // namespace cardroom::server
