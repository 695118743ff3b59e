#include "core/search/quota_variants.h"

#include <algorithm>
#include <map>

#include "core/search/gang_greedy.h"
#include "core/search/quota_claim.h"

namespace cardroom {
namespace {

// Choices that lead to no variant are given up after so many.
constexpr int kMostChoices = 200'000;

// The nodes on which one kind of member needs the same.
struct Choice {
  const Ask* ask = nullptr;
  QuotaAmounts need;
  std::shared_ptr<const std::vector<std::string>> nodes;  // Null if the member has no other.
};

std::vector<Choice> ChoicesOf(const Search& search) {
  std::vector<Choice> choices;
  for (const Ask& ask : search.asks()) {
    std::map<QuotaAmounts, std::vector<NodeId>> by_need;
    for (const NodeId id : search.view().index->order) {
      if (ask.Admit(id, search.node(id)) == Cause::kFits)
        by_need[QuotaNeedOn(search.request(), ask, search.node(id))].push_back(id);
    }
    for (const auto& [need, ids] : by_need) {
      choices.push_back({&ask, need});
      if (by_need.size() == 1) break;
      std::vector<std::string> names;
      for (const NodeId id : ids) names.push_back(search.node(id).node->name);
      choices.back().nodes = std::make_shared<const std::vector<std::string>>(std::move(names));
    }
  }
  std::ranges::stable_sort(choices, std::less(), &Choice::need);
  return choices;
}

class Splitter {
 public:
  Splitter(const Search& search, absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit)
      : search_(search),
        visit_(visit),
        choices_(ChoicesOf(search)),
        counts_(choices_.size()),
        tally_(search) {}

  // Tries every count for this choice and those after it.
  bool Split(size_t at) {
    if (tally_.done()) return Visit();
    if (++tried_ > kMostChoices) return false;
    if (!CanFinishFrom(at)) return true;
    const Ask& ask = *choices_[at].ask;
    for (; tally_.Helps(ask); ++counts_[at]) tally_.Add(ask, 1);
    for (; counts_[at] > 0; --counts_[at]) {
      if (!Split(at + 1)) return false;
      tally_.Add(ask, -1);
    }
    return Split(at + 1);
  }

 private:
  bool CanFinishFrom(size_t at) const {
    Tally all = tally_;
    for (; at < choices_.size(); ++at)
      all.Add(*choices_[at].ask, choices_[at].ask->most - all.placed(*choices_[at].ask));
    return all.done();
  }

  bool Visit() {
    if (std::ranges::any_of(search_.asks(), [&](const Ask& ask) { return tally_.CanSpare(ask); }))
      return true;
    const Request& whole = search_.request();
    std::map<int, const Choice*> chosen;  // By position among the members.
    std::vector<size_t> used(search_.asks().size());
    for (size_t at = 0; at < choices_.size(); ++at) {
      const Ask& ask = *choices_[at].ask;
      for (int i = 0; i < counts_[at]; ++i) chosen[ask.members[used[ask.id]++]] = &choices_[at];
    }
    Request variant = whole;
    variant.members.clear();
    variant.needs = {static_cast<int32_t>(chosen.size())};
    QuotaAmounts need(whole.quotas.size());
    for (const auto& [position, choice] : chosen) {
      Member& member = variant.members.emplace_back(whole.members[position]);
      member.needs = {0};
      member.quota_need = choice->need;
      if (choice->nodes) member.only_nodes = choice->nodes;
      for (size_t i = 0; i < need.size(); ++i) need[i] += choice->need[i];
    }
    return visit_(std::move(variant), need);
  }

  const Search& search_;
  const absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit_;
  const std::vector<Choice> choices_;
  std::vector<int> counts_;  // Beside `choices_`.
  Tally tally_;
  int tried_ = 0;
};

}  // namespace

bool ForEachQuotaVariant(const Search& search, absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit) {
  return Splitter(search, visit).Split(0);
}

}  // namespace cardroom
