// Racks, blocks and zones, and the wish of a gang to lie within one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/labels.h"

namespace cardroom {

// Which system names the levels, and so which object explains them.
enum class TopologySource : uint8_t { kNodeLabel, kKueue, kKai, kKoordinator, kVolcano };

// Some members of a gang or a job belong into one domain.
struct GatherRule {
  TopologySource source = TopologySource::kNodeLabel;
  std::string topology;  // The name of the object, where the rule gives it.
  // Names of levels; either may be empty. Under Volcano the narrowest tier is always preferred.
  std::string required;
  std::string preferred;
  std::optional<int32_t> required_tier;  // Volcano's, in place of a name.

  // Whom it binds. Of the rules on pods, those with equal `part` bind their pods together.
  std::string part;
  std::vector<std::string> roles;     // If there are any, the members with one of these.
  std::optional<Selector> selector;   // If set, those that it matches.
  std::vector<std::string> split_by;  // Members that differ in one of these labels are gathered apart.
  bool with_linked = false;           // The members of linked gangs too.

  bool operator==(const GatherRule&) const = default;
};

// Levels of node labels: a Topology of Kueue or KAI, or Koordinator's ClusterNetworkTopology. Two nodes share
// a domain of a level if they agree on it and on all before it.
struct Topology {
  struct Level {
    std::string name;
    std::vector<std::string> keys;  // The first of these labels that a node has counts.

    bool operator==(const Level&) const = default;
  };

  static std::string Key(TopologySource source, const std::string& name) {
    return std::to_string(static_cast<int>(source)) + "/" + name;
  }

  std::string name;           // See Key.
  std::vector<Level> levels;  // The widest first.
  std::string problem;

  bool operator==(const Topology&) const = default;
};

// One domain of Volcano's network.
struct HyperNode {
  std::string name;
  int32_t tier = 0;  // Lower is narrower.
  std::string tier_name;
  std::vector<Selector> nodes;
  std::vector<std::string> node_patterns;  // Regular expressions for their names.
  std::vector<std::string> children;       // Other HyperNodes.
  std::string problem;

  bool operator==(const HyperNode&) const = default;
};

}  // namespace cardroom
