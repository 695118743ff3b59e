#include "core/search/domain_search.h"

#include <algorithm>

#include "core/fit/node_liking.h"
#include "core/search/domain_guess.h"
#include "core/search/gang_floor.h"
#include "core/search/gang_search.h"

namespace cardroom {
namespace {

// All domains share so many of one search's step limits, and four times as many while none has a plan.
constexpr int64_t kLimitsForDomains = 8;

bool ShareAClass(const std::vector<int>& a, const std::vector<int>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

}  // namespace

// Tries the combinations of one domain for each group, at one level.
class DomainSearch::Combiner {
 public:
  // `horizon` is set to look for room, and unset to look for victims.
  Combiner(SearchContext& search, std::optional<Horizon> horizon, std::optional<CandidatePlan> rival)
      : search_(search),
        horizon_(horizon),
        limit_(std::max<int64_t>(search.left(), 1)),
        solver_steps_(search.solver_steps()),
        doubted_(!search.exact()),
        start_(search.used()),
        found_{.best = std::move(rival)} {}

  // Returns the rival unless it finds a better plan.
  SearchResult Run(const std::vector<Group>& groups, size_t level) {
    const int64_t solver_steps = solver_steps_;
    std::vector<std::pair<const Group*, const DomainLevel*>> listed;
    for (const Group& group : groups) {
      const std::vector<DomainLevel>& levels = group.gathering.levels;
      if (level >= levels.size() && !group.gathering.required) continue;
      const DomainLevel& own = levels[std::min(level, levels.size() - 1)];
      const auto like = std::ranges::find_if(
          listed, [&](const auto& other) { return *other.second == own && Alike(*other.first, group); });
      lists_.push_back({group.classes, like != listed.end() ? lists_[like - listed.begin()].domains
                                                            : ListDomains(group, own)});
      listed.emplace_back(&group, &own);
    }
    const auto holds_the_rest = [&](const DomainList& list) {
      return std::ranges::all_of(lists_, [&](const DomainList& other) {
        return std::ranges::includes(list.classes, other.classes);
      });
    };
    outer_lists_ = std::ranges::find_if_not(lists_, holds_the_rest) - lists_.begin();
    guessing_ = outer_lists_ + 1 < lists_.size();
    if (guessing_) Choose({});
    guessing_ = false;
    Choose({});
    search_.Restart(limit_, solver_steps);
    if (doubted_ || open_bound_) search_.GiveUpProof();
    if (open_bound_) found_.bound = *open_bound_;
    return std::move(found_);
  }

  bool improved() const { return improved_; }
  const std::vector<Confinement>& confinements() const { return best_confinements_; }

 private:
  // Whether each domain is as good for one as for the other.
  bool Alike(const Group& a, const Group& b) const {
    if (a.classes.size() != 1 || b.classes.size() != 1 || search_.rules() != nullptr ||
        a.gathering.beside != b.gathering.beside)
      return false;
    const MemberClass& x = search_.classes()[a.classes.front()];
    const MemberClass& y = search_.classes()[b.classes.front()];
    return x.most == y.most && x.pod->requests == y.pod->requests && x.pod->host_ports == y.pod->host_ports &&
           x.pod->pending->gpu == y.pod->pending->gpu && x.barred == y.barred && NeedOf(a) == NeedOf(b) &&
           AlikeInClaims(search_.request().members[x.members.front()].devices,
                         search_.request().members[y.members.front()].devices);
  }

  // How many members of a group of one class every plan places.
  int32_t NeedOf(const Group& group) const {
    search_.ExcuseAllBut(&group.classes);
    const int32_t need = std::ranges::max(search_.needs());
    search_.ExcuseAllBut(nullptr);
    return need;
  }

  std::shared_ptr<const std::vector<Domain>> ListDomains(const Group& group, const DomainLevel& level) {
    std::vector<std::vector<NodeId>> all = DomainsFor(search_.view(), group.gathering, level);
    if (all.empty()) all.emplace_back();  // The gang may be able to do without these members.
    search_.ExcuseAllBut(&group.classes);
    VictimSet nobody(search_);
    GangFloor floor(search_, nobody, nullptr);
    const std::optional<GangKnapsack> knapsack = horizon_ ? std::nullopt : GangKnapsack::Of(search_);
    std::vector<Domain> domains;
    for (std::vector<NodeId>& nodes : all) {
      search_.Restart(std::max(limit_, kStepsForABound), 0);
      search_.Confine({group.classes, nodes});
      std::optional<Cost> bound = horizon_ ? Cost{} : floor.Bound(knapsack);
      if (horizon_ && !floor.HasRoom({kNoVictims}, *horizon_)) bound.reset();
      if (!search_.exact()) bound = search_.scale().BoundOf(0);
      search_.Release();
      if (bound) domains.push_back({std::move(nodes), *bound});
    }
    search_.ExcuseAllBut(nullptr);
    if (domains.empty()) found_.placeable = std::max(found_.placeable, floor.placeable());
    Rank(search_.classes()[group.classes.front()], domains);
    start_ = search_.used();
    return std::make_shared<const std::vector<Domain>>(std::move(domains));
  }

