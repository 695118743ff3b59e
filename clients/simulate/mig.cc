#include "clients/simulate/mig.h"

#include <bit>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "clients/simulate/dice.h"
#include "core/base/status.h"
#include "core/cluster/cluster.h"
#include "core/plan/planner.h"

namespace cardroom::simulate {
namespace {

constexpr DialectTraits kMigCards{.index = 2, .name = "mig", .instances = true};
constexpr int kCardSlices = 8;
constexpr int kMigCardCount = kMigNodes * kMigCardsPerNode;
constexpr int64_t kSliceMemory = 9984 * kMiB;

struct Profile {
  const char* name;
  int slices;
  int cores;
  int percent_of_pods;
  std::vector<int> starts;  // In the order in which HAMi tries them.

  unsigned MaskAt(int start) const { return ((1U << slices) - 1) << start; }
  // The first of `starts` that is free beside `used`, or -1.
  int FirstFree(unsigned used) const {
    const auto free = std::ranges::find_if(starts, [&](int start) { return (used & MaskAt(start)) == 0; });
    return free == starts.end() ? -1 : *free;
  }
};

const std::vector<Profile>& Profiles() {
  static const auto* const kProfiles = new std::vector<Profile>{{"1g.10gb", 1, 14, 40, {6, 5, 4, 3, 2, 1, 0}},
                                                                {"2g.20gb", 2, 28, 25, {0, 2, 4}},
                                                                {"3g.40gb", 4, 42, 25, {4, 0}},
                                                                {"7g.80gb", 8, 100, 10, {0}}};
  return *kProfiles;
}

const Profile& DrawProfile(Dice& dice) {
  int left = static_cast<int>(dice.Below(100));
  return *std::ranges::find_if(Profiles(), [&](const Profile& p) { return (left -= p.percent_of_pods) < 0; });
}

struct Berth {
  int card = -1;  // Among all. None has room.
  int start = 0;
};

// What is taken of each card.
struct MigUse {
  unsigned slices = 0;
  int fullness = 0;  // As HAMi sums it: the parts of its slots, cores and memory, here in 5600ths.
};
using MigUses = std::array<MigUse, kMigCardCount>;

// The fullest node that has a place, and there the emptiest such card, or else the fullest.
Berth HamisChoice(const MigUses& cards, const Profile& profile, bool binpack) {
  Berth best;
  std::pair<int, int> best_score;
  for (int node = 0; node < kMigNodes; ++node) {
    const auto own = std::span(cards).subspan(static_cast<size_t>(node) * kMigCardsPerNode, kMigCardsPerNode);
    int fullness = 0;
    for (const MigUse& card : own) fullness += card.fullness;
    for (int i = 0; i < kMigCardsPerNode; ++i) {
      const std::pair score(fullness, binpack ? own[i].fullness : -own[i].fullness);
      const int start = profile.FirstFree(own[i].slices);
      if (start < 0 || (best.card >= 0 && score <= best_score)) continue;
      best = {node * kMigCardsPerNode + i, start};
      best_score = score;
    }
  }
  return best;
}

// The server's own code, on a cluster that it keeps.
class MigCore {
 public:
  MigCore() : cluster_(Settings{}) {
    std::vector<Instance> instances;
    for (const Profile& profile : Profiles()) {
      for (const int start : profile.starts)
        instances.push_back(
            {profile.name, profile.slices * kSliceMemory, profile.cores, Slices(start, profile.slices)});
    }
    const Immutable geometry(Geometry(std::vector<int64_t>(kCardSlices, 1), std::move(instances)));
    for (int i = 0; i < kMigNodes; ++i) {
      Node node{.name = absl::StrCat("node-", i), .gpus = {.dialect = &kMigCards}};
      for (int card = 0; card < kMigCardsPerNode; ++card) {
        node.gpus.cards.push_back({.id = absl::StrCat("card-", card),
                                   .index = card,
                                   .memory = kCardSlices * kSliceMemory,
                                   .slots = 7,
                                   .sharing = Sharing::kInstances,
                                   .geometry = geometry});
      }
      cluster_.Apply(std::move(node));
    }
  }

  Berth Place(const Profile& profile, const std::string& name) {
    PendingSpec spec{
        .gpu = {{.dialect = &kMigCards, .containers = {{.memory = profile.slices * kSliceMemory}}}}};
    const auto pod = std::make_shared<const Pod>(
        Pod{.name = name, .uid = name, .pending = std::make_shared<const PendingSpec>(std::move(spec))});
    Request request = cluster_.RequestForOne(pod, absl::UnixEpoch());
    request.reach = Reach::kFreeRoom;
    const Decision decision = Decide(request);
    if (!decision.has_plan()) return {};
    const Placement& placement = decision.placements.front();
    const CardUse& use = placement.cards.front();
    cluster_.Apply(AsBound(placement, absl::UnixEpoch()));
    return {*request.view->FindNode(placement.node) * kMigCardsPerNode + use.card_index,
            use.instance->counters.front().counter};
  }

