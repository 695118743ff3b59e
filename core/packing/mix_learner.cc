#include "core/packing/mix_learner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

constexpr int kHalvings = 6;
constexpr int kMixBits = 10;

int32_t DayOf(absl::Time time) {
  return static_cast<int32_t>(std::clamp<int64_t>(absl::ToUnixSeconds(time) / 86'400, 0, 1 << 24));
}

// In units of the power of two that brings `total` below 2^kMixBits.
template <size_t kSize>
void Round(const std::array<int64_t, kSize>& counts, int64_t total, std::array<uint16_t, kSize>& rounded) {
  const int shift = std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(total))) - kMixBits, 0);
  const int64_t half = (int64_t{1} << shift) / 2;
  for (size_t i = 0; i < kSize; ++i) rounded[i] = static_cast<uint16_t>((counts[i] + half) >> shift);
}

float RoundTo(float value, float steps) { return std::round(value * steps) / steps; }

void AddProductRequirements(const Selector& selector, std::vector<Requirement>& requirements) {
  for (const Requirement& requirement : selector.requirements) {
    if (requirement.key == kProductLabel) requirements.push_back(requirement);
  }
}

}  // namespace

bool MixLearner::ModelFilter::Accepts(const CardKind& kind) const {
  const auto label = kind.product.empty() ? std::nullopt : std::optional<std::string_view>(kind.product);
  return AcceptsKind(filter, kind) &&
         std::ranges::all_of(product, [&](const Requirement& wanted) { return wanted.Accepts(label); });
}

MixLearner::Shape MixLearner::ShapeOf(const Pod& pod) {
  const int64_t whole_mib = pod.requests.memory / kMiB;
  Shape shape{.resources = {static_cast<float>(pod.requests.cpu_millis), static_cast<float>(whole_mib)},
              .family = std::string(pod.CardFamily()),
              .day = DayOf(pod.created),
              .seen_pending = pod.pending != nullptr};
  const auto add = [&](ContainerKind kind, int64_t memory, int32_t percent, int32_t cores, int64_t cards) {
    if (kind == ContainerKind::kInit || cards <= 0) return;
    const auto count = static_cast<int32_t>(std::min<int64_t>(cards, kMaxCardsPerNode));
    // A record gives a whole card in the bytes of the one that it got. Any other would have done.
    const bool whole = pod.pending == nullptr && cores >= 100;
    shape.pieces.push_back(whole ? Piece{0, 100, 0, count} : Piece{memory, percent, cores, count});
  };
  if (pod.pending == nullptr) {
    for (const CardUse& use : pod.gpu.cards) {
      add(use.kind, use.memory, use.memory_percent, use.cores,
          use.names_card() ? 1 : std::max<int64_t>(pod.gpu.whole_gpus / std::ssize(pod.gpu.cards), 1));
    }
    if (pod.gpu.cards.empty()) add(ContainerKind::kApp, 0, 100, 0, pod.gpu.whole_gpus);
    return shape;
  }
  const PendingSpec& pending = *pod.pending;
  if (pending.gpu.empty() || !pending.invalid.empty() || !pending.unsupported.empty()) return shape;
  // The dialects that can serve a pod read it alike, but a plain request says the least.
  const GpuRequest& request = *std::ranges::max_element(
      pending.gpu, {}, [](const GpuRequest& reading) { return reading.containers.size(); });
  for (const ContainerRequest& c : request.containers) {
    add(c.kind, request.empty_cards ? 0 : c.memory, request.empty_cards ? 100 : c.memory_percent, c.cores,
        c.cards);
  }
  add(ContainerKind::kApp, 0, 100, 0, request.whole_gpus);
  ModelFilter models{
      {.models = request.filter.models, .not_models = request.filter.not_models, .family = shape.family}};
  AddProductRequirements(pending.node_selector, models.product);
  if (pending.node_affinity.size() == 1)
    AddProductRequirements(pending.node_affinity.front(), models.product);
  if (models.filter != CardFilter{.family = shape.family} || !models.product.empty())
    shape.models = std::make_shared<const ModelFilter>(std::move(models));
  return shape;
}

