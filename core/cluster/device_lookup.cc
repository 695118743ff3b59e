#include "core/cluster/device_lookup.h"

#include <algorithm>
#include <limits>
#include <map>
#include <variant>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

NodeTerms OnlyNode(const std::string& node) {
  return {{.requirements = {{.key = std::string(kNodeNameField), .values = {node}}}}};
}

Reason NotServed(const std::string& what, const std::string& why) {
  return {"CLAIM_NOT_SERVED",
          "Cardroom cannot allocate {}: {}. Leave the pod to a scheduler with the DynamicResources plugin",
          {what, why}};
}

int64_t FewestDevices(const DeviceClaimSpec& spec) {
  const auto count = [](const DeviceAlternative& own) { return own.all ? 1 : own.count; };
  int64_t fewest = 0;
  for (const DeviceRequest& request : spec.requests) fewest += count(std::ranges::min(request, {}, count));
  return fewest;
}

// Maps one container to one request, since Kubernetes 1.34 stores no more. An init container has ended before
// those after it start, so it borrows the smallest of their requests that is enough, or another init
// container's, before it gets one of its own.
void AddUse(const ExtendedUse& use, const std::string& name, const DeviceClass& device_class,
            std::vector<int32_t>& starts, WantedResource& wanted) {
  const auto count = static_cast<int32_t>(std::min<int64_t>(use.count, kMaxDevicesPerClaim + 1));
  const bool init = use.kind == ContainerKind::kInit;
  const DeviceAlternative* request = nullptr;
  for (size_t i = 0; init && i < starts.size(); ++i) {
    const DeviceAlternative& other = wanted.requests[i].front();
    if (starts[i] > use.position && other.count >= count &&
        (request == nullptr || other.count < request->count))
      request = &other;
  }
  if (request == nullptr) {
    wanted.requests.push_back({{name, device_class.name, device_class.selectors, count}});
    starts.push_back(init ? std::numeric_limits<int32_t>::max() : use.position);
    request = &wanted.requests.back().front();
  }
  wanted.mappings.push_back({use.container, use.resource, request->name, device_class.name});
}

class DeviceLookup {
 public:
  DeviceLookup(absl::Span<const Member> members, const Store& store, const Ledger& ledger)
      : members_(members), store_(store), ledger_(ledger) {}

  // Returns why the pod is refused, if it is.
  std::optional<Reason> Run(const Pod& pod, WantedDevices& devices) {
    if (!pod.device_claims.empty() && store_.rules.Hides("resourceclaims.resource.k8s.io"))
      return Reason{"CLAIMS_HIDDEN",
                    "it has resource claims, and the objects of resource.k8s.io cannot be read"};
    for (const DeviceClaimRef& ref : pod.device_claims) {
      if (ref.name.empty()) continue;
      WantedClaim wanted{.grant = {.ref = ref.name}};
      if (std::optional<Reason> refusal =
              ref.anticipated ? Anticipate(pod, ref, wanted) : Find(pod, ref, wanted))
        return refusal;
      wanted.key = HoldingKey(pod.ns, pod.uid, wanted.grant);
      if (std::ranges::count(devices.claims, wanted.key, &WantedClaim::key) == 0)
        devices.claims.push_back(std::move(wanted));
    }
    return AddResources(pod, devices);
  }

 private:
  std::optional<Reason> Anticipate(const Pod& pod, const DeviceClaimRef& ref, WantedClaim& wanted) {
    const std::string key = absl::StrCat(pod.ns, "/", ref.from_template);
    if (const auto found = store_.dra.templates.find(key); found != store_.dra.templates.end())
      return SetSpec("ResourceClaimTemplate " + key, found->second.spec, wanted);
    if (const DeviceClaimPtr like = store_.dra.FindClaim(pod.ns, ref.claim))
      return SetSpec("ResourceClaim " + like->Key(), like->spec, wanted);
    return Reason{"CLAIM_MISSING", "its ResourceClaimTemplate {} does not exist", {key}};
  }

