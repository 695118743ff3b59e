#include "adapters/access/addresses.h"
#include "clients/simulate/workload.h"
#include "test/fuzz/targets.h"

namespace cardroom::fuzz {

void Address(std::string_view input) {
  const std::optional<access::HostPort> address = access::SplitAddress(std::string(input));
  if (!address) return;
  const std::optional<access::HostPort> again = access::SplitAddress(address->ToString());
  Require(again && again->port == address->port, "an address can be read back");
}

void Trace(std::string_view input) {
  const std::string path = AsFile(input);
  const absl::StatusOr<simulate::Workload> workload = simulate::ReadWorkload(path, path);
  if (!workload.ok()) return;
  Require(simulate::CapacityOf(workload->machines) > 0, "there is a card");
  for (const simulate::Task& task : workload->tasks) {
    Require(task.cpu_millis >= 0 && task.share >= 0 && task.share <= simulate::kWholeCard,
            "a task is within bounds");
  }
}

}  // namespace cardroom::fuzz
