#include <deque>

#include "absl/strings/str_cat.h"
#include "clients/simulate/objects.h"
#include "clients/simulate/placer.h"
#include "core/fit/node_verdicts.h"

namespace cardroom::simulate {
namespace {

class Core : public Placer {
 public:
  Core(Cluster cluster, int burst) : cluster_(std::move(cluster)), burst_(burst) {}

  std::optional<Spot> Choose(const Task& task, const Vacancies& /*vacancies*/) override {
    const auto pod = std::make_shared<const Pod>(NextPod(task));
    cluster_.Apply(*pod);
    Request request = cluster_.RequestForOne(pod, absl::UnixEpoch());
    request.reach = Reach::kFreeRoom;
    const std::vector<Verdict> verdicts = JudgeNodes(request);
    std::optional<Spot> best;
    for (int id = 0; id < std::ssize(verdicts); ++id) {
      if (verdicts[id].cause == Cause::kFits && (!best || verdicts[id].score > verdicts[best->machine].score))
        best = {id, verdicts[id].cards};
    }
    chosen_ = best ? pod : nullptr;
    return best;
  }

  void Placed(const Task& task, const Spot& spot) override {
    Pod bound = BoundPod(chosen_ != nullptr ? *chosen_ : NextPod(task), task, spot);
    chosen_ = nullptr;
    if (burst_ > 0 && task.cards > 0) {
      awaited_.push_back(bound);
      bound.hand_off.awaited = true;
    }
    cluster_.Apply(std::move(bound));
    if (std::ssize(awaited_) <= burst_) return;
    cluster_.Apply(std::move(awaited_.front()));
    awaited_.pop_front();
  }

 private:
  Pod NextPod(const Task& task) { return PendingPod(task, absl::StrCat("pod-", ++pods_)); }

  Cluster cluster_;
  const int burst_;
  std::deque<Pod> awaited_;  // As they will be once they are admitted.
  PodPtr chosen_;
  int64_t pods_ = 0;
};

}  // namespace

std::unique_ptr<Placer> CorePlacer(const std::vector<Machine>& machines, const Settings& settings,
                                   int burst) {
  return std::make_unique<Core>(ClusterOf(machines, settings), burst);
}

}  // namespace cardroom::simulate
