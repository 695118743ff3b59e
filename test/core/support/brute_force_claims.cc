#include "test/core/support/brute_force_claims.h"

#include <algorithm>
#include <deque>
#include <set>

#include "absl/strings/str_cat.h"

namespace cardroom::testing {
namespace {

bool Covers(const DeviceConstraint& constraint, const DeviceAlternative& request) {
  return constraint.requests.empty() ||
         std::ranges::any_of(constraint.requests, [&](const std::string& name) {
           return request.name == name || request.name.starts_with(name + "/");
         });
}

const DeviceAttribute* AttributeFor(const DeviceConstraint& constraint, const ListedDevice& device) {
  for (const DeviceAttribute& attribute : device.published->attributes) {
    if (attribute.domain == constraint.domain && attribute.name == constraint.name) return &attribute;
  }
  return nullptr;
}

// One request for each container that lasts, and a last one for the greediest init container that cannot
// borrow the request of a single container which starts later.
DeviceClaimSpec SpecOfExtendedUses(const Pod& pod, const DeviceClass& device_class) {
  const std::vector<ExtendedUse>& uses = pod.pending->extended_uses;
  DeviceClaimSpec spec;
  const auto add = [&](int64_t count) {
    spec.requests.push_back({{.name = absl::StrCat(spec.requests.size()),
                              .device_class = device_class.name,
                              .count = static_cast<int32_t>(count)}});
  };
  int64_t lacking = 0;
  for (const ExtendedUse& use : uses) {
    if (use.kind != ContainerKind::kInit) {
      add(use.count);
      continue;
    }
    const auto lends = [&](const ExtendedUse& other) {
      return other.kind != ContainerKind::kInit && other.position > use.position && other.count >= use.count;
    };
    if (std::ranges::none_of(uses, lends)) lacking = std::max(lacking, use.count);
  }
  if (lacking > 0) add(lacking);
  return spec;
}

// The grant with its requests named as in SpecOfExtendedUses, going by its mappings. Nothing if a container
// lacks devices or has several mappings, or if two that run together have the same request.
std::optional<ClaimGrant> ByMappings(const Pod& pod, const DeviceClass& device_class, ClaimGrant grant) {
  std::map<std::string, size_t> numbers;
  for (const ExtendedUse& use : pod.pending->extended_uses) {
    if (std::ranges::count(grant.mappings, use.container, &ExtendedMapping::container) != 1)
      return std::nullopt;
    int64_t count = 0;
    for (const ExtendedMapping& mapping : grant.mappings) {
      if (mapping.container != use.container) continue;
      if (mapping.resource != use.resource || mapping.device_class != device_class.name) return std::nullopt;
      count += std::ranges::count(grant.devices, mapping.request, &AllocatedDevice::request);
      if (use.kind != ContainerKind::kInit && !numbers.emplace(mapping.request, numbers.size()).second)
        return std::nullopt;
    }
    if (count < use.count) return std::nullopt;
  }
  for (AllocatedDevice& result : grant.devices)
    result.request = absl::StrCat(numbers.emplace(result.request, numbers.size()).first->second);
  return grant;
}

}  // namespace

// The claims of some pending pods on one node.
class ClaimRules::Attempt {
 public:
  Attempt(const ClaimRules& rules, const Node& node, const Pods& staying, const Pods& members)
      : rules_(rules), devices_(rules.devices_.at(node.name)) {
    std::set<const Allocation*> joined;
    for (const Pod* pod : members) {
      for (const DeviceClaimRef& ref : pod->device_claims) {
        if (const Allocation* allocation = rules.AllocationOf(*pod, ref)) {
          joined.insert(allocation);
          possible_ = possible_ && allocation->node == node.name;
        } else if (std::ranges::count(wanted_, ref.claim, &Wanted::key) == 0) {
          const auto claim = std::ranges::find(rules.world_.device_claims, ref.claim, &DeviceClaim::name);
          wanted_.push_back({ref.claim, *claim->spec});
        }
      }
      if (const DeviceClass* meant = rules.ClassMeant(node, *pod))
        wanted_.push_back({"/" + pod->name, SpecOfExtendedUses(*pod, *meant)});
    }
    if (possible_) TakeStock(node, staying, joined);
  }

