#include "core/fit/claim_options.h"

#include <algorithm>
#include <cmath>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/view/device_match.h"

namespace cardroom {
namespace {

bool AdvertisesResource(const NodeState& node, const std::string& resource) {
  const int at = node.FindExtended(resource);
  return node.node->allocatable.DeviceAmount(resource) > 0 ||
         (at >= 0 && node.node->allocatable.extended[at].amount > 0);
}

bool Constrains(const DeviceConstraint& constraint, const DeviceAlternative& alternative) {
  const std::string request = alternative.name.substr(0, alternative.name.find('/'));
  return constraint.requests.empty() || std::ranges::count(constraint.requests, alternative.name) > 0 ||
         std::ranges::count(constraint.requests, request) > 0;
}

std::vector<int32_t> ValuesOf(const DeviceConstraint& constraint, const DeviceTable& table) {
  std::vector<const DeviceAttribute*> distinct;
  std::vector<int32_t> values;
  for (const DeviceTable::Device& device : table.devices) {
    const std::vector<DeviceAttribute>& attributes = device.published->attributes;
    const auto own = std::ranges::find_if(attributes, [&](const DeviceAttribute& attribute) {
      return attribute.name == constraint.name && attribute.domain == constraint.domain;
    });
    if (own == attributes.end()) {
      values.push_back(-1);
      continue;
    }
    const auto like = std::ranges::find(distinct, own->value, &DeviceAttribute::value);
    values.push_back(static_cast<int32_t>(like - distinct.begin()));
    if (like == distinct.end()) distinct.push_back(&*own);
  }
  return values;
}

void GroupByUnit(AlternativeOptions& own) {
  std::ranges::stable_sort(own.options, {}, &DeviceOption::unit);
  for (int32_t i = 0; i < std::ssize(own.options); ++i) {
    const DeviceOption& option = own.options[i];
    if (i == 0 || own.options[i - 1].unit != option.unit) own.units.push_back({i, i, option.uses});
    UnitOptions& unit = own.units.back();
    ++unit.end;
    CounterUses least;
    for (const CounterUse& use : unit.least) {
      const auto* same = std::ranges::find(option.uses, use.counter, &CounterUse::counter);
      if (same != option.uses.end()) least.push_back({use.counter, std::min(use.amount, same->amount)});
    }
    unit.least = std::move(least);
  }
  for (UnitOptions& unit : own.units) {
    if (unit.end - unit.first == 1) unit.least.clear();
  }
}

// Why there are too few options.
struct Lack {
  std::string text;
  double part = 1;
};

// Of the devices that are no options, the one that has passed the most checks.
class ClosestDevice {
 public:
  // The checks are the selectors, one by one, then the capacity, and then all the rest.
  explicit ClosestDevice(const DeviceAlternative& alternative)
      : selectors_(static_cast<double>(alternative.selectors.size())) {}

  void FailsSelector(size_t position, const DeviceSelector& selector) {
    if (!Beats(static_cast<double>(position))) return;
    const std::vector<std::string> words =
        absl::StrSplit(selector.expression(), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
    fault_ = "does not pass the selector " + absl::StrJoin(words, " ");
  }
  void Lacks(CapacityLack lack) {
    if (Beats(selectors_ + lack.part)) fault_ = std::move(lack.text);
  }
  void Matches(std::string fault) {
    if (Beats(selectors_ + 2)) fault_ = std::move(fault);
  }

  const std::string& fault() const { return fault_; }  // Empty if there is no such device.
  bool selected() const { return passed_ >= selectors_; }
  bool matches() const { return passed_ > selectors_ + 1; }
  double nearness() const { return (passed_ + 1) / (selectors_ + 4); }  // From 0 to below 1.

 private:
  bool Beats(double passed) { return passed > std::exchange(passed_, std::max(passed, passed_)); }

  const double selectors_;
  double passed_ = -1;
  std::string fault_;
};

class OptionsBuilder {
 public:
  OptionsBuilder(const Member& member, const NodeState& node)
      : member_(member), node_(node), table_(node.has_devices ? *node.dra.table : EmptyTable()) {}