  std::optional<Reason> Find(const Pod& pod, const DeviceClaimRef& ref, WantedClaim& wanted) {
    if (ref.claim.empty()) {
      return Reason{"CLAIM_MISSING",
                    "no claim has been made for it yet from the ResourceClaimTemplate {}/{}",
                    {pod.ns, ref.from_template}};
    }
    const DeviceClaimPtr claim = store_.dra.FindClaim(pod.ns, ref.claim);
    if (claim == nullptr)
      return Reason{"CLAIM_MISSING", "its ResourceClaim {}/{} does not exist", {pod.ns, ref.claim}};
    const auto unusable = [&](std::string why) {
      return Reason{"CLAIM_UNUSABLE", "its ResourceClaim {} {}", {claim->Key(), std::move(why)}};
    };
    if (claim->deleting) return unusable("is being deleted");
    if (!ref.from_template.empty() && !claim->owner.empty() && claim->owner != pod.uid)
      return unusable("was made for another pod");
    wanted.grant.claim = claim->name;
    wanted.grant.uid = claim->uid;
    if (!claim->allocated) {
      const bool pinned = ref.from_template.empty() && PinToOthers(*claim, wanted);
      return pinned ? std::nullopt : SetSpec("ResourceClaim " + claim->Key(), claim->spec, wanted);
    }
    if (!claim->unserved.empty()) return NotServed("ResourceClaim " + claim->Key(), claim->unserved);
    if (std::ssize(claim->pods) >= kMaxPodsPerClaim && std::ranges::count(claim->pods, pod.uid) == 0)
      return unusable("is reserved for as many pods as a claim can be");
    wanted.allocated = true;
    wanted.grant.devices = claim->devices;
    wanted.nodes = claim->nodes;
    // Whatever the allocation says, a local device is of no use elsewhere.
    for (const AllocatedDevice& result : claim->devices) {
      const DeviceStore::Names nodes = store_.dra.NodesOf(PoolOf(result));
      if (wanted.nodes.empty() && nodes.size() == 1 && !nodes.contains(""))
        wanted.nodes = OnlyNode(*nodes.begin());
    }
    return std::nullopt;
  }

  // Whether another pod has the claim's devices already, although the claim does not show that.
  bool PinToOthers(const DeviceClaim& claim, WantedClaim& wanted) const {
    const auto pin = [&](const Pod& pod, const std::string& node, const std::vector<ClaimGrant>& grants) {
      const auto grant = std::ranges::find(grants, claim.name, &ClaimGrant::claim);
      const auto is_it = [&](const Member& member) { return member.pod->uid == pod.uid; };
      if (grant == grants.end() || pod.ns != claim.ns || grant->uid != claim.uid || pod.deadline ||
          std::ranges::any_of(members_, is_it))
        return false;
      wanted.allocated = true;
      wanted.grant.devices = grant->devices;
      wanted.nodes = OnlyNode(node);
      return true;
    };
    for (const PodPtr& pod : store_.GranteesOf(claim.Key())) {
      if (pin(*pod, pod->node, *pod->granted)) return true;
    }
    for (const auto& [id, reservation] : ledger_.reservations()) {
      for (const Hold& hold : reservation->holds) {
        if (pin(*hold.placement.pod, hold.placement.node, hold.placement.claims)) return true;
      }
    }
    return false;
  }

  std::optional<Reason> SetSpec(const std::string& what, const Immutable<DeviceClaimSpec>& own,
                                WantedClaim& wanted) {
    if (!own->problem.empty()) return NotServed(what, own->problem);
    if (const int64_t fewest = FewestDevices(*own); fewest > kMaxDevicesPerClaim) {
      return Reason{"CLAIM_UNUSABLE",
                    "its {} asks for {} devices, and a claim can have at most {}",
                    {what, fewest, kMaxDevicesPerClaim}};
    }
    DeviceClaimSpec spec = *own;
    for (DeviceRequest& request : spec.requests) {
      for (DeviceAlternative& alternative : request) {
        const auto found = store_.dra.classes.find(alternative.device_class);
        if (found == store_.dra.classes.end())
          return Reason{
              "CLAIM_MISSING", "the DeviceClass {} of {} does not exist", {alternative.device_class, what}};
        const DeviceClass& device_class = found->second;
        if (!device_class.problem.empty())
          return NotServed("DeviceClass " + found->first, device_class.problem);
        alternative.selectors.insert(alternative.selectors.begin(), device_class.selectors.begin(),
                                     device_class.selectors.end());
      }
    }
    wanted.spec = Immutable(std::move(spec));
    return std::nullopt;
  }