  // The names of the first alternatives, in order, with which every request can be met.
  std::optional<std::vector<std::string>> Earliest() {
    needs_.clear();
    if (!possible_ || !Choose(0, 0)) return std::nullopt;
    std::vector<std::string> names;
    for (const Need& need : needs_) names.push_back(need.request->name);
    return names;
  }

  // Takes exactly what is granted, by claim, or by "/" and the pod's name. Says what is wrong.
  std::string Replay(const std::map<std::string, ClaimGrant>& grants, std::vector<std::string>& chosen) {
    if (!possible_) return "an allocated claim cannot be joined";
    for (const Wanted& wanted : wanted_) {
      const std::vector<AllocatedDevice>& results = grants.at(wanted.key).devices;
      const size_t before = taken_.size();
      for (const DeviceRequest& request : wanted.spec.requests) {
        const auto given = std::ranges::find_if(request, [&](const DeviceAlternative& one) {
          return std::ranges::count(results, one.name, &AllocatedDevice::request) > 0;
        });
        if (given == request.end()) return "nothing is given for " + request.front().name;
        chosen.push_back(given->name);
        if (!TakeGiven(needs_.emplace_back(NeedFor(wanted, *given)), results))
          return absl::StrCat("the devices of ", wanted.key, " for ", given->name, " are wrong or not free");
      }
      if (taken_.size() - before != results.size())
        return wanted.key + " has devices that it did not ask for";
    }
    return "";
  }

  // For each request, with its claim's key: by its largest alternative, of those that have enough devices.
  std::vector<std::pair<std::string, int64_t>> MostShares() const {
    std::vector<std::pair<std::string, int64_t>> shares;
    for (const Wanted& wanted : wanted_) {
      for (const DeviceRequest& request : wanted.spec.requests) {
        int64_t most = 0;
        for (const DeviceAlternative& alternative : request) {
          Need need = NeedFor(wanted, alternative);
          std::erase_if(need.options, [&](const Option& option) {
            return !IsOpenTo(*option.device, alternative) || !KeepsConstraints(need, *option.device);
          });
          if (need.options.size() < need.count || alternative.admin) continue;
          for (const Option& option : need.options) {
            most = std::max(most, static_cast<int64_t>(need.count) *
                                      ShareOfUse(devices_, {option.device, &option.result}, kTeamCard));
          }
        }
        shares.emplace_back(wanted.key, most);
      }
    }
    return shares;
  }

 private:
  struct Wanted {
    std::string key;
    DeviceClaimSpec spec;
  };
  struct Option {
    const ListedDevice* device;
    AllocatedDevice result;
  };
  struct Need {
    const Wanted* wanted;
    const DeviceAlternative* request;
    std::vector<Option> options;
    size_t count;
  };
  struct Taken {
    const Need* need;
    const Option* option;
  };

  // A claim that is joined stays, so it must leave room for the holds that count on its pods' leaving. One
  // that only a hold has so far must also have its room already.
  void TakeStock(const Node& node, const Pods& staying, const std::set<const Allocation*>& joined) {
    const auto stays = [&](const Pod* pod) { return std::ranges::count(staying, pod) > 0; };
    const auto lasts = [&](const Pod* pod) { return stays(pod) && pod->deadline.value_or(kNow) <= kNow; };
    std::vector<DeviceUse> due_now;
    std::vector<DeviceUse> due_later;
    const auto append = [](const Allocation& from, std::vector<DeviceUse>& to) {
      to.insert(to.end(), from.uses.begin(), from.uses.end());
    };
    for (const Allocation& one : rules_.allocations_) {
      if (one.node != node.name) continue;
      for (const DeviceUse& use : one.uses) {
        if (one.stored != nullptr) occupied_.insert(use.device);
      }
      if (joined.contains(&one) || one.fixed || std::ranges::any_of(one.users, stays))
        append(one, joined.contains(&one) && one.stored == nullptr ? due_now : now_);
      if (one.fixed || std::ranges::any_of(one.users, lasts)) {
        append(one, later_);
      } else if (joined.contains(&one)) {
        append(one, due_later);
      }
    }
    for (const auto& [due, uses] : {std::pair(&due_now, &now_), {&due_later, &later_}}) {
      for (const DeviceUse& use : *due) {
        possible_ = possible_ && FitsBeside(*uses, use);
        uses->push_back(use);
      }
    }
  }

