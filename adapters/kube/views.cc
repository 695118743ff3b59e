#include "adapters/kube/views.h"

#include <algorithm>

namespace cardroom::kube {
namespace {

constexpr size_t kMaxContainers = 256;

void Add(Amounts& sum, const Amounts& more) {
  for (const auto& [name, amount] : more) {
    int64_t& total = sum[name];
    total = std::min(total + amount, kTooMuch);
  }
}

void Raise(Amounts& peak, const Amounts& other) {
  for (const auto& [name, amount] : other) {
    int64_t& highest = peak[name];
    highest = std::max(highest, amount);
  }
}

// A status is found by its container's name; a hand-written one without a name, by its place.
Field StatusOf(const Field& container, size_t index, const std::vector<Field>& statuses) {
  const std::string_view name = container["name"].Text();
  const auto describes = [&](const Field& status) { return status["name"].Text() == name; };
  if (index < statuses.size() && (describes(statuses[index]) || !statuses[index]["name"].present())) {
    return statuses[index];
  }
  // Kubelet sorts statuses by name.
  if (name.empty() || statuses.size() > kMaxContainers) return container.Absent();
  const auto found = std::find_if(statuses.begin(), statuses.end(), describes);
  return found == statuses.end() ? container.Absent() : *found;
}

bool ExitedCleanly(const Field& status) {
  const Field terminated = status["state"]["terminated"];
  const Field code = terminated["exitCode"];
  return code.present() ? code.Int32() == 0 : terminated["reason"].Text() == "Completed";
}

void AddContainers(const Field& list, const Field& status_list, ContainerKind kind, size_t most,
                   std::vector<ContainerView>& all) {
  const std::vector<Field> statuses = status_list.Items();
  size_t index = 0;
  for (const Field& spec : list.Items()) {
    if (all.size() == most)
      return list.Warn("more than the limit of " + std::to_string(most) + " containers");
    const Field resources = spec["resources"];
    ContainerView container{.spec = spec,
                            .limits = resources["limits"],
                            .requests = resources["requests"],
                            .status = StatusOf(spec, index++, statuses),
                            .position = static_cast<int32_t>(all.size()),
                            .kind = kind};
    if (kind == ContainerKind::kInit && spec["restartPolicy"].Text() == "Always")
      container.kind = ContainerKind::kSidecar;
    container.ended = container.kind == ContainerKind::kInit && ExitedCleanly(container.status);
    all.push_back(container);
  }
}

// A limit is the default of its request. An extended resource must have the two equal.
Amounts SpecRequests(const ContainerView& container) {
  Amounts amounts = ReadAmounts(container.requests, kTooMuch);
  for (const auto& [name, limit] : ReadAmounts(container.limits, kTooMuch)) {
    int64_t& request = amounts.try_emplace(name, limit).first->second;
    if (name.find('/') != std::string_view::npos) request = std::max(request, limit);
  }
  return amounts;
}

// While a resize is under way a container counts with the most that it has or may get.
Amounts ContainerRequests(const ContainerView& container, bool resize_infeasible) {
  Amounts amounts = SpecRequests(container);
  if (container.kind == ContainerKind::kInit || !container.status.present()) return amounts;
  Amounts actual = ReadAmounts(container.status["resources"]["requests"], kTooMuch);
  Raise(actual, ReadAmounts(container.status["allocatedResources"], kTooMuch));
  if (!resize_infeasible) Raise(actual, amounts);
  actual.merge(amounts);
  return actual;
}

Amounts EffectiveRequests(const PodView& pod) {
  const bool resize_infeasible =
      pod.status["resize"].Text() == "Infeasible" ||
      FindCondition(pod.status, "PodResizePending")["reason"].Text() == "Infeasible";
  Amounts running;
  Amounts starting;
  for (const ContainerView& container : pod.containers) {
    Amounts own = ContainerRequests(container, resize_infeasible);
    if (container.kind == ContainerKind::kInit) {
      for (auto& [name, amount] : own) amount = std::min(amount + AmountOf(running, name), kTooMuch);
      Raise(starting, own);
    } else {
      Add(running, own);
    }
  }
  Raise(running, starting);

  const Field pod_level = pod.spec["resources"];
  running.merge(ReadAmounts(pod_level["limits"], kTooMuch));
  for (const auto& [name, amount] : ReadAmounts(pod_level["requests"], kTooMuch)) {
    if (name == "cpu" || name == "memory" || name.starts_with("hugepages-")) running[name] = amount;
  }
  if (pod_level.present()) Raise(running, ReadAmounts(pod.status["allocatedResources"], kTooMuch));
  Add(running, ReadAmounts(pod.spec["overhead"], kTooMuch));
  return running;
}

}  // namespace

int64_t AmountOf(const Amounts& amounts, std::string_view name) {
  const auto found = amounts.find(name);
  return found == amounts.end() ? 0 : found->second;
}

Amounts ReadAmounts(const Field& list, int64_t if_unreadable) {
  Amounts amounts;
  for (const Field& entry : list.Members()) {
    if (!entry.present()) continue;
    const std::optional<Quantity> quantity = entry.Amount();
    amounts[entry.key()] = !quantity              ? if_unreadable
                           : entry.key() == "cpu" ? quantity->milli
                                                  : quantity->value;
  }
  return amounts;
}

std::string NamespaceOf(const Field& object) {
  const std::string_view ns = object["metadata"]["namespace"].Text();
  return std::string(ns.empty() ? "default" : ns);
}

Field FindCondition(const Field& status, std::string_view type) {
  for (const Field& condition : status["conditions"].Items()) {
    if (condition["type"].Text() == type) return condition;
  }
  return status.Absent();
}

NodeView::NodeView(const Field& node)
    : root(node), labels(node["metadata"]["labels"]), annotations(node["metadata"]["annotations"]) {
  const Field stated = node["status"]["allocatable"];
  allocatable = ReadAmounts(stated.present() ? stated : node["status"]["capacity"], 0);
}

int64_t NodeView::Capacity(std::string_view name) const {
  const Field capacity = root["status"]["capacity"][name];
  return capacity.present() ? capacity.Amount().value_or(Quantity{}).value : AmountOf(allocatable, name);
}

Field FirstOf(const Field& first, const Field& second, std::string_view key) {
  const Field found = first[key];
  return found.present() ? found : second[key];
}

PodView::PodView(const Field& pod)
    : root(pod),
      spec(pod["spec"]),
      status(pod["status"]),
      labels(pod["metadata"]["labels"]),
      annotations(pod["metadata"]["annotations"]) {
  // A pod whose requests are unknown fills its node, and an API server lets any tenant have this many.
  const size_t most = served() ? kMaxEntries : kMaxContainers;
  const auto problem = pod.reader().FirstWarningOf([&] {
    AddContainers(spec["initContainers"], status["initContainerStatuses"], ContainerKind::kInit, most,
                  containers);
    AddContainers(spec["containers"], status["containerStatuses"], ContainerKind::kApp, most, containers);
  });
  requests = EffectiveRequests(*this);
  const auto is_broken = [](const Field& list) { return list.present() && !list.is_mapping(); };
  requests_unknown = (problem && !problem->starts_with("status")) ||
                     std::ranges::any_of(containers, [&](const ContainerView& container) {
                       return is_broken(container.limits) || is_broken(container.requests);
                     });
  if (requests_unknown) requests["cpu"] = requests["memory"] = kTooMuch;
}

}  // namespace cardroom::kube
