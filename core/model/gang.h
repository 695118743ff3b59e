// Gangs, whatever their spelling, and the jobs that die with one pod without declaring a gang.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/model/labels.h"
#include "core/model/topology.h"

namespace cardroom {

// A minimum for some of a gang's members: those that `selector` matches if it is set, else those whose
// Membership::role is `name`.
struct RoleMinimum {
  std::string name;
  std::optional<Selector> selector;
  int32_t minimum = 0;
  bool indivisible = false;  // Losing any of them breaks the gang, however many there are.
  // If set, it counts only whole subgroups: `subgroup_size` members that agree on these labels.
  std::vector<std::string> subgroup_by;
  int32_t subgroup_size = 1;

  bool operator==(const RoleMinimum&) const = default;
};

// What a group object, or a pod's own labels, say about a gang.
struct GangSpec {
  // Unique across spellings and namespaces, such as "scheduling.x-k8s.io/ml/trainer".
  std::string key;
  // If false the members are scheduled and evicted one by one; the priority and queue still apply.
  bool is_gang = true;
  int32_t minimum = 1;
  std::vector<RoleMinimum> roles;
  // Keys of the gangs that start only together with this one, and go with it when it is broken.
  std::vector<std::string> linked;
  // Those of `linked` that are in another namespace. Each counts only if it links this one too.
  std::vector<std::string> foreign;
  // The key of a spec whose `minimum` counts gangs: that many of its children start together.
  std::string parent;
  std::vector<GatherRule> gather_rules;
  bool indivisible = false;    // Members above the minimum may not go singly.
  std::string do_not_preempt;  // The field that marks every member as not preemptible, if any.
  int32_t marked_from = std::numeric_limits<int32_t>::min();  // That mark spares no lower priority.
  std::string no_eviction;  // If set, nobody is evicted for its members, for this reason.
  // Members rank by this class if it is known (see `default_class`), else by `priority`, else by their own.
  std::string priority_class;
  bool default_class = false;  // With no class named, members rank by the global default class, if any.
  std::optional<int32_t> priority;
  std::string queue;  // Empty means "default".
  // If set the object is malformed: the gang is not planned for, and as a victim it is indivisible.
  std::string problem;

  bool operator==(const GangSpec&) const = default;
};

// A pod's place in a gang or in a victim group.
struct Membership {
  std::string key;       // The group's identity. Members of one group have equal keys.
  std::string name;      // For people: "namespace/name".
  std::string spec_key;  // The GangSpec that applies; empty means `key`.
  // What to call the missing object while there is no spec, such as "PodGroup ml/trainer".
  std::string spec_name;
  // The spec, where the pod itself carries it. A group object wins, then the oldest member's.
  std::optional<GangSpec> declared;
  std::string role;
  // The pod's own scheduler reads this kind of group. Otherwise the group gives it no priority, queue or
  // mark.
  bool honoured = true;
  // Volcano's rank within a job: a member may replace a lower one of its own gang.
  std::optional<int32_t> task_priority;
  // A victim group is a job that declares no gang, and has no spec. Taking an essential member costs the
  // whole group; the others may go singly.
  bool victim_group = false;
  bool essential = false;
  // In a victim group, the members that give a number here are peers, and the group needs that many of them.
  int32_t least_peers = 0;
  int32_t size = 0;  // Where the pod tells: so many of its job's pods, at least, give a number here.

  bool operator==(const Membership&) const = default;
};

}  // namespace cardroom