  void Remove(const std::string& name) { cluster_.RemovePod("", name); }

 private:
  Cluster cluster_;
};

class MigRun {
 public:
  explicit MigRun(const std::string& policy) : binpack_(policy == "hami-binpack") {
    if (policy == "tight") core_.emplace();
  }

  absl::Status Run(const MigOptions& options, uint64_t seed, RunProgress& progress) {
    Dice dice(seed);
    double mean_slices = 0;
    for (const Profile& profile : Profiles()) mean_slices += profile.slices * profile.percent_of_pods / 100.0;
    const double per_hour = options.load_percent / 100.0 * kMigCardCount * kCardSlices / mean_slices;
    const double warm_up = std::min(2.0, options.hours / 2.0);
    for (double now = 0; (now += dice.Exponential(1 / per_hour)) < options.hours;) {
      const Profile& profile = DrawProfile(dice);
      const double end = now + dice.Exponential(1);
      while (!running_.empty() && running_.begin()->first <= now) Leave();
      CARDROOM_RETURN_IF_ERROR(Arrive(profile, end, now >= warm_up));
      progress = now / options.hours;
    }
    return absl::OkStatus();
  }

  void Report(size_t run, MigResult& result) const {
    const auto percent = [](int64_t part, int64_t whole) {
      return whole > 0 ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0;
    };
    result.stranded.values[run] = percent(stranded_, arrivals_ * kMigCardCount * kCardSlices);
    result.allocated.values[run] = percent(allocated_, arrivals_ * kMigCardCount * kCardSlices);
    result.turned_away.values[run] = percent(refused_, asked_);
    result.whole_turned_away.values[run] = percent(whole_refused_, whole_asked_);
  }

 private:
  struct Tenant {
    std::string name;
    const Profile* profile;
    Berth berth;
  };

  void Take(const Tenant& tenant, int sign) {
    MigUse& card = cards_[tenant.berth.card];
    card.slices ^= tenant.profile->MaskAt(tenant.berth.start);
    card.fullness += sign * (800 + 56 * tenant.profile->cores + 700 * tenant.profile->slices);
  }

  void Leave() {
    const Tenant tenant = std::move(running_.extract(running_.begin()).mapped());
    Take(tenant, -1);
    if (core_) core_->Remove(tenant.name);
  }

  absl::Status Arrive(const Profile& profile, double end, bool counts) {
    Tenant tenant{absl::StrCat("pod-", ++pods_), &profile};
    tenant.berth = core_ ? core_->Place(profile, tenant.name) : HamisChoice(cards_, profile, binpack_);
    const bool placed = tenant.berth.card >= 0;
    const bool fits =
        std::ranges::any_of(cards_, [&](const MigUse& card) { return profile.FirstFree(card.slices) >= 0; });
    if (placed ? (cards_[tenant.berth.card].slices & profile.MaskAt(tenant.berth.start)) != 0 : fits)
      return absl::InternalError(placed ? "a policy overlapped two instances"
                                        : "a policy refused a pod that fits");
    if (counts) Count(profile, placed);
    if (placed) Take(running_.emplace(end, std::move(tenant))->second, 1);
    return absl::OkStatus();
  }

  void Count(const Profile& profile, bool placed) {
    ++arrivals_;
    for (const MigUse& card : cards_) {
      allocated_ += std::popcount(card.slices);
      if (profile.FirstFree(card.slices) < 0) stranded_ += kCardSlices - std::popcount(card.slices);
    }
    asked_ += profile.slices;
    refused_ += placed ? 0 : profile.slices;
    whole_asked_ += int{profile.slices == kCardSlices};
    whole_refused_ += int{profile.slices == kCardSlices && !placed};
  }

  const bool binpack_;
  std::optional<MigCore> core_;
  MigUses cards_;
  std::multimap<double, Tenant> running_;  // By their end.
  int64_t pods_ = 0;
  int64_t arrivals_ = 0;
  int64_t stranded_ = 0;
  int64_t allocated_ = 0;
  int64_t asked_ = 0;
  int64_t refused_ = 0;
  int64_t whole_asked_ = 0;
  int64_t whole_refused_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<MigResult>> SimulateMig(const MigOptions& options, const OnProgress& on_progress) {
  const size_t runs = options.seeds.size();
  const Sample empty{std::vector<double>(runs)};
  std::vector<MigResult> results;
  results.reserve(options.policies.size());
  for (const std::string& policy : options.policies) results.push_back({policy, empty, empty, empty, empty});
  const auto run = [&](int i, RunProgress& progress) -> absl::Status {
    MigResult& result = results[i / runs];
    MigRun one(result.policy);
    CARDROOM_RETURN_IF_ERROR(one.Run(options, options.seeds[i % runs], progress));
    one.Report(i % runs, result);
    return absl::OkStatus();
  };
  CARDROOM_RETURN_IF_ERROR(RunAll(static_cast<int>(results.size() * runs), run, on_progress));
  return results;
}

}  // namespace cardroom::simulate
