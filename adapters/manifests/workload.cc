#include "adapters/manifests/workload.h"

#include <algorithm>

#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

const Origin& OriginOf(const Made& made, std::string_view message) {
  return *std::find_if(made.origins.rbegin(), made.origins.rend(),
                       [&](const Origin& origin) { return message.starts_with(origin.prefix); });
}

}  // namespace

std::string Made::Reworded(std::string_view message) const {
  if (!message.starts_with("spec.") && !message.starts_with("metadata.")) return std::string(message);
  const Origin& origin = OriginOf(*this, message);
  return origin.path + std::string(message.substr(origin.prefix.size()));
}

std::string Made::Located(std::string_view message) const {
  return OriginOf(*this, message).place + ": " + Reworded(message);
}

Json PodSet::PodAt(int64_t index, const std::string& pod_name) const {
  Json body = pod.body;
  body["metadata"]["name"] = pod_name;
  if (finish) finish(index, body);
  for (const Made& claim : claim_templates) {
    const std::string volume = TextAt(claim.body, {"metadata", "name"});
    PutVolume(ClaimVolume(volume, absl::StrCat(volume, "-", pod_name)), body);
  }
  return body;
}

std::vector<Made> PodSet::ClaimsOf(const std::string& pod_name) const {
  std::vector<Made> claims = claim_templates;
  for (Made& claim : claims)
    claim.body["metadata"]["name"] = absl::StrCat(TextAt(claim.body, {"metadata", "name"}), "-", pod_name);
  return claims;
}

std::vector<Made> PodSet::EphemeralClaimsOf(const std::string& pod_name) const {
  std::vector<Made> claims;
  const Json& volumes = At(pod.body, {"spec", "volumes"});
  for (size_t i = 0; i < volumes.size(); ++i) {
    const Json& from = At(volumes[i], {"ephemeral", "volumeClaimTemplate"});
    if (from.is_null()) continue;
    const std::string path = absl::StrCat("spec.volumes[", i, "].ephemeral.volumeClaimTemplate.");
    const std::string claim = absl::StrCat(pod_name, "-", TextAt(volumes[i], {"name"}));
    claims.push_back({ClaimBody(TextAt(pod.body, {"metadata", "namespace"}), claim, from),
                      {{"", OriginOf(pod, path).place, pod.Reworded(path)}}});
  }
  return claims;
}

}  // namespace cardroom::manifests
