#include "adapters/dialects/hami/admission.h"

#include "adapters/documents/printable.h"

namespace cardroom::hami {
namespace {

constexpr std::string_view kPriorityVariable = "CUDA_TASK_PRIORITY";
constexpr std::string_view kCorePolicyVariable = "GPU_CORE_UTILIZATION_POLICY";
constexpr std::string_view kVisibleVariable = "NVIDIA_VISIBLE_DEVICES";

std::optional<int64_t> AmountOf(const kube::Field& field) {
  const std::optional<kube::Quantity> quantity = field.Amount();
  return quantity ? std::optional(quantity->value) : std::nullopt;
}

std::string_view LastValueOf(const kube::Field& env, std::string_view name) {
  std::string_view value;
  for (const kube::Field& variable : env.Items()) {
    if (variable["name"].Text() == name) value = variable["value"].Text();
  }
  return value;
}

void SetVariable(const kube::ContainerView& container, std::string_view name, const std::string& value,
                 Defaults& defaults) {
  if (LastValueOf(container.spec["env"], name) != value) defaults.env.push_back({std::string(name), value});
}

}  // namespace

Defaults DefaultsFor(const kube::ContainerView& container, const Options& options, bool may_add_cores) {
  Defaults defaults;
  // The API server refuses an extended resource that has no limit.
  if (!container.limits.is_mapping()) return defaults;
  const auto memory = AmountOf(container.Resource(options.memory_resource));
  const auto percent = AmountOf(container.Resource(options.memory_percentage_resource));
  const auto cores = AmountOf(container.Resource(options.cores_resource));
  auto count = AmountOf(container.Resource(options.count_resource));
  if (!count && (memory || percent || cores) && options.default_cards > 0) {
    count = options.default_cards;
    defaults.limits.push_back({options.count_resource, std::to_string(*count)});
  }
  const bool exclusive = percent ? percent == 100 : !memory;
  if (may_add_cores && count > 0 && !cores && exclusive) {
    defaults.limits.push_back({options.cores_resource, "100"});
  }
  if (const auto priority = AmountOf(container.limits[options.priority_resource])) {
    SetVariable(container, kPriorityVariable, std::to_string(*priority), defaults);
  }
  if (count > 0 && options.core_policy != "default") {
    SetVariable(container, kCorePolicyVariable, options.core_policy, defaults);
  }
  return defaults;
}

Defaults DefaultsFor(const kube::ContainerView& container, const Vendor& vendor,
                     const ContainerRequest& request) {
  Defaults defaults;
  const auto set_limit = [&](const std::string& name, int64_t amount) {
    if (!name.empty() && container.limits.is_mapping() && AmountOf(container.limits[name]) != amount)
      defaults.limits.push_back({name, std::to_string(amount)});
  };
  if (vendor.several_are_whole && request.cards > 1)
    set_limit(vendor.cores_resource, int64_t{100} * request.cards);
  const std::string name = container.spec["name"].String();
  if (!vendor.name_variable.empty() && LastValueOf(container.spec["env"], vendor.name_variable).empty())
    SetVariable(container, vendor.name_variable, name, defaults);
  if (!vendor.chip) return defaults;
  if (vendor.chip->in_pairs && vendor.chip->one_means_two && request.cards == 1)
    set_limit(vendor.count_resource, 2);
  // Rounded down, it is rounded up to the same size again.
  if (request.memory > 0) set_limit(vendor.memory_resource, request.memory / kMiB / vendor.memory_factor);
  return defaults;
}

Defaults HideChips(const kube::ContainerView& container) {
  constexpr std::string_view kVariable = "ASCEND_VISIBLE_DEVICES";
  const std::vector<kube::Field> env = container.spec["env"].Items();
  const bool hidden =
      !env.empty() && LastValueOf(container.spec["env"], kVariable).empty() &&
      std::ranges::any_of(env, [&](const kube::Field& v) { return v["name"].Text() == kVariable; });
  return hidden ? Defaults{} : Defaults{.env = {{std::string(kVariable), ""}}};
}

Defaults HideCards(const kube::ContainerView& container) {
  Defaults defaults;
  SetVariable(container, kVisibleVariable, "none", defaults);
  return defaults;
}

std::string CheckPercentage(const kube::ContainerView& container, const Options& options) {
  const kube::Field percent = container.Resource(options.memory_percentage_resource);
  if (AmountOf(percent).value_or(0) <= 100) return "";
  return percent.Describe("is a percentage of each card, from 0 to 100, so it cannot be " +
                          documents::Quoted(percent.Text()) + "; for more cards, raise " +
                          options.count_resource);
}

std::string CheckPrivilege(const kube::ContainerView& container) {
  const kube::Field privileged = container.spec["securityContext"]["privileged"];
  if (!privileged.Bool().value_or(false)) return "";
  return privileged.Describe(
      "a privileged container reaches every card of its node, past the pod's share; remove this, and add "
      "the capabilities that it needs");
}

}  // namespace cardroom::hami
