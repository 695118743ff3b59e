#include "adapters/dialects/volcano/queue.h"

#include "adapters/documents/printable.h"
#include "adapters/kube/views.h"

namespace cardroom::volcano {

Queue ReadQueue(const kube::Field& object) {
  Queue queue{.name = object["metadata"]["name"].String(),
              .reclaimable = object["spec"]["reclaimable"].Bool().value_or(true)};
  const auto problem = object.reader().FirstWarningOf([&] {
    const std::string_view state = object["status"]["state"].Text();
    if (!state.empty() && state != "Open") queue.refusal = "is " + documents::Printable(std::string(state));
    for (const auto& [name, amount] : kube::ReadAmounts(object["spec"]["capability"], 0)) {
      // To Volcano, no CPU or memory means no limit on it.
      if (amount > 0 || (name != "cpu" && name != "memory"))
        queue.capability.push_back({std::string(name), amount});
    }
  });
  if (problem) queue.refusal = "is unreadable: " + *problem;
  return queue;
}

}  // namespace cardroom::volcano