  ClaimOptions Run() {
    const WantedDevices& wanted = member_.devices;
    if (wanted.refused) all_.lack = "its claims cannot be allocated";
    all_.likeness.resize(table_.devices.size());
    for (int claim = 0; claim < std::ssize(wanted.claims); ++claim) {
      if (!wanted.claims[claim].allocated)
        AddClaim(claim, *wanted.claims[claim].spec, wanted.claims[claim].shared);
    }
    ChooseResources();
    for (const WantedResource& resource : wanted.resources) {
      if (!all_.Serves(resource.resource)) continue;
      for (const DeviceRequest& request : resource.requests)
        AddRequest({.claim = static_cast<int>(wanted.claims.size())}, request, {}, 0);
    }
    // The members that have a shared claim get its devices once, so those come before each one's own.
    std::ranges::stable_partition(all_.requests, &RequestOptions::shared);
    if (!all_.error.empty()) all_.lack = all_.error;
    return std::move(all_);
  }

 private:
  static const DeviceTable& EmptyTable() {
    static const auto* const kTable = new DeviceTable;
    return *kTable;
  }

  // A claim stands for the names of GPUs only if it can for them all, as whole GPUs of any identity.
  void ChooseResources() {
    const Pod& pod = *member_.pod;
    all_.resources = member_.devices.served;
    for (const WantedResource& resource : member_.devices.resources) {
      if (node_.has_devices && !AdvertisesResource(node_, resource.resource))
        all_.resources.push_back(resource.resource);
    }
    const GpuRequest* plain = RequestIn(pod, &kPlainGpus);
    all_.for_cards = plain != nullptr && plain->filter.ids.empty() && !pod.requests.devices.empty() &&
                     std::ranges::all_of(pod.requests.devices, [&](const NamedAmount& wanted) {
                       return wanted.amount == 0 || all_.Serves(wanted.name);
                     });
    if (all_.for_cards || pod.pending->gpu.empty()) return;
    std::erase_if(all_.resources,
                  [&](const std::string& name) { return pod.requests.DeviceAmount(name) > 0; });
  }

  void AddClaim(int claim, const DeviceClaimSpec& spec, bool shared) {
    const auto first = static_cast<int>(all_.constraints.size());
    for (const DeviceConstraint& constraint : spec.constraints) {
      all_.constraints.push_back({&constraint, ValuesOf(constraint, table_)});
      for (size_t i = 0; i < all_.likeness.size(); ++i)
        all_.likeness[i] = absl::HashOf(all_.likeness[i], all_.constraints.back().values[i]);
    }
    for (const DeviceRequest& request : spec.requests)
      AddRequest({.claim = claim, .shared = shared}, request, spec.constraints, first);
  }

  void AddRequest(RequestOptions own, const DeviceRequest& request,
                  absl::Span<const DeviceConstraint> constraints, int first_constraint) {
    Lack first_lack;
    for (int rank = 0; rank < std::ssize(request); ++rank) {
      AlternativeOptions options{.alternative = &request[rank], .rank = rank};
      for (int i = 0; i < std::ssize(constraints); ++i) {
        if (Constrains(constraints[i], request[rank])) options.constraints.push_back(first_constraint + i);
      }
      const Lack lack = ListOptions(own.claim, options);
      if (rank == 0) first_lack = lack;
      if (lack.text.empty()) own.alternatives.push_back(std::move(options));
    }
    all_.whole_only = all_.whole_only && request.size() == 1;
    if (own.alternatives.empty() && all_.lack.empty()) {
      all_.lack = absl::StrCat(NameOfRequest(member_, own.claim, request.front()), " ", first_lack.text);
      // A node that serves the requests before this one is nearer than any that does not.
      all_.lack_part = std::ldexp(1 + first_lack.part, -1 - static_cast<int>(all_.requests.size()));
    }
    all_.requests.push_back(std::move(own));
  }

