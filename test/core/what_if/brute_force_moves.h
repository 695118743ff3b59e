// The rules of defrag.h, on top of the brute force for victims and with none of the engine's code.
#pragma once

#include <optional>
#include <string>

#include "core/what_if/defrag.h"
#include "test/core/support/brute_force.h"

namespace cardroom::testing {

// For the world's pending pods, whose priority must be above all others. Its budgets must be hard.
class BruteForceMoves {
 public:
  explicit BruteForceMoves(const World& world);

  // Of every set of moves after which all pods have a place, wherever that is.
  std::optional<Cost> Cheapest();

  // What is wrong with these moves, made one step after the other. Empty if nothing.
  std::string Check(const Defrag& defrag);

 private:
  using Names = BruteForce::Names;

  bool MakesRoom(const Names& moved);
  bool FitTogether(const Names& moved) const;

  const World& world_;
  BruteForce victims_;
  std::vector<std::string> movable_;
};

}  // namespace cardroom::testing
