// Learns the workload mix, and turns it into RoomValues.
//
// The mix is that of the GPU pods that run or wait, each counted once however often it is asked about. A pod
// counts half for each day that it is older than the newest, down to 1/64. All sums are integers, so the
// values follow from the objects and not from their order. The one exception: a bound pod no longer says what
// it asked for, such as a model or a percentage, so one that was seen pending keeps counting as it did then.
//
// A pod costs a few additions for each kind of card. All pods are counted again when a kind appears or
// disappears, or the newest pod's day changes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "core/packing/room_value.h"

namespace cardroom {

class MixLearner {
 public:
  // `earlier`, if not null, is the same pod as it was last counted.
  void Add(const Pod& pod, const Pod* earlier);
  void Remove(const Pod& pod);

  // Adds a node's cards (`sign` 1) or takes them away (-1). `node` may be null.
  void Count(const NodeState* node, int sign);

  // Sets View::room_values and View::idle. The values stay the same object unless they have changed.
  void Publish(View& view);

 private:
  // Kinds beyond this many, in the order of CardKind, are valued as unlearned.
  static constexpr size_t kMaxKinds = 64;

  // What one container asks for, on each of `cards`.
  struct Piece {
    int64_t memory = 0;
    int32_t percent = 0;
    int32_t cores = 0;
    int32_t cards = 0;
  };
  // Which models a pod accepts.
  struct ModelFilter {
    CardFilter filter;
    std::vector<Requirement> product;

    bool Accepts(const CardKind& kind) const;
  };
  struct Shape {
    absl::InlinedVector<Piece, 1> pieces;
    std::array<float, kResourceCount> resources = {};
    std::shared_ptr<const ModelFilter> models;  // Null: any.
    std::string family;
    int32_t day = 0;
    bool seen_pending = false;
  };
  struct Stock {
    int64_t cards = 0;
    int64_t free = 0;  // The sum of their levels.
  };
  // The kinds of one family and capacity, and the pods that fit them.
  struct Form {
    std::string family;
    Load capacity;       // No memory: whole cards only.
    uint64_t kinds = 0;  // Positions in `kinds_`.
    Histograms<int64_t> counts;
    int64_t demand = 0;
    int64_t demand_on_largest = 0;
    int64_t wide_cards = 0;
    int64_t wide_cpu = 0;
    std::shared_ptr<const ValueTable> table;
  };

  static Shape ShapeOf(const Pod& pod);
  // The level of each piece; none unless all fit.
  static absl::InlinedVector<int, 4> LevelsOn(const Load& capacity, const Shape& shape);
  void Tally(const Shape& shape, int sign);
  void Recount(const View& view);
  std::vector<float> Pressures() const;

  absl::btree_map<const Pod*, Shape> pods_;  // A hash table would hold up the server when it grows.
  std::map<int32_t, int64_t> pods_by_day_;
  std::vector<Stock> stock_;  // By position in View::card_kinds.
  IdleCards idle_ = {};

  // As of the last Recount.
  std::vector<std::pair<CardKind, uint16_t>> kinds_;  // Those in stock, sorted, with their positions.
  std::vector<bool> in_stock_;
  int32_t newest_day_ = 0;
  Load largest_;

  std::vector<Form> forms_;
  std::map<uint64_t, int64_t> demand_by_kinds_;  // By the set of `kinds_` that would do.
  bool tallied_ = false;                         // Something, since the last Publish.
};

}  // namespace cardroom
