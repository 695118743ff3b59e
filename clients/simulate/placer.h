// The placement policies that are compared.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "clients/simulate/vacancy.h"
#include "core/model/policy.h"

namespace cardroom::simulate {

class Placer {
 public:
  virtual ~Placer() = default;

  // Where the task should go. Of machines that score the same, the first.
  virtual std::optional<Spot> Choose(const Task& task, const Vacancies& vacancies) = 0;
  // Tells it that a task was placed: the one last offered, or one that was placed without asking it.
  virtual void Placed(const Task& /*task*/, const Spot& /*spot*/) {}
};

// Cardroom: the best score of core's JudgeNodes, which is what the Score call answers with. It is told
// nothing in advance. A task that fits nowhere stays pending. The last `burst` GPU tasks that were placed
// still wait for their kubelets.
std::unique_ptr<Placer> CorePlacer(const std::vector<Machine>& machines, const Settings& settings, int burst);

// The two baselines of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), with their scores cut to
// whole numbers as there. BestFit leaves the least CPU and GPU on the node. FGD adds the least to the
// fragmentation that the commonest of `tasks` would meet, and so knows the workload in advance.
std::unique_ptr<Placer> BestFitPlacer();
std::unique_ptr<Placer> FgdPlacer(const std::vector<Task>& tasks);

}  // namespace cardroom::simulate
