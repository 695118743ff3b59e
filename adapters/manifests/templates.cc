// From a template to a pod.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "adapters/kube/selectors.h"
#include "adapters/manifests/expanders.h"
#include "core/base/text.h"

namespace cardroom::manifests {
namespace {

std::vector<Origin> OriginsAt(const Object& source, const Part& part) {
  const std::string path = part.Path();
  return {{"", source.Place(), path.empty() ? "" : path + "."}};
}

}  // namespace

PodSet SetFrom(const Expansion& expansion, const Object& source, const Part& from, int64_t count) {
  PodSet set{.pod = {.origins = OriginsAt(source, from)}, .count = count};
  Json& pod = set.pod.body = {{"apiVersion", "v1"}, {"kind", "Pod"}, {"spec", from["spec"].json()}};
  pod["metadata"] = {{"namespace", expansion.object.ns},
                     {"labels", from["metadata"]["labels"].json()},
                     {"annotations", from["metadata"]["annotations"].json()}};
  return set;
}

Json ClaimBody(const std::string& ns, const std::string& name, const Json& from) {
  return {{"apiVersion", "v1"},
          {"kind", "PersistentVolumeClaim"},
          {"metadata",
           {{"namespace", ns}, {"name", name}, {"annotations", At(from, {"metadata", "annotations"})}}},
          {"spec", At(from, {"spec"})}};
}

Made ClaimFrom(const Expansion& expansion, const Object& source, const Part& from, const std::string& name) {
  return {ClaimBody(expansion.object.ns, name, from.json()), OriginsAt(source, from)};
}

void AddClaimTemplates(const Expansion& expansion, const Part& list, PodSet& set) {
  for (const Part& from : TemplatesIn(list))
    set.claim_templates.push_back(
        ClaimFrom(expansion, expansion.object, from, from["metadata"]["name"].Name()));
}

std::vector<Part> TemplatesIn(const Part& list) {
  if (list.json().size() <= kMaxTemplates) return list.Items();
  list.Warn(absl::StrCat("has more than the limit of ", kMaxTemplates, " entries"));
  return {};
}

bool IsSuspended(const Expansion& expansion, const Part& suspend) {
  const bool suspended = suspend.Bool().value_or(false);
  if (expansion.root["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].present()) {
    expansion.Note("is planned as if Kueue had admitted it, without the node selectors of a flavor.");
    return false;
  }
  if (suspended) expansion.Note("is suspended, so it creates no pod.");
  return suspended;
}

void NoteStages(const Expansion& expansion) {
  expansion.Note("creates some pods only after others. They are planned as if all came at once.");
}

void SetLabel(std::string_view key, const std::string& value, Json& pod) {
  pod["metadata"]["labels"][std::string(key)] = value;
}

void SetAnnotation(std::string_view key, const std::string& value, Json& pod) {
  pod["metadata"]["annotations"][std::string(key)] = value;
}

void SetOwner(std::string_view api_version, std::string_view kind, const std::string& name, Json& pod) {
  const std::string uid =
      absl::StrCat(TextAt(pod, {"metadata", "namespace"}), "-", absl::AsciiStrToLower(Absl(kind)), "-", name);
  pod["metadata"]["ownerReferences"] = Json::array(
      {{{"apiVersion", api_version}, {"kind", kind}, {"name", name}, {"uid", uid}, {"controller", true}}});
}

bool SetIfEmpty(std::string_view field, const std::string& value, Json& pod) {
  if (value.empty() || !TextAt(pod, {"spec", field}).empty()) return false;
  pod["spec"][std::string(field)] = value;
  return true;
}

void SetNodeCount(const std::string& value, Json& pod) {
  for (Json& container : pod["spec"]["containers"])
    container["env"].push_back({{"name", "PET_NNODES"}, {"value", value}});
}

Json ClaimVolume(const std::string& name, const std::string& claim) {
  return {{"name", name}, {"persistentVolumeClaim", {{"claimName", claim}}}};
}

void PutVolume(Json volume, Json& pod) {
  Json& volumes = pod["spec"]["volumes"];
  for (Json& other : volumes) {
    if (At(other, {"name"}) == At(volume, {"name"})) return other.swap(volume);
  }
  volumes.push_back(std::move(volume));
}

void KeepExclusive(const std::string& topology_key, const std::string& label, const Json& rivals, Json term,
                   Json& pod) {
  const Json own = Json::array({TextAt(pod, {"metadata", "labels", label})});
  const std::string required(kube::kRequired);
  term["topologyKey"] = topology_key;
  Json& wanted = term["labelSelector"]["matchExpressions"];
  wanted = Json::array({{{"key", label}, {"operator", "In"}, {"values", own}}});
  pod["spec"]["affinity"]["podAffinity"][required].push_back(term);
  wanted = rivals;
  wanted.push_back({{"key", label}, {"operator", "Exists"}});
  wanted.push_back({{"key", label}, {"operator", "NotIn"}, {"values", own}});
  pod["spec"]["affinity"]["podAntiAffinity"][required].push_back(term);
}

}  // namespace cardroom::manifests