  Need NeedFor(const Wanted& wanted, const DeviceAlternative& request) const {
    const DeviceClass& device_class =
        *std::ranges::find(rules_.world_.device_classes, request.device_class, &DeviceClass::name);
    Need need{&wanted, &request};
    for (const ListedDevice& device : devices_) {
      if (auto result = ResultOn(device, request, device_class))
        need.options.push_back({&device, std::move(*result)});
    }
    need.count = request.all ? std::max<size_t>(need.options.size(), 1) : request.count;
    return need;
  }

  bool KeepsConstraints(const Need& need, const ListedDevice& device) const {
    for (const DeviceConstraint& constraint : need.wanted->spec.constraints) {
      if (!Covers(constraint, *need.request)) continue;
      const DeviceAttribute* own = AttributeFor(constraint, device);
      if (own == nullptr) return false;
      for (const Taken& other : taken_) {
        if (other.need->wanted != need.wanted || !Covers(constraint, *other.need->request)) continue;
        const bool equal = AttributeFor(constraint, *other.option->device)->value == own->value;
        if (equal == constraint.distinct) return false;
      }
    }
    return true;
  }

  bool Take(const Need& need, const Option& option) {
    const ListedDevice& device = *option.device;
    int of_claim = 0;
    for (const Taken& other : taken_) {
      if (other.need->wanted != need.wanted) continue;
      if (other.option->device == &device && (other.need == &need || !device.published->shareable))
        return false;
      ++of_claim;
    }
    if (of_claim == 32 || !IsOpenTo(device, *need.request) || !KeepsConstraints(need, device)) return false;
    if (!need.request->admin) {
      const DeviceUse use{&device, &option.result};
      if (!FitsBeside(now_, use) || !FitsBeside(later_, use)) return false;
      if (!occupied_.contains(&device) && !CountersHold(now_, device)) return false;
      now_.push_back(use);
      later_.push_back(use);
    }
    taken_.push_back({&need, &option});
    return true;
  }

  void GiveBack() {
    if (!taken_.back().need->request->admin) {
      now_.pop_back();
      later_.pop_back();
    }
    taken_.pop_back();
  }

  bool TakeGiven(const Need& need, const std::vector<AllocatedDevice>& results) {
    size_t count = 0;
    for (const AllocatedDevice& result : results) {
      if (result.request != need.request->name) continue;
      const auto option = std::ranges::find(need.options, result, &Option::result);
      if (option == need.options.end() || !Take(need, *option)) return false;
      ++count;
    }
    return count == need.count;
  }

  // Whether the needs from `next` on can be met. The devices of one are tried in ascending order only.
  bool CanMeet(size_t next, size_t have = 0, size_t from = 0) {
    if (next == needs_.size()) return true;
    const Need& need = needs_[next];
    if (have == need.count) return CanMeet(next + 1);
    for (size_t at = from; at < need.options.size(); ++at) {
      if (!Take(need, need.options[at])) continue;
      const bool met = CanMeet(next, have + 1, at + 1);
      GiveBack();
      if (met) return true;
    }
    return false;
  }

  bool Choose(size_t claim, size_t request) {
    if (claim == wanted_.size()) return true;
    const Wanted& wanted = wanted_[claim];
    if (request == wanted.spec.requests.size()) return Choose(claim + 1, 0);
    for (const DeviceAlternative& alternative : wanted.spec.requests[request]) {
      needs_.push_back(NeedFor(wanted, alternative));
      if (CanMeet(0) && Choose(claim, request + 1)) return true;
      needs_.pop_back();
    }
    return false;
  }