absl::InlinedVector<int, 4> MixLearner::LevelsOn(const Load& capacity, const Shape& shape) {
  absl::InlinedVector<int, 4> levels;
  for (const Piece& piece : shape.pieces) {
    if (piece.memory == 0 && piece.percent >= 100) {
      levels.push_back(kIdleLevel);
    } else if (capacity.memory > 0 && piece.memory <= capacity.memory) {
      const int64_t memory = MemoryOn(capacity.memory, 1, piece.memory, piece.percent);
      levels.push_back(std::max(Gauge(capacity).Need(memory, piece.cores), 1));
    } else {
      return {};
    }
  }
  return levels;
}

void MixLearner::Add(const Pod& pod, const Pod* earlier) {
  const auto known = pods_.find(earlier);
  const bool keep = known != pods_.end() && known->second.seen_pending && pod.pending == nullptr;
  Shape shape = keep ? known->second : ShapeOf(pod);
  if (earlier != nullptr) Remove(*earlier);
  if (shape.pieces.empty() || pod.phase != PodPhase::kActive || pod.kind != PodKind::kOrdinary) return;
  ++pods_by_day_[shape.day];
  Tally(shape, 1);
  pods_.emplace(&pod, std::move(shape));
}

void MixLearner::Remove(const Pod& pod) {
  const auto removed = pods_.extract(&pod);
  if (!removed) return;
  Tally(removed.mapped(), -1);
  if (--pods_by_day_[removed.mapped().day] == 0) pods_by_day_.erase(removed.mapped().day);
}

void MixLearner::Tally(const Shape& shape, int sign) {
  if (forms_.empty()) return;
  tallied_ = true;
  const int64_t weight =
      sign * (int64_t{1} << (kHalvings - std::clamp(newest_day_ - shape.day, 0, kHalvings)));
  const auto demand_of = [&](const absl::InlinedVector<int, 4>& levels) {
    int64_t sum = 0;
    for (size_t i = 0; i < levels.size(); ++i) sum += int64_t{levels[i]} * shape.pieces[i].cards;
    return sum;
  };
  const int64_t on_largest = weight * demand_of(LevelsOn(largest_, shape));
  uint64_t kinds = 0;
  for (Form& form : forms_) {
    const absl::InlinedVector<int, 4> levels = LevelsOn(form.capacity, shape);
    if (levels.empty() || form.family != shape.family) continue;
    kinds |= form.kinds;
    int cards = 0;
    int whole = 0;
    for (size_t i = 0; i < levels.size(); ++i) {
      cards += shape.pieces[i].cards;
      if (levels[i] == kIdleLevel) {
        whole += shape.pieces[i].cards;
      } else {
        form.counts.sizes[levels[i]] += weight * shape.pieces[i].cards;
      }
    }
    const int64_t own = demand_of(levels);
    const int64_t demand = weight * own;
    form.demand += demand;
    form.demand_on_largest += on_largest;
    form.counts.widths[std::clamp(whole, 1, kMaxCardsPerNode)] += demand;
    for (int resource = 0; resource < kResourceCount; ++resource) {
      const float amount = shape.resources[resource];
      form.counts.per_card[resource][ResourceStep(amount * kIdleLevel / static_cast<float>(own)).index] +=
          demand;
      if (cards == 1) form.counts.per_pod[resource][ResourceStep(amount).index] += demand;
    }
    if (whole < 2) continue;
    form.wide_cards += weight * whole;
    form.wide_cpu += weight * static_cast<int64_t>(std::min(shape.resources[kNodeCpu], 0x1p24F));
  }
  if (shape.models != nullptr) {
    ForEachBit(kinds,
               [&](int at) { kinds &= shape.models->Accepts(kinds_[at].first) ? kinds : ~CardBit(at); });
  }
  if (kinds != 0 && (demand_by_kinds_[kinds] += on_largest) == 0) demand_by_kinds_.erase(kinds);
}

void MixLearner::Count(const NodeState* node, int sign) {
  if (node == nullptr || node->unusable || node->gpus_unusable) return;
  const bool open = !node->node->cordoned;
  const auto add = [&](uint16_t kind, int64_t cards, int64_t free) {
    if (kind >= stock_.size()) stock_.resize(kind + 1);
    stock_[kind].cards += sign * cards;
    stock_[kind].free += open ? sign * free : 0;
  };
  if (node->dialect == &kPlainGpus && node->counts_whole_gpus)
    add(node->lead_kind, 1, int64_t{node->idle_cards} * kIdleLevel);
  ForEachBit(node->usable, [&](int card) { add(node->card_kinds[card], 1, node->levels[card]); });
  if (open) idle_[std::min(node->idle_cards, kMaxCardsPerNode)] += sign;
}

