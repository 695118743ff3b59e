// How much room each policy strands on MIG cards while pods come and go.
//
// The cards are A100s of 80 GB with the profiles that HAMi allows by default. Pods arrive at random, each for
// one instance, and one that finds no place is turned away.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/simulate/runs.h"

namespace cardroom::simulate {

inline constexpr int kMigNodes = 16;
inline constexpr int kMigCardsPerNode = 8;

struct MigOptions {
  // Of "tight", which is Cardroom's; "hami", which is HAMi's rule with its default policies; and
  // "hami-binpack", the same rule on the fullest card.
  std::vector<std::string> policies;
  std::vector<uint64_t> seeds;
  int hours = 24;
  int load_percent = 100;
};

// All in percent, from the third hour on or, in a short run, for its second half.
struct MigResult {
  std::string policy;
  // Of all slices: those that are free on a card which has no place for the pod that arrives.
  Sample stranded;
  Sample allocated;          // Of all slices.
  Sample turned_away;        // Of the slices that pods ask for.
  Sample whole_turned_away;  // Of the pods that ask for a whole card.
};

// In the order of `options.policies`. kInternal if a policy overlaps instances, or refuses a pod that fits.
absl::StatusOr<std::vector<MigResult>> SimulateMig(const MigOptions& options,
                                                   const OnProgress& on_progress = {});

}  // namespace cardroom::simulate