  void Rank(const MemberClass& member_class, std::vector<Domain>& domains) const {
    const NodeLiking liking(search_, member_class, horizon_.value_or(Horizon::kTakeover));
    for (Domain& domain : domains) {
      for (const NodeId id : domain.nodes) {
        const NodeState& node = search_.node(id);
        int64_t cards = node.card_count();
        for (const CountedDevices& devices : node.gpus->counted)
          cards += DivideUp(devices.ShareOf(devices.count), 1000);
        domain.liking += liking.Of(id) / static_cast<float>(domain.nodes.size());
        domain.free += (1 - node.fullness) * static_cast<float>(cards);
      }
    }
    std::ranges::stable_sort(domains, [](const Domain& a, const Domain& b) {
      return std::tie(a.bound, b.liking, a.free) < std::tie(b.bound, a.liking, b.free);
    });
  }

  // A domain that other members have been given is less likely to do, so it comes last.
  std::vector<const Domain*> ChoicesFrom(const DomainList& list) {
    std::vector<const Domain*> choices;
    for (const Domain& domain : *list.domains) choices.push_back(&domain);
    if (search_.confinements().empty()) return choices;
    search_.Spend(std::ssize(choices) * std::ssize(search_.confinements()));
    const auto beyond_reach = [&](const Domain* domain) {
      return std::ranges::any_of(search_.confinements(), [&](const Confinement& chosen) {
        return KeepsOut(search_.view(), chosen, list, *domain);
      });
    };
    // The gang may be able to do without these members, and then any one of them will do.
    if (std::ranges::all_of(choices, beyond_reach)) {
      choices.resize(std::min<size_t>(choices.size(), 1));
      return choices;
    }
    std::erase_if(choices, beyond_reach);
    std::ranges::stable_partition(choices, [&](const Domain* domain) {
      return std::ranges::all_of(search_.confinements(), [&](const Confinement& chosen) {
        return ShareANode(search_.view(), domain->nodes, chosen.nodes) ==
               ShareAClass(chosen.classes, list.classes);
      });
    });
    return choices;
  }

  void Choose(const Cost& bound) {
    if (search_.confinements().size() == lists_.size()) return Search(bound);
    if (guessing_ && search_.confinements().size() == outer_lists_) return Guess(bound);
    const DomainList& list = lists_[search_.confinements().size()];
    for (const Domain* domain : ChoicesFrom(list)) {
      const Cost least = search_.confinements().empty() ? domain->bound : std::max(bound, domain->bound);
      if (found_.best && (horizon_ || found_.best->cost.Provable() <= least)) continue;
      if (OutOfSteps()) {
        LeaveOpen(least);
        continue;
      }
      search_.Confine({list.classes, domain->nodes});
      Choose(least);
      search_.Release();
    }
  }

  void Guess(const Cost& bound) {
    const bool limited = found_.best && found_.best->cost.budget_violations == 0;
    std::vector<Confinement> guess =
        GuessDomains(search_, absl::MakeConstSpan(lists_).subspan(outer_lists_), horizon_,
                     limited ? found_.best->cost.ceiling() : std::numeric_limits<int32_t>::max());
    if (guess.empty()) return;
    for (Confinement& confinement : guess) search_.Confine(std::move(confinement));
    // What this leaves open, the search through all combinations meets again.
    const std::optional<Cost> open = open_bound_;
    Search(bound);
    open_bound_ = open;
    while (search_.confinements().size() > outer_lists_) search_.Release();
  }

  bool OutOfSteps() const {
    const bool abandoned = search_.request().abandoned && search_.request().abandoned();
    return abandoned ||
           (tried_ > 0 && search_.used() - start_ > kLimitsForDomains * limit_ * (found_.best ? 1 : 4));
  }

  void LeaveOpen(const Cost& bound) { open_bound_ = open_bound_ ? std::min(*open_bound_, bound) : bound; }

  void Search(const Cost& bound) {
    const int64_t before = search_.used();
    // Without a domain to choose, this is the only search.
    search_.Restart(limit_, lists_.empty() ? solver_steps_ : solver_steps_ / 2);
    SearchResult result =
        horizon_ ? FindRoomForGang(search_, *horizon_) : FindVictimsForGang(search_, found_.best);
    // What goes beyond one limit is the solver's, which has steps of its own.
    const int64_t solved = std::clamp<int64_t>(search_.used() - before - limit_, 0, solver_steps_);
    solver_steps_ -= solved;
    start_ += solved;
    if (++tried_ > 1 && lists_.size() > 1) search_.Spend(kStepsForACombination);
    found_.placeable = std::max(found_.placeable, result.placeable);
    if (!search_.exact() && (result.best || !result.proven))
      LeaveOpen(horizon_ ? bound : std::max(bound, result.bound));
    if (!result.best || (found_.best && !(result.best->cost < found_.best->cost))) return;
    found_.best = std::move(result.best);
    best_confinements_ = search_.confinements();
    improved_ = true;
  }