  const ClaimRules& rules_;
  const std::vector<ListedDevice>& devices_;
  std::vector<Wanted> wanted_;
  bool possible_ = true;
  std::set<const ListedDevice*> occupied_;  // Not by holds alone, which may still be waiting for it.
  std::vector<DeviceUse> now_;
  std::vector<DeviceUse> later_;  // Once the terminating pods have gone too.
  std::deque<Need> needs_;
  std::vector<Taken> taken_;
};

ClaimRules::ClaimRules(const World& world) : world_(world) {
  for (const Node& node : world.nodes) devices_[node.name] = DevicesOn(world, node.name);
  for (const DeviceClaim& claim : world.device_claims) {
    for (const std::string& uid : claim.pods) {
      if (std::ranges::count(world.pods, uid, &Pod::uid) + std::ranges::count(remnants_, uid, &Pod::uid) > 0)
        continue;
      Pod& remnant = remnants_.emplace_back(PodBuilder(uid, 0).On(claim.devices.front().pool).Terminating());
      remnant.kind = PodKind::kRemnant;
    }
  }
  for (const DeviceClaim& claim : world.device_claims) {
    if (claim.allocated) AddStored(claim);
  }
  for (const Pod& pod : world.pods) {
    if (pod.kind == PodKind::kPlaceholder && pod.granted) {
      for (const ClaimGrant& grant : *pod.granted) AddHeld(pod, grant);
    }
    if (pod.pending == nullptr || pod.pending->extended_uses.empty()) continue;
    PendingSpec pending = *pod.pending;
    pending.gpu.clear();
    Pod& bare = without_resource_[pod.name] = pod;
    bare.pending = std::make_shared<const PendingSpec>(std::move(pending));
    bare.requests.devices.clear();
    bare.requests.extended.clear();
  }
}

ClaimRules::Allocation& ClaimRules::Add(Allocation allocation) {
  for (const AllocatedDevice& result : *allocation.results) {
    const ListedDevice* device = DeviceOf(devices_[allocation.node], result);
    if (device != nullptr && !result.admin) allocation.uses.push_back({device, &result});
  }
  return allocations_.emplace_back(std::move(allocation));
}

// Every pool here is named after its node.
void ClaimRules::AddStored(const DeviceClaim& claim) {
  Allocation& added = Add({&claim, claim.ns, claim.name, &claim.devices, claim.devices.front().pool});
  added.fixed = !claim.finalizer || claim.other_consumers || claim.pods.empty();
  for (const std::vector<Pod>* pods : {&world_.pods, &std::as_const(remnants_)}) {
    for (const Pod& pod : *pods) {
      const bool listed = std::ranges::count(claim.pods, pod.uid) > 0;
      if (pod.node == added.node &&
          (listed || std::ranges::count(pod.device_claims, claim.name, &DeviceClaimRef::claim) > 0))
        added.users.push_back(&pod);
      added.fixed = added.fixed || (listed && pod.node != added.node);
    }
  }
}

void ClaimRules::AddHeld(const Pod& hold, const ClaimGrant& grant) {
  const auto known = std::ranges::find(allocations_, grant.claim, &Allocation::claim);
  const bool joins = !grant.claim.empty() && known != allocations_.end();
  (joins ? *known : Add({nullptr, hold.ns, grant.claim, &grant.devices, hold.node})).users.push_back(&hold);
}

const ClaimRules::Allocation* ClaimRules::AllocationOf(const Pod& pod, const DeviceClaimRef& ref) const {
  const auto found = std::ranges::find_if(
      allocations_, [&](const Allocation& one) { return one.claim == ref.claim && one.ns == pod.ns; });
  return found == allocations_.end() ? nullptr : &*found;
}

const DeviceClass* ClaimRules::ClassMeant(const Node& node, const Pod& pod) const {
  if (pod.pending->extended_uses.empty() || devices_.at(node.name).empty()) return nullptr;
  const std::string& resource = pod.pending->extended_uses.front().resource;
  for (const auto* listed : {&node.allocatable.devices, &node.allocatable.extended}) {
    for (const NamedAmount& advertised : *listed) {
      if (advertised.name == resource && advertised.amount > 0) return nullptr;
    }
  }
  const DeviceClass* newest = nullptr;
  for (const DeviceClass& one : world_.device_classes) {
    if (one.extended_resource == resource && (newest == nullptr || one.created > newest->created))
      newest = &one;
  }
  return newest;
}

ClaimRules::Pods ClaimRules::AsReadOn(const Node& node, const Pods& members) const {
  Pods read = members;
  for (const Pod*& pod : read) {
    if (ClassMeant(node, *pod) != nullptr) pod = &without_resource_.at(pod->name);
  }
  return read;
}

bool ClaimRules::CanAllocate(const Node& node, const Pods& staying, const Pods& members) const {
  return Attempt(*this, node, staying, members).Earliest().has_value();
}

bool ClaimRules::KeepsSharersTogether(const std::vector<std::pair<const Pod*, const Node*>>& placed) {
  std::map<std::string, const Node*> nodes;
  for (const auto& [pod, node] : placed) {
    for (const DeviceClaimRef& ref : pod->device_claims) {
      if (nodes.emplace(ref.claim, node).first->second != node) return false;
    }
  }
  return true;
}

std::string ClaimRules::Check(const Node& node, const Pods& staying,
                              const std::vector<const Placement*>& placed) const {
  Pods members;
  std::map<std::string, ClaimGrant> grants;
  for (const Placement* placement : placed) {
    const Pod& pod = *members.emplace_back(placement->pod.get());
    const DeviceClass* meant = ClassMeant(node, pod);
    if (placement->claims.size() != pod.device_claims.size() + (meant != nullptr ? 1 : 0))
      return pod.name + " has not one grant for each claim";
    for (const DeviceClaimRef& ref : pod.device_claims) {
      const auto grant = std::ranges::find(placement->claims, ref.name, &ClaimGrant::ref);
      const auto claim = std::ranges::find(world_.device_claims, ref.claim, &DeviceClaim::name);
      if (grant == placement->claims.end() || grant->claim != ref.claim || grant->uid != claim->uid)
        return pod.name + " has no grant for " + ref.claim;
      const Allocation* allocation = AllocationOf(pod, ref);
      const ClaimGrant& first = grants.emplace(ref.claim, *grant).first->second;
      if (grant->devices != (allocation != nullptr ? *allocation->results : first.devices))
        return ref.claim + " is allocated twice";
    }
    if (meant == nullptr) continue;
    const auto grant = std::ranges::find(placement->claims, "", &ClaimGrant::ref);
    const auto renamed = grant == placement->claims.end() ? std::nullopt : ByMappings(pod, *meant, *grant);
    if (!renamed) return pod.name + " has wrong mappings";
    grants["/" + pod.name] = *renamed;
  }
  std::vector<std::string> chosen;
  const std::string fault = Attempt(*this, node, staying, members).Replay(grants, chosen);
  if (!fault.empty() || members.size() > 1) return fault;
  return Attempt(*this, node, staying, members).Earliest() == chosen ? "" : "an earlier alternative fits";
}

std::vector<std::pair<int64_t, int64_t>> ClaimRules::ClaimsOf(const Pod& pod, int64_t card) const {
  std::vector<std::pair<int64_t, int64_t>> claims;
  for (const Allocation& one : allocations_) {
    if (std::ranges::count(one.users, &pod) == 0) continue;
    auto& [whole, pods] = claims.emplace_back();
    for (const DeviceUse& use : one.uses) whole += ShareOfUse(devices_.at(one.node), use, card);
    pods = std::ranges::count_if(one.users, [](const Pod* user) {
      return user->kind != PodKind::kRemnant && user->kind != PodKind::kPlaceholder;
    });
  }
  return claims;
}

int64_t ClaimRules::ShareOf(const Pod& pod) const {
  int64_t share = 0;
  for (const auto& [whole, pods] : ClaimsOf(pod, 1000)) share += (whole + pods - 1) / pods;
  return share;
}

std::vector<std::pair<std::string, int64_t>> ClaimRules::MostShares(const Node& node, const Pod& pod) const {
  return Attempt(*this, node, {}, {&pod}).MostShares();
}

std::string OverCommittedDevice(const World& world) {
  for (const Node& node : world.nodes) {
    const std::vector<ListedDevice> devices = DevicesOn(world, node.name);
    std::vector<DeviceUse> uses;
    for (const DeviceClaim& claim : world.device_claims) {
      for (const AllocatedDevice& result : claim.devices) {
        const DeviceUse use{DeviceOf(devices, result), &result};
        if (use.device == nullptr || result.admin) continue;
        if (!FitsBeside(uses, use)) return result.Id();
        uses.push_back(use);
      }
    }
  }
  return "";
}

}  // namespace cardroom::testing
