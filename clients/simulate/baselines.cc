#include <cmath>
#include <map>
#include <numeric>

#include "clients/simulate/placer.h"

namespace cardroom::simulate {
namespace {

int64_t FreeShare(const Vacancy& free) {
  return std::accumulate(free.cards.begin(), free.cards.end(), int64_t{0});
}

class BestFit : public Placer {
 public:
  std::optional<Spot> Choose(const Task& task, const Vacancies& vacancies) override {
    constexpr double kCpuScale = 256'000;
    constexpr double kGpuScale = 16'000;
    int best = -1;
    double best_score = 0;
    for (int i = 0; i < std::ssize(vacancies); ++i) {
      if (!vacancies[i].Fits(task)) continue;
      const double score =
          std::floor(100 * (1 - static_cast<double>(vacancies[i].cpu_millis - task.cpu_millis) / kCpuScale -
                            static_cast<double>(FreeShare(vacancies[i]) - task.demand()) / kGpuScale));
      if (best >= 0 && score <= best_score) continue;
      best = i;
      best_score = score;
    }
    return best < 0 ? std::nullopt : std::optional(Spot{best, vacancies[best].Tightest(task)});
  }
};

class Fgd : public Placer {
 public:
  explicit Fgd(const std::vector<Task>& tasks) {
    constexpr double kCovered = 0.95;
    std::map<Task, int> counts;
    for (Task task : tasks) {
      task.memory_mib = 0;
      ++counts[task];
    }
    shapes_.assign(counts.begin(), counts.end());
    std::ranges::stable_sort(shapes_, std::greater(), &std::pair<Task, int>::second);
    size_t kept = 0;
    while (covered_ < kCovered * static_cast<double>(tasks.size())) covered_ += shapes_[kept++].second;
    shapes_.resize(kept);
  }

  std::optional<Spot> Choose(const Task& task, const Vacancies& vacancies) override {
    if (memo_.size() * vacancies.size() > kMaxRemembered) memo_.clear();
    std::vector<Offer>& offers = memo_[{task.cpu_millis, 0, task.cards, task.share}];
    offers.resize(vacancies.size());
    int best = -1;
    for (int i = 0; i < std::ssize(vacancies); ++i) {
      if (!vacancies[i].Fits(task)) continue;
      if (offers[i].changes != vacancies[i].changes) offers[i] = OfferOf(vacancies[i], task);
      if (best < 0 || offers[i].score > offers[best].score) best = i;
    }
    return best < 0 ? std::nullopt : std::optional(Spot{best, offers[best].cards});
  }

 private:
  static constexpr size_t kMaxRemembered = 4'000'000;

  struct Offer {
    int changes = -1;  // Of the machine, when this was worked out.
    int score = -1;
    CardMask cards = 0;
  };

  double Fragmentation(const Vacancy& free) const {
    const int64_t all = FreeShare(free);
    int64_t sum = 0;
    for (const auto& [shape, count] : shapes_) {
      int64_t too_small = 0;
      int fitting = 0;
      for (const int share : free.cards) {
        too_small += share < shape.share ? share : 0;
        fitting += int{share >= shape.share};
      }
      sum += count *
             (shape.cards > 0 && free.CpuAndMemoryFit(shape) && fitting >= shape.cards ? too_small : all);
    }
    return static_cast<double>(sum) / covered_;
  }

  Offer OfferOf(const Vacancy& free, const Task& task) const {
    const double before = Fragmentation(free);
    Offer best;
    const auto consider = [&](CardMask cards) {
      Vacancy after = free;
      after.Take(task, cards);
      const auto score = static_cast<int>(100 / (1 + std::exp((Fragmentation(after) - before) / kWholeCard)));
      if (score > best.score) best = {free.changes, score, cards};
    };
    if (task.cards == 1 && task.share < kWholeCard) {
      ForEachBit(free.CardsFor(task), [&](int card) {
        if (std::ranges::find(free.cards, free.cards[card]) == free.cards.begin() + card)
          consider(CardBit(card));
      });
    } else {
      consider(free.Tightest(task));
    }
    return best;
  }

  std::vector<std::pair<Task, int>> shapes_;  // With how many tasks have each.
  double covered_ = 0;
  std::map<Task, std::vector<Offer>> memo_;  // By what a score depends on, then by machine.
};

}  // namespace

std::unique_ptr<Placer> BestFitPlacer() { return std::make_unique<BestFit>(); }
std::unique_ptr<Placer> FgdPlacer(const std::vector<Task>& tasks) { return std::make_unique<Fgd>(tasks); }

}  // namespace cardroom::simulate
