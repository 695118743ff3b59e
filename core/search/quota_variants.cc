#include "core/search/quota_variants.h"

#include <algorithm>
#include <map>

#include "core/search/gang_greedy.h"
#include "core/search/take_quota.h"

namespace cardroom {
namespace {

// Choices that lead to no variant are given up after so many.
constexpr int kMostChoices = 200'000;

// The nodes on which one kind of member needs the same.
struct Choice {
  const MemberClass* member_class = nullptr;
  QuotaAmounts need;
  std::shared_ptr<const std::vector<std::string>> nodes;  // Null if the member has no other.
};

std::vector<Choice> ChoicesOf(const SearchContext& search) {
  std::vector<Choice> choices;
  for (const MemberClass& member_class : search.classes()) {
    std::map<QuotaAmounts, std::vector<NodeId>> by_need;
    for (const NodeId id : search.nodes()) {
      if (member_class.Admit(id, search.node(id)) == Cause::kFits)
        by_need[QuotaNeedOn(search.request(), member_class, search.node(id))].push_back(id);
    }
    for (const auto& [need, ids] : by_need) {
      choices.push_back({&member_class, need});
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
  Splitter(const SearchContext& search, absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit)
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
    const MemberClass& member_class = *choices_[at].member_class;
    for (; tally_.Helps(member_class); ++counts_[at]) tally_.Add(member_class, 1);
    for (; counts_[at] > 0; --counts_[at]) {
      if (!Split(at + 1)) return false;
      tally_.Add(member_class, -1);
    }
    return Split(at + 1);
  }

 private:
  bool CanFinishFrom(size_t at) const {
    Tally all = tally_;
    for (; at < choices_.size(); ++at)
      all.Add(*choices_[at].member_class,
              choices_[at].member_class->most - all.placed(*choices_[at].member_class));
    return all.done();
  }

  bool Visit() {
    if (std::ranges::any_of(search_.classes(),
                            [&](const MemberClass& member_class) { return tally_.CanSpare(member_class); }))
      return true;
    const Request& whole = search_.request();
    std::map<int, const Choice*> chosen;  // By position among the members.
    std::vector<size_t> used(search_.classes().size());
    for (size_t at = 0; at < choices_.size(); ++at) {
      const MemberClass& member_class = *choices_[at].member_class;
      for (int i = 0; i < counts_[at]; ++i)
        chosen[member_class.members[used[member_class.id]++]] = &choices_[at];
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

  const SearchContext& search_;
  const absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit_;
  const std::vector<Choice> choices_;
  std::vector<int> counts_;  // Beside `choices_`.
  Tally tally_;
  int tried_ = 0;
};

}  // namespace

bool ForEachQuotaVariant(const SearchContext& search,
                         absl::FunctionRef<bool(Request, const QuotaAmounts&)> visit) {
  return Splitter(search, visit).Split(0);
}

}  // namespace cardroom