  static constexpr int64_t kStepsForABound = 100'000;
  static constexpr int64_t kStepsForACombination = 200;

  SearchContext& search_;
  const std::optional<Horizon> horizon_;
  const int64_t limit_;
  int64_t solver_steps_;  // Those that are left.
  const bool doubted_;
  int64_t start_;
  int64_t tried_ = 0;
  std::vector<DomainList> lists_;
  size_t outer_lists_ = 0;  // The first ones, each of which binds the members of all lists.
  bool guessing_ = false;   // A first pass tries the outer domains, and guesses the others within each.
  SearchResult found_;
  bool improved_ = false;
  std::vector<Confinement> best_confinements_;
  std::optional<Cost> open_bound_;  // The lowest of the combinations that are not proven.
};

DomainSearch::DomainSearch(SearchContext& search) : search_(search) {
  const Request& request = search.request();
  for (int32_t position = 0; position < std::ssize(request.gatherings); ++position) {
    Group group{.gathering = request.gatherings[position]};
    for (const MemberClass& member_class : search.classes()) {
      if (std::ranges::count(request.members[member_class.members.front()].gatherings, position) > 0)
        group.classes.push_back(member_class.id);
    }
    if (group.classes.empty()) continue;
    last_level_ = std::max(last_level_, group.gathering.levels.size() - size_t{group.gathering.required});
    groups_.push_back(std::move(group));
  }
  if (search.rules() != nullptr) AddGroupsByAffinity();
  // A group chooses before its parts, and the hardest to place first.
  std::ranges::stable_sort(groups_, std::greater(), [&](const Group& group) {
    size_t members = 0;
    for (const int id : group.classes) members += search.classes()[id].members.size();
    return members;
  });
}

// Where only other members can satisfy an affinity, the first of them takes all the rest to its domain.
void DomainSearch::AddGroupsByAffinity() {
  const RuleBook& book = search_.rules()->book();
  for (const MemberClass& first : search_.classes()) {
    const RuleBook::RuleIds& near = book.classes()[first.id].near;
    const auto has_it = [&](const MemberClass& c) { return book.classes()[c.id].near == near; };
    if (near.empty() || &*std::ranges::find_if(search_.classes(), has_it) != &first) continue;
    const Rule& rule = book.rules()[near.front()];
    const auto may_stay = [](const Neighbour& n) { return n.state != Neighbour::State::kLeaving; };
    if (std::ranges::any_of(rule.neighbours, may_stay)) continue;
    Group group{.gathering = {.levels = {{}}, .required = true}};
    int leaders = 0;  // Members that it matches, and that do not have it.
    Tally without(search_);
    for (const MemberClass& member_class : search_.classes()) {
      if (has_it(member_class) || rule.counts[member_class.id]) group.classes.push_back(member_class.id);
      if (has_it(member_class)) continue;
      without.Add(member_class, member_class.most);
      leaders += rule.counts[member_class.id] ? member_class.most : 0;
    }
    if (leaders > 1 || (leaders == 1 && without.done())) continue;
    for (const PodTerm& term : book.classes()[first.id].member->rules.affinity)
      group.gathering.levels.front().path.push_back({.keys = {term.topology_key}});
    groups_.push_back(std::move(group));
  }
}

SearchResult DomainSearch::FindRoom(Horizon horizon) {
  if (groups_.empty()) return FindRoomForGang(search_, horizon);
  const bool exact = search_.exact();
  for (size_t level = 0;; ++level) {
    Combiner combiner(search_, horizon, std::nullopt);
    SearchResult found = combiner.Run(groups_, level);
    for (const Confinement& confinement : combiner.confinements()) search_.Confine(confinement);
    // Only the last level can show that there is no room.
    if (exact && (found.best || level < last_level_)) search_.Restart(search_.left(), search_.solver_steps());
    if (found.best || level == last_level_) return found;
  }
}

SearchResult DomainSearch::FindVictims() {
  if (groups_.empty()) return FindVictimsForGang(search_);
  Combiner widest(search_, std::nullopt, std::nullopt);
  SearchResult found = widest.Run(groups_, last_level_);
  std::vector<Confinement> confinements = widest.confinements();
  const bool exact = search_.exact();
  for (size_t level = 0; level < last_level_ && found.best; ++level) {
    // A plan of the same cost must win.
    CandidatePlan rival = *found.best;
    ++rival.key;
    ++rival.cost.priority_sum;
    search_.Restart(search_.left(), search_.solver_steps());
    Combiner narrower(search_, std::nullopt, std::move(rival));
    SearchResult within = narrower.Run(groups_, level);
    if (!narrower.improved() || found.best->cost.Provable() < within.best->cost.Provable()) continue;
    found.best = std::move(within.best);
    confinements = narrower.confinements();
    break;
  }
  search_.Restart(search_.left(), search_.solver_steps());
  if (!exact) search_.GiveUpProof();
  for (Confinement& confinement : confinements) search_.Confine(std::move(confinement));
  return found;
}

}  // namespace cardroom