  std::optional<Reason> AddResources(const Pod& pod, WantedDevices& devices) const {
    std::map<std::string_view, std::vector<const ExtendedUse*>> uses;
    for (const ExtendedUse& use : pod.pending->extended_uses) {
      if (use.count > 0) uses[use.resource].push_back(&use);
    }
    int number = 0;
    for (auto& [resource, own] : uses) {
      const DeviceClass* device_class = store_.dra.ClassFor(resource);
      // No node advertises such a name, so only the class can serve it.
      if (resource.starts_with(kClassResourcePrefix)) {
        const std::string name(resource.substr(kClassResourcePrefix.size()));
        if (device_class == nullptr)
          return Reason{"CLAIM_MISSING",
                        "the DeviceClass {} of its resource {} does not exist",
                        {name, std::string(resource)}};
        if (!device_class->problem.empty()) return NotServed("DeviceClass " + name, device_class->problem);
      }
      if (device_class == nullptr || !device_class->problem.empty()) continue;
      // Init containers come last, and the greediest first, so that the others can borrow from it.
      std::ranges::stable_sort(own, {}, [](const ExtendedUse* use) {
        return std::pair(use->kind, use->kind == ContainerKind::kInit ? -use->count : 0);
      });
      WantedResource& wanted = devices.resources.emplace_back(WantedResource{std::string(resource)});
      std::vector<int32_t> starts;  // By request: the position from which a container keeps it.
      for (const ExtendedUse* use : own)
        AddUse(*use, absl::StrCat("container-", use->position, "-request-", number), *device_class, starts,
               wanted);
      ++number;
    }
    KeepClaimOfResources(pod, devices);
    return std::nullopt;
  }

  // A Bind that was cut short may have left one.
  void KeepClaimOfResources(const Pod& pod, WantedDevices& devices) const {
    if (devices.resources.empty()) return;
    for (const DeviceClaimPtr& claim : store_.dra.ClaimsReservedFor(pod.uid)) {
      if (!claim->extended || claim->owner != pod.uid || claim->ns != pod.ns || !claim->allocated ||
          claim->deleting)
        continue;
      WantedClaim wanted{.grant = {.claim = claim->name, .uid = claim->uid, .devices = claim->devices},
                         .allocated = true,
                         .nodes = claim->nodes,
                         .key = HoldingKey(pod.ns, pod.uid, {})};
      for (const WantedResource& resource : std::exchange(devices.resources, {})) {
        if (std::ranges::count(claim->devices, resource.mappings.front().request,
                               &AllocatedDevice::request) == 0)
          continue;
        devices.served.push_back(resource.resource);
        std::ranges::copy(resource.mappings, std::back_inserter(wanted.grant.mappings));
      }
      devices.claims.push_back(std::move(wanted));
      return;
    }
  }

  const absl::Span<const Member> members_;
  const Store& store_;
  const Ledger& ledger_;
};

bool MayWantDevices(const Member& member, const Store& store) {
  const Pod& pod = *member.pod;
  return pod.pending != nullptr &&
         (!pod.device_claims.empty() || (!store.dra.classes.empty() && !pod.pending->extended_uses.empty()));
}

}  // namespace

RuleLookup LookUpDevices(absl::Span<Member> members, const Store& store, const Ledger& ledger) {
  RuleLookup result;
  DeviceLookup lookup(members, store, ledger);
  absl::flat_hash_map<std::string, int> users;
  for (size_t i = 0; i < members.size(); ++i) {
    WantedDevices& devices = members[i].devices = {};
    if (!MayWantDevices(members[i], store)) continue;
    if (std::optional<Reason> refusal = lookup.Run(*members[i].pod, devices)) {
      result.refusals.emplace_back(i, *std::move(refusal));
      devices = {.refused = true};
    }
    for (const WantedClaim& claim : devices.claims) ++users[claim.key];
  }
  for (Member& member : members) {
    for (WantedClaim& claim : member.devices.claims) claim.shared = users[claim.key] > 1;
  }
  return result;
}

void GatherSharers(Request& request) {
  std::map<std::string_view, int32_t> gatherings;
  for (Member& member : request.members) {
    for (const WantedClaim& claim : member.devices.claims) {
      if (!claim.shared || claim.allocated || claim.spec->requests.empty()) continue;
      const auto [gathering, added] = gatherings.try_emplace(claim.key, request.gatherings.size());
      member.gatherings.push_back(gathering->second);
      if (!added) continue;
      const DomainLevel node{.name = "node, for the ResourceClaim that they share",
                             .path = {{.keys = {std::string(kNodeNameField)}}}};
      request.gatherings.push_back({.levels = {node}, .required = true});
    }
  }
}

bool DevicesStand(const Request& request, const Store& store, const Ledger& ledger) {
  if (std::ranges::all_of(request.members, [](const Member& member) { return member.devices.empty(); }))
    return true;
  std::vector<Member> now;
  for (const Member& member : request.members) now.push_back({.pod = member.pod});
  LookUpDevices(absl::MakeSpan(now), store, ledger);
  return std::ranges::equal(request.members, now, [](const Member& before, const Member& after) {
    const auto same = [](const WantedClaim& a, const WantedClaim& b) {
      return a.grant == b.grant && a.spec == b.spec;
    };
    return before.devices.refused || (std::ranges::equal(before.devices.claims, after.devices.claims, same) &&
                                      before.devices.resources == after.devices.resources);
  });
}

}  // namespace cardroom
