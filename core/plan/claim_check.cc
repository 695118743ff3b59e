#include "core/plan/claim_check.h"

#include "absl/strings/str_cat.h"
#include "core/view/device_match.h"

namespace cardroom {
namespace {

Reason Unserved(std::string what) {
  return {
      "DEVICE_NOT_SERVED",
      "{}, which Cardroom does not allocate. Leave the pod to a scheduler with the DynamicResources plugin",
      {std::move(what)}};
}

void NoteError(const Pod& pod, std::string error, ClaimFindings& findings) {
  if (!findings.refusal)
    findings.refusal =
        Refusal({"SELECTOR_FAILS", "in pod {}, {}", {pod.Key(), std::move(error)}}, Outcome::kInvalid);
}

void CheckBeyondNodes(const Member& member, int claim, const DeviceAlternative& alternative, const View& view,
                      ClaimFindings& findings) {
  for (const auto& slice : *view.slices_beyond_nodes) {
    for (const PublishedDevice& device : slice->devices) {
      if (!device.node.empty() || !Selects(alternative, device)) continue;
      findings.no_eviction =
          Unserved(absl::StrCat(NameOfRequest(member, claim, alternative), " matches a device of the pool ",
                                slice->driver, "/", slice->pool, " that is not local to one node"));
      if (alternative.all && !findings.refusal) findings.refusal = Refusal(*findings.no_eviction);
      return;
    }
  }
}

void CheckBeyondNodes(const Member& member, const View& view, ClaimFindings& findings) {
  const auto check = [&](int claim, const std::vector<DeviceRequest>& requests) {
    for (const DeviceRequest& request : requests) {
      for (const DeviceAlternative& own : request) CheckBeyondNodes(member, claim, own, view, findings);
    }
  };
  const std::vector<WantedClaim>& claims = member.devices.claims;
  for (int i = 0; i < std::ssize(claims); ++i) {
    if (!claims[i].allocated) check(i, claims[i].spec->requests);
  }
  for (const WantedResource& resource : member.devices.resources)
    check(static_cast<int>(claims.size()), resource.requests);
}

}  // namespace

ClaimFindings CheckClaims(const SearchContext& search) {
  ClaimFindings findings;
  const View& view = search.view();
  for (const MemberClass& member_class : search.classes()) {
    if (member_class.claims == nullptr) continue;
    const auto ahead = [](const NodeState& node) {
      Prefetch(node.attribute_values.data(), node.attribute_values.data() + node.attribute_values.size());
    };
    const ClaimOptions* last = nullptr;
    ForEachNode(view, search.nodes(), ahead, [&](NodeId id) {
      if (member_class.barred[id] != Cause::kFits || !search.node(id).has_devices) return;
      const ClaimOptions& options = member_class.claims->On(search.node(id));
      if (std::exchange(last, &options) == &options) return;
      if (!options.error.empty()) NoteError(*member_class.pod, options.error, findings);
      if (!options.unserved.empty()) findings.no_eviction = Unserved(options.unserved);
    });
    if (view.slices_beyond_nodes != nullptr)
      CheckBeyondNodes(search.request().members[member_class.members.front()], view, findings);
  }
  return findings;
}

}  // namespace cardroom