  // Why a device that the request matches is no option. Empty if it is one.
  std::string FaultOf(int32_t position, const AlternativeOptions& own) const {
    const DeviceTable::Device& device = table_.devices[position];
    if (!device.problem.empty()) return device.problem;
    if (const Taint* taint = FindUntolerated(*own.alternative, device.taints))
      return absl::StrCat("has the taint ", taint->key, ", which the claim does not tolerate");
    for (const int i : own.constraints) {
      const DeviceConstraint& constraint = *all_.constraints[i].spec;
      if (all_.constraints[i].values[position] < 0)
        return absl::StrCat("lacks the attribute ", constraint.domain, "/", constraint.name,
                            " of a constraint");
    }
    return "";
  }

  void Consider(int32_t position, int claim, AlternativeOptions& own, ClosestDevice& closest) {
    const DeviceAlternative& alternative = *own.alternative;
    const DeviceTable::Device& device = table_.devices[position];
    const absl::StatusOr<size_t> passed = SelectorsPassed(alternative, *device.published);
    if (!passed.ok()) {
      if (device.pool_ready && all_.error.empty()) all_.error = std::string(passed.status().message());
      return;
    }
    if (*passed < alternative.selectors.size())
      return closest.FailsSelector(*passed, *alternative.selectors[*passed]);
    const std::optional<AllocatedDevice> result = ResultFor(alternative, device);
    if (!result) return closest.Lacks(WhyNoResult(alternative, *device.published));
    if (device.pool_ready && !device.problem.empty()) {
      all_.unserved =
          absl::StrCat(NameOfRequest(member_, claim, alternative), " matches a device that ", device.problem);
    }
    if (std::string fault = FaultOf(position, own); !fault.empty()) return closest.Matches(std::move(fault));
    AddOption(position, *result, own);
  }

  // The text is empty if there are enough.
  Lack ListOptions(int claim, AlternativeOptions& own) {
    const DeviceAlternative& alternative = *own.alternative;
    ClosestDevice closest(alternative);
    for (int32_t i = 0; i < std::ssize(table_.devices); ++i) Consider(i, claim, own, closest);
    GroupByUnit(own);
    const auto found = static_cast<int>(own.options.size());
    own.count = alternative.all ? std::max(found, 1) : alternative.count;
    if (own.count > kMaxDevicesPerClaim)
      return {absl::StrCat("needs more than ", kMaxDevicesPerClaim, " devices")};
    if (own.count <= found && !(alternative.all && closest.matches())) return {};
    Lack lack{absl::StrCat("needs ", alternative.all ? "all matching devices" : Counted(own.count, "device"),
                           ", and the node has ", found, " that would do"),
              1 - (found + closest.nearness()) / (own.count + 1)};
    if (!closest.fault().empty() && (found == 0 || closest.selected()))
      absl::StrAppend(&lack.text, found == 0 ? "; the closest " : "; another ", closest.fault());
    return lack;
  }

  void AddOption(int32_t position, const AllocatedDevice& result, AlternativeOptions& own) {
    const DeviceTable::Device& device = table_.devices[position];
    std::vector<CounterUse> uses;
    table_.AddUses(position, result, uses);
    own.options.push_back({.device = position,
                           .unit = device.unit,
                           .holding = result.admin ? -1 : device.holding,
                           .shared = device.published->shareable,
                           .exclusive = !device.published->shareable && !result.admin,
                           .uses = {uses.begin(), uses.end()}});
    all_.whole_only = all_.whole_only && !result.shared && device.set_uses.empty();
    uint64_t& likeness = all_.likeness[position];
    likeness = absl::HashOf(likeness, own.alternative, result.shared);
    for (const CounterUse& use : uses) {
      if (use.counter >= device.counter)
        likeness = absl::HashOf(likeness, use.counter - device.counter, use.amount);
    }
  }

