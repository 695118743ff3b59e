#include "absl/strings/str_cat.h"
#include "clients/simulate/objects.h"
#include "clients/simulate/placer.h"
#include "core/survey.h"

namespace cardroom::simulate {
namespace {

class Core : public Placer {
 public:
  explicit Core(Cluster cluster) : cluster_(std::move(cluster)) {}

  std::optional<Spot> Choose(const Task& task, const Books& /*books*/) override {
    const auto pod = std::make_shared<const Pod>(NextPod(task));
    cluster_.Apply(*pod);
    Request request = cluster_.RequestForOne(pod, absl::UnixEpoch());
    request.reach = Reach::kFreeRoom;
    const std::vector<Verdict> verdicts = Survey(request);
    std::optional<Spot> best;
    for (int id = 0; id < std::ssize(verdicts); ++id) {
      if (verdicts[id].cause == Cause::kFits && (!best || verdicts[id].score > verdicts[best->machine].score))
        best = {id, verdicts[id].cards};
    }
    chosen_ = best ? pod : nullptr;
    return best;
  }

  void Placed(const Task& task, const Spot& spot) override {
    cluster_.Apply(BoundPod(chosen_ != nullptr ? *chosen_ : NextPod(task), task, spot));
    chosen_ = nullptr;
  }

 private:
  Pod NextPod(const Task& task) { return PendingPod(task, absl::StrCat("pod-", ++pods_)); }

  Cluster cluster_;
  PodPtr chosen_;
  int64_t pods_ = 0;
};

}  // namespace

std::unique_ptr<Placer> CorePlacer(const std::vector<Machine>& machines, const Settings& settings) {
  return std::make_unique<Core>(ClusterOf(machines, settings));
}

}  // namespace cardroom::simulate
