// Gangs and victim groups as victims: how many of their members may go before all must.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/id_pool.h"
#include "core/cluster/ledger.h"
#include "core/cluster/store.h"
#include "core/view/view.h"

namespace cardroom {

// A spec's roles beyond this many are ignored for victims, and the gang is taken as indivisible.
inline constexpr int kMaxRoles = 63;

// Whether the pod counts toward the role's minimum.
bool HasRole(const Pod& pod, const RoleMinimum& role);

class VictimGroups {
 public:
  // Notes that the group's members or its spec may have changed.
  void Touch(const std::string& key) { dirty_.insert(key); }
  bool dirty() const { return !dirty_.empty(); }

  // Brings the touched groups up to date, and adds the nodes whose residents' groups have changed.
  void Refresh(const Store& store, const Ledger& ledger,
               const absl::flat_hash_map<std::string, NodeId>& node_ids,
               absl::flat_hash_set<std::string>& stale_nodes);

  // Empty for a pod that can go without harm to any other.
  absl::InlinedVector<GroupRef, 1> GroupRefsOf(const Pod& pod) const;
  std::optional<GroupId> Find(const std::string& key) const;
  const Chunked<GroupState>& states() const { return states_; }

 private:
  // An entry lasts while it has members or is linked from one that has.
  struct Entry {
    GroupId id = 0;
    std::optional<GangSpec> spec;
    bool tied = false;
    std::vector<std::string> links;
    std::set<std::string> linked_from;
  };

  Entry& EntryFor(const std::string& key);
  void Relink(const std::string& key, Entry& entry, std::vector<std::string> links);
  std::vector<GroupId> LinkedTo(const std::string& key, const Entry& entry) const;
  static uint64_t QuorumsOf(const Pod& pod, const Membership& membership, const Entry& entry);
  GroupState Summarize(const std::string& key, const Entry& entry, const Store& store, const Ledger& ledger,
                       const absl::flat_hash_map<std::string, NodeId>& node_ids) const;

  Store::ByName<Entry> entries_;
  std::set<std::string> dirty_;
  IdPool ids_;
  Chunked<GroupState> states_;
  int64_t version_ = 0;
};

}  // namespace cardroom