  const Member& member_;
  const NodeState& node_;
  const DeviceTable& table_;
  ClaimOptions all_;
};

}  // namespace

MemberClaims::MemberClaims(const Member& member) : member_(member) {
  const auto note = [&](const std::vector<DeviceRequest>& requests) {
    for (const DeviceRequest& request : requests) {
      for (const DeviceAlternative& alternative : request) {
        for (const DeviceSelectorPtr& selector : alternative.selectors) selectors_.push_back(selector.get());
      }
    }
  };
  for (const WantedClaim& claim : wanted().claims) {
    joins_ = joins_ || claim.allocated;
    if (!claim.allocated) note(claim.spec->requests);
  }
  for (const WantedResource& resource : wanted().resources) note(resource.requests);
}

const std::vector<MemberClaims::Read>& MemberClaims::AttributesRead(const NodeState& node) const {
  const auto [all, added] = read_by_layout_.try_emplace(node.device_layout);
  for (int i = 0; added && i < std::ssize(node.attribute_values); ++i) {
    const std::string& name = node.dra.table->attributes[i].name;
    Read read{.position = i, .texts = std::vector<uint64_t>()};
    bool any = false;
    for (const DeviceSelector* selector : selectors_) {
      if (!selector->MayRead(name)) continue;
      any = true;
      const std::vector<std::string>* texts = selector->TextsComparedWith(name);
      if (texts == nullptr) read.texts.reset();
      if (!read.texts) break;
      for (const std::string& text : *texts) read.texts->push_back(absl::HashOf(text));
    }
    if (read.texts) std::ranges::sort(*read.texts);
    if (any) all->second.push_back(std::move(read));
  }
  return all->second;
}

// Nodes of one kind have the same options. `by_texts` makes fewer kinds, and takes longer.
uint64_t MemberClaims::KindOf(const NodeState& node, bool by_texts) const {
  uint64_t kind = node.device_layout;
  if (!node.has_devices) return kind;
  for (const Read& read : AttributesRead(node)) {
    if (!by_texts || !read.texts) {
      kind = absl::HashOf(kind, node.attribute_values[read.position]);
      continue;
    }
    const std::vector<uint64_t>& own = node.dra.table->attributes[read.position].texts;
    for (size_t i = 0; i < own.size(); ++i) {
      if (std::ranges::binary_search(*read.texts, own[i]))
        kind = absl::HashOf(kind, read.position, i, own[i]);
    }
  }
  for (const WantedResource& resource : wanted().resources)
    kind = absl::HashOf(kind, AdvertisesResource(node, resource.resource));
  return kind;
}

const ClaimOptions& MemberClaims::Find(const NodeState& node) const {
  const ClaimOptions*& options = by_values_[KindOf(node, /*by_texts=*/false)];
  if (options == nullptr) {
    std::unique_ptr<const ClaimOptions>& built = by_texts_[KindOf(node, /*by_texts=*/true)];
    if (built == nullptr) built = std::make_unique<const ClaimOptions>(OptionsBuilder(member_, node).Run());
    options = built.get();
  }
  if (node.id >= std::ssize(by_node_)) by_node_.resize(2 * node.id + 1);
  return *(by_node_[node.id] = options);
}

HoldingList MemberClaims::JoinedOn(const NodeState& node) const {
  HoldingList joined;
  for (const WantedClaim& claim : wanted().claims) {
    const int32_t holding = claim.allocated ? node.dra.FindHolding(claim.key, claim.grant.devices) : -1;
    if (holding >= 0) std::ranges::copy(node.dra.WithDevices(holding), std::back_inserter(joined));
  }
  return joined;
}

bool AlikeInClaims(const WantedDevices& a, const WantedDevices& b) {
  const auto alike = [](const WantedClaim& x, const WantedClaim& y) {
    return x.allocated || x.shared || y.allocated || y.shared ? x.key == y.key : x.spec == y.spec;
  };
  return a.refused == b.refused && a.resources == b.resources && a.served == b.served &&
         std::ranges::equal(a.claims, b.claims, alike);
}

std::string NameOfRequest(const Member& member, int claim, const DeviceAlternative& alternative) {
  if (claim == std::ssize(member.devices.claims))
    return "its request of DeviceClass " + alternative.device_class;
  return absl::StrCat("request ", alternative.name, " of its claim ", member.devices.claims[claim].grant.ref);
}

}  // namespace cardroom