void MixLearner::Recount(const View& view) {
  kinds_.clear();
  for (size_t kind = 0; kind < in_stock_.size(); ++kind) {
    if (in_stock_[kind]) kinds_.emplace_back((*view.card_kinds)[kind], static_cast<uint16_t>(kind));
  }
  std::ranges::sort(kinds_);
  kinds_.resize(std::min(kinds_.size(), kMaxKinds));
  forms_.clear();
  largest_ = {};
  for (int at = 0; at < std::ssize(kinds_); ++at) {
    const Load capacity = {kinds_[at].first.memory, kinds_[at].first.cores, 1};
    const std::string& family = kinds_[at].first.family;
    auto form = std::ranges::find_if(
        forms_, [&](const Form& f) { return f.capacity == capacity && f.family == family; });
    if (form == forms_.end()) form = forms_.insert(form, Form{.family = family, .capacity = capacity});
    form->kinds |= CardBit(at);
    if (capacity.memory > largest_.memory) largest_ = capacity;
  }
  demand_by_kinds_.clear();
  for (const auto& [pod, shape] : pods_) Tally(shape, 1);
  tallied_ = true;
}

// By position in `kinds_`. Demand that several kinds would serve falls on them in step with their free room.
std::vector<float> MixLearner::Pressures() const {
  const auto free_on = [&](uint64_t kinds) {
    int64_t free = 1;
    ForEachBit(kinds, [&](int at) { free += stock_[kinds_[at].second].free; });
    return static_cast<float>(free);
  };
  uint64_t all = 0;
  for (const Form& form : forms_) all |= form.kinds;
  int64_t total = 0;
  for (const auto& [kinds, demand] : demand_by_kinds_) total += demand;
  const float all_free = free_on(all);
  std::vector<float> pressures(kinds_.size());
  for (const auto& [kinds, demand] : demand_by_kinds_) {
    if (kinds == all) continue;
    const float pressure = static_cast<float>(demand) / static_cast<float>(total) * all_free / free_on(kinds);
    ForEachBit(kinds, [&](int at) { pressures[at] += pressure; });
  }
  return pressures;
}

void MixLearner::Publish(View& view) {
  std::vector<bool> in_stock;
  for (const Stock& stock : stock_) in_stock.push_back(stock.cards > 0);
  const int32_t newest_day = pods_by_day_.empty() ? newest_day_ : pods_by_day_.rbegin()->first;
  if (in_stock != in_stock_ || newest_day != newest_day_) {
    in_stock_ = std::move(in_stock);
    newest_day_ = newest_day;
    Recount(view);
  }
  RoomValues room_values{.largest = largest_};
  room_values.rates.assign(stock_.size(), room_values.unlearned);
  const std::vector<float> pressures = Pressures();
  for (Form& form : forms_) {
    if (tallied_) {
      const Histograms<int64_t>& counts = form.counts;
      WorkloadMix mix;
      Round(counts.sizes, std::accumulate(counts.sizes.begin(), counts.sizes.end(), int64_t{0}), mix.sizes);
      Round(counts.widths, form.demand, mix.widths);
      for (int resource = 0; resource < kResourceCount; ++resource) {
        Round(counts.per_card[resource], form.demand, mix.per_card[resource]);
        Round(counts.per_pod[resource], form.demand, mix.per_pod[resource]);
      }
      const int64_t millis_per_card = form.wide_cpu / std::max<int64_t>(form.wide_cards, 1);
      mix.wide_cpu_step = ResourceStep(static_cast<float>(millis_per_card)).index;
      if (form.table == nullptr || form.table->mix != mix)
        form.table = std::make_shared<const ValueTable>(mix, form.table.get());
    }
    const float size =
        form.demand > 0 ? static_cast<float>(form.demand_on_largest) / static_cast<float>(form.demand) : 1;
    ForEachBit(form.kinds, [&](int at) {
      room_values.rates[kinds_[at].second] = {
          form.table, std::max(RoundTo(size, 256), 0.01F) * ScarcityFactor(RoundTo(pressures[at], 16))};
    });
  }
  tallied_ = false;
  if (view.room_values == nullptr || *view.room_values != room_values)
    view.room_values = std::make_shared<const RoomValues>(std::move(room_values));
  view.idle = idle_;
}

}  // namespace cardroom
