// The PodGroups that controllers make.
#include "absl/strings/ascii.h"
#include "adapters/kube/text.h"
#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

constexpr char kVolcanoGroupKey[] = "scheduling.k8s.io/group-name";
constexpr char kVolcanoGroupApi[] = "scheduling.volcano.sh/v1beta1";

Json GroupBody(const char* api_version, const std::string& ns, const std::string& name, Json spec) {
  return {{"apiVersion", api_version},
          {"kind", "PodGroup"},
          {"metadata", {{"namespace", ns}, {"name", name}}},
          {"spec", std::move(spec)}};
}

Made& AddGroup(const Expansion& expansion, const char* api_version, Json spec) {
  const Object& object = expansion.object;
  return expansion.workload.objects.emplace_back(
      Made{GroupBody(api_version, object.ns, object.name, std::move(spec)), {{"", object.Place(), ""}}});
}

Json TopologyOfAnnotations(const Json& annotations) {
  const std::string mode = absl::AsciiStrToLower(TextAt(annotations, {"volcano.sh/network-topology-mode"}));
  const std::string tier = TextAt(annotations, {"volcano.sh/network-topology-highest-tier"});
  if (mode.empty() && tier.empty()) return nullptr;
  Json topology = {{"mode", mode == "soft" ? "soft" : "hard"}};
  if (const std::optional<int32_t> highest = kube::ParseCount(tier))
    topology["highestTierAllowed"] = *highest;
  return topology;
}

}  // namespace

Made& AddVolcanoGroup(const Expansion& expansion, Json spec) {
  for (PodSet& set : expansion.workload.sets)
    SetAnnotation(kVolcanoGroupKey, expansion.object.name, set.pod.body);
  return AddGroup(expansion, kVolcanoGroupApi, std::move(spec));
}

void AddPluginsGroup(const Expansion& expansion, int64_t minimum) {
  for (PodSet& set : expansion.workload.sets)
    SetLabel("scheduling.x-k8s.io/pod-group", expansion.object.name, set.pod.body);
  AddGroup(expansion, "scheduling.x-k8s.io/v1alpha1", {{"minMember", minimum}});
}

Json ReadNetworkTopology(const Part& topology) {
  if (!topology.present()) return nullptr;
  const Part mode = topology["mode"];
  const bool soft = mode.present() && mode.OneOf<bool>({{"hard", false}, {"soft", true}}) == true;
  Json read = {{"mode", soft ? "soft" : "hard"}};
  if (const Part tier = topology["highestTierAllowed"]; tier.present())
    read["highestTierAllowed"] = tier.Count(0);
  if (const Part name = topology["highestTierName"]; name.present()) read["highestTierName"] = name.String();
  return read;
}

int64_t VolcanoMinimum(const Json& annotations) {
  return kube::ParseCount(TextAt(annotations, {"scheduling.volcano.sh/group-min-member"})).value_or(1);
}

std::optional<Made> JoinDefaultVolcanoGroup(const PodSet& set, Json& pod) {
  const Json& annotations = At(pod, {"metadata", "annotations"});
  if (!TextAt(annotations, {kVolcanoGroupKey}).empty()) return std::nullopt;
  std::string owner = TextAt(pod, {"metadata", "name"});
  for (const Json& reference : At(pod, {"metadata", "ownerReferences"})) {
    if (At(reference, {"controller"}) == true) owner = TextAt(reference, {"uid"});
  }
  const std::string name = "podgroup-" + owner;
  Made group{GroupBody(kVolcanoGroupApi, TextAt(pod, {"metadata", "namespace"}), name,
                       {{"minMember", set.volcano_minimum},
                        {"queue", TextAt(annotations, {kVolcanoQueueKey})},
                        {"priorityClassName", TextAt(pod, {"spec", "priorityClassName"})},
                        {"networkTopology", TopologyOfAnnotations(annotations)}}),
             set.pod.origins};
  const Origin& origin = set.pod.origins.front();
  group.origins.push_back({"spec.queue", origin.place,
                           absl::StrCat(origin.path, "metadata.annotations[", kVolcanoQueueKey, "]")});
  SetAnnotation(kVolcanoGroupKey, name, pod);
  return group;
}

}  // namespace cardroom::manifests
