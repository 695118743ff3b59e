// The parts of a decision in words, as several commands show them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "cardroom/v1/cluster.pb.h"
#include "clients/ctl/table.h"

namespace cardroom::ctl {

class PartNames;

absl::Time ToTime(const google::protobuf::Timestamp& time);

// An enum value's name without its enum's prefix, as "PREEMPT". The number, if this build has no name for it.
std::string EnumWord(const google::protobuf::EnumDescriptor& type, int value);

// The default instance if the pod has none.
const v1::Placement& PlacementOf(const v1::Decision& decision, const v1::PodRef& pod);
int32_t PriorityOf(const v1::PlanBacklogResponse& entry, int index);  // Of one of its pods.

Text OutcomeText(v1::Outcome outcome);

// A UUID as far as its first group, which is enough to find it in nvidia-smi. Any other id whole.
std::string ShortCardId(const std::string& id);

// "4-7", or "6".
std::string SliceRange(const v1::MigInstance& instance);

// "#1 GPU-8d116ece, #2 GPU-90c192cf", "#0 GPU-8d116ece 1g.10gb on slice 6", "2 whole GPUs", "1 x
// amd.com/gpu" or a claim's "gpu-1". If `wide`, with every id whole, and the amounts. Without `names`, every
// plain GPU passes for a whole one.
std::string CardsText(const v1::Placement& placement, const PartNames* names, bool wide = false);

// "2 victims, 0.44 cards, 1.5 GPU-hours at risk, highest priority 10".
std::string CostText(const v1::Cost& cost);

// "evicting a/b, a/c on n1".
std::string Brief(const v1::Decision& decision);

// What the reason of a decision with a plan adds to the decision's other fields, such as a constraint that
// was not checked.
std::vector<std::string> Remarks(const v1::Decision& decision);

// "priority 10, 0.147 cards, running for 30m, 0.074 GPU-hours at risk".
Text VictimFacts(const v1::Victim& victim, absl::Time now, bool with_node);

struct Detail {
  std::string_view label;
  Text text;
};

// What the victims cost, whether that is proven, and any caveats.
std::vector<Detail> CostAndNotes(const v1::Decision& decision, absl::Time now);

inline constexpr size_t kListLimit = 12;  // Entries of one list, without --all.

struct DetailOptions {
  absl::Time now;
  size_t limit = SIZE_MAX;  // Of each list.
  bool placements = true;
  const PartNames* names = nullptr;
};

// Labelled notes: where the pods go, who leaves, what that costs, whether that is proven, and why.
void AddDetails(Table& table, const v1::Decision& decision, const DetailOptions& options);

// The same for a plan that lost: where, who and the cost alone.
void AddAlternative(Table& table, const v1::Decision& decision, const DetailOptions& options);

// One more such note.
void AddDetail(Table& table, std::string_view label, const Text& text);

// Under a heading: pods with their node and a reason. `count` includes the pods that the server has left out.
void PrintPods(Terminal& terminal, const std::string& title, const auto& pods, int64_t count, size_t limit) {
  if (pods.empty()) return;
  terminal.Heading(title);
  Table table({{}, {}, {}}, 2);
  const int shown = static_cast<int>(std::min<size_t>(pods.size(), limit));
  for (int i = 0; i < shown; ++i) table.Row({pods[i].pod().name(), pods[i].node(), pods[i].reason()});
  if (const int64_t more = count - shown; more > 0) {
    table.Note(absl::StrCat("and ", more, " more", limit == SIZE_MAX ? "" : "; --all lists them"), Spaces(2));
  }
  table.Print(terminal);
}

}  // namespace cardroom::ctl
