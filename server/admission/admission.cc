#include "server/admission/admission.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_replace.h"
#include "adapters/dialects/hami/admission.h"
#include "adapters/documents/document.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/views.h"
#include "core/base/status.h"

namespace cardroom::server {
namespace {

using Json = nlohmann::json;

// A JSON Patch of `add` operations, each of which sets a member or appends to an array.
class Patch {
 public:
  void Add(const std::string& path, Json value) {
    operations_.push_back({{"op", "add"}, {"path", path}, {"value", std::move(value)}});
  }
  // Once for a path: a second one would empty the list.
  void AddList(const std::string& path) {
    if (lists_.insert(path).second) Add(path, Json::array());
  }
  std::string Text() const {
    return operations_.empty() ? "" : operations_.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

 private:
  Json operations_ = Json::array();
  std::set<std::string> lists_;
};

// As a step of a JSON Pointer (RFC 6901).
std::string Step(const std::string& key) {
  return "/" + absl::StrReplaceAll(key, {{"~", "~0"}, {"/", "~1"}});
}

bool Accepts(const PendingSpec& pending, DialectId dialect) {
  return std::ranges::count(pending.gpu, dialect, &GpuRequest::dialect) > 0;
}

// Whether the node's plain plugins would serve the pod.
bool Counts(const NodeState& node, const Pod& pod) {
  const GpuRequest* plain = RequestIn(pod, &kPlainGpus);
  return plain != nullptr && node.Counts(*plain);
}

// Whether the pod's whole cards could be the node's DRA devices, once a DeviceClass stands for them.
bool MayClaim(const NodeState& node, const Pod& pod) {
  return node.has_devices && node.dra.table->cards > 0 && node.dialect != &hami::kTraits &&
         !pod.pending->extended_uses.empty() && Accepts(*pod.pending, &kPlainGpus);
}

// Whether only a HAMi node can run the pod: it asks for what only those have, or there are no others.
bool BoundForHami(const Pod& pod, const View* view) {
  if (!Accepts(*pod.pending, &hami::kTraits)) return false;
  if (pod.pending->gpu.size() == 1) return true;
  if (view == nullptr) return false;
  bool any = false;
  for (const NodeId id : view->index->order) {
    const NodeState& node = *view->nodes[id];
    const bool other = node.dialect != &hami::kTraits && node.dialect != &kPlainGpus;
    if (Counts(node, pod) || MayClaim(node, pod) || (other && Accepts(*pod.pending, node.dialect)))
      return false;
    any = any || (node.dialect == &hami::kTraits &&
                  (node.card_count() == 0 ||
                   std::ranges::count(node.gpus->cards, pod.CardFamily(), &Card::family) > 0));
  }
  return any;
}

// The kubelet itself counts the devices of plain plugins. Anywhere else someone must pick the cards.
bool NeedsScheduler(const Pod& pod, const View* view) {
  if (!Accepts(*pod.pending, &kPlainGpus)) return true;
  const std::optional<NodeId> id = view != nullptr ? view->FindNode(pod.node) : std::nullopt;
  if (!id || Counts(*view->nodes[*id], pod)) return false;
  const DialectId dialect = view->nodes[*id]->dialect;
  return dialect != &kNoGpus && dialect != &kPlainGpus && pod.pending->gpu.size() > 1;
}

bool NamesOurResource(const kube::PodView& pod, const kube::Converter& converter) {
  return std::ranges::any_of(pod.requests, [&](const auto& request) {
    const kube::ResourceRole role = converter.RoleOf(request.first);
    return request.second > 0 && role.any() && role.unserved.empty();
  });
}

const hami::Vendor* VendorOf(std::string_view family, const hami::Options& options) {
  const auto found = std::ranges::find(options.vendors, family, &hami::Vendor::word);
  return found == options.vendors.end() ? nullptr : &*found;
}

// The configured class is NVIDIA's, which another vendor's node need not have.
std::string RuntimeClassFor(const Pod& pod, const Config& config) {
  if (const hami::Vendor* vendor = VendorOf(pod.CardFamily(), config.dialects.hami))
    return vendor->chip ? vendor->chip->runtime_class : "";
  const auto only_others = [](const GpuRequest& request) {
    return request.containers.empty() && request.whole_gpus == 0 &&
           std::ranges::none_of(request.counted,
                                [](const std::string& name) { return name.starts_with("nvidia.com/"); });
  };
  const std::vector<GpuRequest>& asked = pod.pending->gpu;
  return !asked.empty() && std::ranges::all_of(asked, only_others) ? "" : config.admission.runtime_class_name;
}

std::string Refusal(const Pod& pod, const kube::PodView& fields, const Config& config, const View* view) {
  const PendingSpec& pending = *pod.pending;
  if (!pending.invalid.empty()) return pending.invalid;
  if (!pod.node.empty() && NeedsScheduler(pod, view)) {
    return "spec.nodeName: the pod would skip the scheduler, which picks its cards; remove this, and use the "
           "nodeSelector kubernetes.io/hostname: " +
           documents::Printable(pod.node);
  }
  const bool for_hami = pod.node.empty() && BoundForHami(pod, view);
  for (const kube::ContainerView& container : fields.containers) {
    std::string fault = hami::CheckPercentage(container, config.dialects.hami);
    if (fault.empty() && for_hami) fault = hami::CheckPrivilege(container);
    if (!fault.empty()) return fault;
  }
  return "";
}

std::string PathOf(const kube::ContainerView& container, const PendingSpec& pending) {
  const int32_t app_index = container.position - pending.init_container_count;
  return app_index < 0 ? "/spec/initContainers/" + std::to_string(container.position)
                       : "/spec/containers/" + std::to_string(app_index);
}

void AddVolcanoCounts(const PendingSpec& pending, const kube::PodView& fields, Patch& patch) {
  for (const kube::ContainerView& container : fields.containers) {
    if (const std::string count(volcano::MissingCount(container)); !count.empty())
      patch.Add(PathOf(container, pending) + "/resources/limits" + Step(count), "1");
  }
}

void AddDefaults(const PendingSpec& pending, const kube::ContainerView& container,
                 const hami::Defaults& defaults, Patch& patch) {
  const std::string path = PathOf(container, pending);
  for (const auto& [name, value] : defaults.limits) {
    patch.Add(path + "/resources/limits" + Step(name), value);
    // The two must be equal.
    if (container.requests[name].present()) patch.Add(path + "/resources/requests" + Step(name), value);
  }
  if (!defaults.env.empty() && !container.spec["env"].present()) patch.AddList(path + "/env");
  for (const auto& [name, value] : defaults.env) {
    patch.Add(path + "/env/-", {{"name", name}, {"value", value}});
  }
}

// A variable of the pod's beats the device plugin's, so a container that asks in any dialect is left alone.
void HideDevices(const PendingSpec& pending, const kube::PodView& fields, const kube::Converter& converter,
                 const Config& config, const View* view, Patch& patch) {
  const hami::Options& options = config.dialects.hami;
  // HAMi's config lists every chip, whether the cluster has it or not.
  const bool chips = view != nullptr && std::ranges::any_of(*view->card_kinds, [&](const CardKind& kind) {
                       const hami::Vendor* vendor = VendorOf(kind.family, options);
                       return vendor != nullptr && vendor->chip && vendor->chip->overwrite_env;
                     });
  if (!chips && !options.overwrite_env) return;
  for (const kube::ContainerView& container : fields.containers) {
    const auto is_gpu = [&](const auto& limit) {
      return limit.second > 0 && limit.first != options.priority_resource &&
             converter.RoleOf(limit.first).any();
    };
    if (std::ranges::any_of(kube::ReadAmounts(container.limits, kube::kTooMuch), is_gpu)) continue;
    if (config.dra && container.spec["resources"]["claims"].present()) continue;
    if (options.overwrite_env) AddDefaults(pending, container, hami::HideCards(container), patch);
    if (chips) AddDefaults(pending, container, hami::HideChips(container), patch);
  }
}

void AddHamiDefaults(const Pod& pod, const kube::PodView& fields, const hami::Options& options,
                     const View* view, Patch& patch) {
  const GpuRequest* request = RequestIn(pod, &hami::kTraits);
  if (request == nullptr) return;
  if (const hami::Vendor* vendor = VendorOf(request->filter.family, options)) {
    for (const ContainerRequest& asked : request->containers) {
      const kube::ContainerView& container = fields.containers[asked.position];
      AddDefaults(*pod.pending, container, hami::DefaultsFor(container, *vendor, asked), patch);
    }
    return;
  }
  const bool may_add_cores = BoundForHami(pod, view);
  for (const kube::ContainerView& container : fields.containers)
    AddDefaults(*pod.pending, container, hami::DefaultsFor(container, options, may_add_cores), patch);
}

bool ClaimsDevices(const Pod& pod, const WithClasses& with_classes) {
  if (pod.pending->claims_devices || pod.pending->extended_uses.empty() || !with_classes)
    return pod.pending->claims_devices;
  return with_classes(std::make_shared<const Pod>(pod))->pending->claims_devices;
}

std::string CannotPlace(const PendingSpec& pending) {
  return "Cardroom cannot place it: " + pending.unsupported;
}

void Route(const PendingSpec& pending, const AdmissionOptions& options, Patch& patch) {
  if (!options.scheduler_name.empty() && pending.scheduler_name != options.scheduler_name)
    patch.Add("/spec/schedulerName", options.scheduler_name);
}

}  // namespace

absl::StatusOr<Admission> AdmitPod(std::string_view pod_text, const Config& config,
                                   const kube::Converter& converter, const View* view,
                                   const WithClasses& with_classes) {
  CARDROOM_ASSIGN(document, documents::Document::Parse(pod_text));
  CARDROOM_ASSIGN(conversion, converter.ForRequests().ConvertPod(pod_text));
  const Pod& pod = std::get<Pod>(conversion.value);
  const PendingSpec& pending = *pod.pending;
  const AdmissionOptions& options = config.admission;
  const bool unassigned = pending.scheduler_name.empty() || (options.overwrite_default_scheduler &&
                                                             pending.scheduler_name == "default-scheduler");
  const bool elsewhere = !unassigned && pending.scheduler_name != options.scheduler_name;
  // A mirror pod runs already: refusing it would only hide it.
  if (pod.kind == PodKind::kMirror && !pod.node.empty()) return Admission{};

  kube::FieldReader reader(document.root());
  const kube::PodView fields(reader.root());
  const hami::Options& hami = config.dialects.hami;
  Patch patch;
  const bool claims = config.dra && ClaimsDevices(pod, with_classes);
  if (!elsewhere) HideDevices(pending, fields, converter, config, view, patch);
  if (!pending.WantsCards()) {
    // A pod that names its node may be meant for a claim that is allocated there.
    if (claims && !elsewhere && pod.node.empty()) Route(pending, options, patch);
    return Admission{.json_patch = patch.Text()};
  }
  if (pod.node.empty() && Accepts(pending, &volcano::kVgpuTraits)) AddVolcanoCounts(pending, fields, patch);
  if (elsewhere) {
    // Volcano asks the server about its pods, whichever scheduler the webhook sends the rest to.
    Admission admission{.json_patch = pending.within_queue ? patch.Text() : ""};
    // It does not ask about one that has only claims, so no refusal would tell the owner.
    if (config.dra && pod.by_volcano && !pending.unsupported.empty() &&
        fields.spec["resourceClaims"].present())
      admission.warnings.push_back(CannotPlace(pending));
    return admission;
  }

  Admission admission{.json_patch = patch.Text()};
  if (!pending.unsupported.empty()) {
    const bool ours = NamesOurResource(fields, converter);
    if (ours || !unassigned) admission.warnings.push_back(CannotPlace(pending));
    if (!ours) return admission;
  }
  if (const std::string refusal = Refusal(pod, fields, config, view); !refusal.empty()) {
    return Admission{.refusal = refusal, .warnings = admission.warnings};
  }
  if (!pod.node.empty()) return admission;

  Route(pending, options, patch);
  const std::string runtime_class = RuntimeClassFor(pod, config);
  if (!runtime_class.empty() && !fields.spec["runtimeClassName"].present()) {
    patch.Add("/spec/runtimeClassName", runtime_class);
  }
  AddHamiDefaults(pod, fields, hami, view, patch);
  admission.json_patch = patch.Text();
  return admission;
}

}  // namespace cardroom::server
