// Disruption budgets, and our own evictions that their status does not show yet.
//
// A victim is debited from the moment that it is claimed. The debit ends when the claim is lifted; when the
// status names the pod as disrupted, or falls after its eviction began; when the status changes in any way
// after the pod has gone; or two minutes after it has gone, as the disruption controller's own record does.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/id_pool.h"
#include "core/cluster/store.h"
#include "core/view/view.h"

namespace cardroom {

class DisruptionBudgets {
 public:
  // Both return whether the pods that are charged to it may have changed.
  bool Apply(Budget budget);
  bool Remove(std::string_view ns, std::string_view name);

  struct Cover {
    absl::InlinedVector<BudgetId, 2> charged;  // Those that its eviction is charged to, by name.
    int selecting = 0;                         // How many the Eviction API would find.
  };
  // As the Eviction API has it: a pending pod is under no budget, and an unready one may go for free.
  Cover Covering(const Pod& pod) const;

  enum class Progress : uint8_t { kClaimed, kEvicted, kGone };
  void Debit(const Pod& victim);
  void Advance(const Pod& victim, Progress progress);
  void Refund(const Pod& victim);

  // Ends the debits that have lapsed, and returns when the next one will.
  absl::Time Expire(absl::Time now);
  // Whether Expire has a pod that has gone to start the clock for.
  bool has_new_departures() const { return new_departures_; }

  const Chunked<BudgetState>& states() const { return states_; }
  int64_t version() const { return version_; }

 private:
  struct OwnEviction {
    std::string uid;
    std::string name;
    Progress progress = Progress::kClaimed;
    std::optional<absl::Time> lapses;
  };
  struct Entry {
    Budget budget;
    BudgetId id = 0;
    std::vector<OwnEviction> debits;
  };

  template <typename Visit>
  void ForEachIn(const std::string& ns, Visit visit);
  static void ClearShownDebits(const Budget& newer, Entry& entry);
  void Restate(const Entry& entry);

  Store::ByName<Store::ByName<Entry>> entries_;  // By namespace.
  IdPool ids_;
  Chunked<BudgetState> states_;
  int64_t version_ = 0;
  bool new_departures_ = false;
};

}  // namespace cardroom
