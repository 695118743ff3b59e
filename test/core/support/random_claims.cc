#include "test/core/support/random_claims.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_cat.h"
#include "test/core/support/brute_force_devices.h"
#include "test/core/support/claims.h"

namespace cardroom::testing {
namespace {

constexpr char kChannelDriver[] = "channel.example";
constexpr char kOtherResource[] = "example.com/gpu";
constexpr int64_t kOne = 1000;

enum class Cut : uint8_t { kWhole, kShared, kPartitions, kSharedPartitions };

// What the nodes of one world have in common.
struct Theme {
  Cut cut = Cut::kWhole;
  bool nics = false;
  bool channels = false;
  bool taints = false;
  bool other_cards = false;
  std::string resource;  // An extended one that stands for the class "gpu", or empty.

  bool shared() const { return cut == Cut::kShared || cut == Cut::kSharedPartitions; }
  bool partitioned() const { return cut >= Cut::kPartitions; }
};

Cut RandomCut(Dice& dice) {
  return dice.OneOf({Cut::kWhole, Cut::kWhole, Cut::kShared, Cut::kShared, Cut::kPartitions, Cut::kPartitions,
                     Cut::kSharedPartitions});
}

Taint RandomDeviceTaint(Dice& dice) {
  return {dice.OneOf({"hot", "worn"}), "yes",
          dice.OneOf({TaintEffect::kNoSchedule, TaintEffect::kNoExecute})};
}

void AddRandomPolicy(int form, DeviceCapacity& memory) {
  if (form == 0) return;
  memory.by_default = form == 1 ? memory.amount : 2 * kOne;
  if (form == 2) memory.valid = {2 * kOne, 4 * kOne, 8 * kOne};
  if (form == 2) std::erase_if(memory.valid, [&](int64_t valid) { return valid > memory.amount; });
  if (form >= 3) memory.least = 2 * kOne;
  if (form == 4) memory.step = 3 * kOne;
  if (form == 4 && memory.amount > 11 * kOne) memory.most = 11 * kOne;
}

// The slices of one node.
class Publisher {
 public:
  Publisher(Dice& dice, const Theme& theme, const std::string& node)
      : dice_(dice), theme_(theme), node_(node), gpus_(SliceOn(node)) {}

  void AddTo(World& world) {
    const int cards = theme_.partitioned() ? dice_.Between(1, 2) : dice_.Between(1, theme_.shared() ? 3 : 4);
    for (int card = 0; card < cards; ++card) AddCard(card, dice_.Percent(8) ? RandomCut(dice_) : theme_.cut);
    AddPool(std::move(gpus_), world);
    if (theme_.nics && dice_.Percent(92)) AddPool(Nics(), world);
    if (theme_.channels && dice_.Percent(92)) {
      DeviceSlice channels = SliceOn(node_, kChannelDriver);
      for (int i = dice_.OneOf({1, 1, 2}); i > 0; --i) Add(channels, absl::StrCat("channel-", i), "channel");
      AddPool(std::move(channels), world);
    }
  }

 private:
  PublishedDevice& Add(DeviceSlice& slice, std::string name, std::string type) {
    PublishedDevice& device = AddDevice(slice, std::move(name), std::move(type));
    if (theme_.taints && dice_.Percent(10)) device.taints = {RandomDeviceTaint(dice_)};
    return device;
  }

  // A card has four slices of memory, and in some worlds five engines, of which a part takes two.
  void AddCard(int card, Cut cut) {
    const std::string set = absl::StrCat("set-", card);
    const std::string model = dice_.OneOf({"a", "a", "a", "b"});
    const auto add = [&](const std::string& name, int start, int size) {
      PublishedDevice& device = Add(gpus_, name, size == 4 ? "gpu" : "mig");
      SetAttribute(device, "uuid", absl::StrCat(node_, "-", card));
      SetAttribute(device, "model", model);
      SetAttribute(device, "size", int64_t{size});
      SetAttribute(device, "root", int64_t{card % 2}, kCommonDomain);
      device.shareable = cut == Cut::kShared || cut == Cut::kSharedPartitions;
      DeviceCapacity& memory =
          AddCapacity(device, "memory", (model == "b" && size == 4 ? 6 : 4) * size * kOne);
      if (device.shareable) AddRandomPolicy(policy_, memory);
      if (device.shareable && policy_ % 2 == 1) AddCapacity(device, "cores", 100 * kOne).by_default = 0;
      if (cut < Cut::kPartitions && model == "b" && card > 0) SetAttribute(device, "profile", "3g.20gb");
      if (cut < Cut::kPartitions) return;
      if (engines_) device.consumes.push_back({set, "engines", (size == 4 ? 5 : 2) * kOne});
      if (memory_) device.consumes.push_back({set, "memory", 4 * size * kOne});
      // Without slices, any parts go together while the memory lasts.
      for (int i = start; slices_ && i < start + size; ++i)
        device.consumes.push_back({set, absl::StrCat("slice-", i), kOne});
      if (size == 4)
        gpus_.counters.insert(gpus_.counters.end(), device.consumes.begin(), device.consumes.end());
    };
    add(absl::StrCat("gpu-", card), 0, 4);
    if (cut < Cut::kPartitions) return;
    for (const auto& [start, size] : {std::pair(0, 1), {1, 1}, {2, 1}, {3, 1}, {0, 2}, {2, 2}, {1, 2}}) {
      if (start % size != 0 ? dice_.Percent(20) : size > 1 || cut == Cut::kPartitions || start < 2)
        add(absl::StrCat("gpu-", card, "-", size, "g-", start), start, size);
    }
  }

  DeviceSlice Nics() {
    DeviceSlice nics = SliceOn(node_, kNicDriver);
    const bool shareable = dice_.Percent(25);
    for (int i = 0, count = dice_.Between(1, shareable ? 2 : 4); i < count; ++i) {
      PublishedDevice& nic = Add(nics, absl::StrCat("nic-", i), "nic");
      // Now and then it has none, or one of another type.
      if (dice_.Percent(92)) SetAttribute(nic, "root", int64_t{i % 2}, kCommonDomain);
      if (dice_.Percent(3)) SetAttribute(nic, "root", absl::StrCat(i % 2), kCommonDomain);
      nic.shareable = shareable;
      if (shareable && dice_.Percent(70)) AddCapacity(nic, "lanes", 2 * kOne).by_default = kOne;
    }
    return nics;
  }

  void AddPool(DeviceSlice first, World& world) {
    first.generation = 5;
    DeviceSlice second = first;
    second.name = dice_.OneOf({"first-", "second-"}) + first.name;
    if (dice_.Percent(10)) {
      DeviceSlice& old = world.slices.emplace_back(first);
      old.name += "-old";
      old.generation = 4;
      old.devices.push_back(old.devices.front());
      old.devices.back().name = "withdrawn";
    }
    // The second slice has the counter sets, or else the last of the devices.
    if (dice_.Percent(35)) {
      const auto kept = first.counters.empty() ? std::ssize(first.devices) / 2 : std::ssize(first.devices);
      first.counters.clear();
      first.devices.resize(kept);
      second.devices.erase(second.devices.begin(), second.devices.begin() + kept);
      first.slice_count = second.slice_count = dice_.Percent(6) ? 3 : 2;
      world.slices.push_back(std::move(second));
    } else if (dice_.Percent(2)) {
      first.slice_count = 2;
    }
    world.slices.push_back(std::move(first));
  }

  Dice& dice_;
  const Theme& theme_;
  const std::string node_;
  const int policy_ = dice_.Between(0, 4);
  const bool engines_ = dice_.Percent(30);
  const bool slices_ = dice_.Percent(65);
  const bool memory_ = !slices_ || dice_.Percent(50);
  DeviceSlice gpus_;
};

// Gives the devices of one node out to its pods, until it is about full.
class Occupier {
 public:
  Occupier(Dice& dice, const Theme& theme, const Node& node, World& world)
      : dice_(dice), theme_(theme), node_(node), world_(world), devices_(DevicesOn(world, node.name)) {}

  void Run() {
    if (devices_.empty()) return;
    const size_t first = world_.device_claims.size();
    if (dice_.Percent(15)) AddPodless();
    for (int round = 0; round < 2; ++round) {
      for (Pod& pod : world_.pods) {
        if (pod.node != node_.name || !dice_.Percent(round == 0 ? 90 : 45)) continue;
        const int claims = static_cast<int>(world_.device_claims.size() - first);
        if (claims > 0 && dice_.Percent(15)) {
          Join(pod, world_.device_claims[first + dice_.Between(0, claims - 1)]);
        } else {
          AddOwn(pod);
        }
      }
    }
  }

 private:
  void TakeAny(bool card, std::vector<AllocatedDevice>& results) {
    for (int attempt = 0; attempt < 8; ++attempt) {
      const ListedDevice& device = devices_[dice_.Between(0, static_cast<int>(devices_.size()) - 1)];
      if (device.slice->cards != card) continue;
      DeviceAlternative request = Exactly("any");
      request.admin = dice_.Percent(2);
      if (card && device.published->shareable)
        request.capacity = {{"memory", kOne * dice_.OneOf({2, 3, 4, 4, 8, 8, 12, 16})}};
      if (device.published->capacity.size() == 2)
        request.capacity.push_back({"cores", kOne * dice_.OneOf({0, 20, 50})});
      std::optional<AllocatedDevice> result = ResultOn(device, request, {});
      if (!result) continue;
      if (dice_.Percent(3)) result = ResultFor("any", *device.slice, device.published->name);
      const DeviceUse use{&device, &results_.emplace_back(*result)};
      if (!result->admin && !FitsBeside(uses_, use)) continue;
      if (!result->admin) uses_.push_back(use);
      results.push_back(*result);
      return;
    }
  }

  // Null if nothing was free.
  DeviceClaim* AddClaim(std::vector<std::string> pods) {
    std::vector<AllocatedDevice> results;
    for (int i = dice_.OneOf({0, 1, 1, 1, 1, 1, 2}); i > 0; --i) TakeAny(/*card=*/true, results);
    for (int i = dice_.OneOf({0, 1, 1, 2}); i > 0; --i) TakeAny(/*card=*/false, results);
    if (dice_.Percent(2)) results.push_back(ResultFor("any", SliceOn(node_.name), "withdrawn"));
    if (results.empty()) return nullptr;
    const DeviceClaim claim =
        ClaimOf(absl::StrCat("c", world_.device_claims.size()), {.requests = {{Exactly("any")}}});
    return &world_.device_claims.emplace_back(
        Allocated(claim, node_.name, std::move(results), std::move(pods)));
  }

  void AddPodless() {
    AddClaim(dice_.Percent(75) ? std::vector{"gone-from-" + node_.name} : std::vector<std::string>());
  }

  void AddOwn(Pod& pod) {
    DeviceClaim* claim = AddClaim({pod.uid});
    if (claim == nullptr) return;
    claim->ns = pod.ns;
    claim->finalizer = !dice_.Percent(1);
    claim->other_consumers = dice_.Percent(1);
    if (dice_.Percent(3)) claim->pods.push_back("gone-from-" + node_.name);
    const Pod& stranger = world_.pods[dice_.Between(0, static_cast<int>(world_.pods.size()) - 1)];
    if (dice_.Percent(2) && stranger.node != pod.node) claim->pods.push_back(stranger.uid);
    claim->extended = !theme_.resource.empty() && pod.device_claims.empty() && !theme_.other_cards;
    if (claim->extended) claim->owner = pod.uid;
    if (claim->extended && theme_.resource == kOtherResource) pod.requests.extended = {{kOtherResource, 1}};
    if (claim->extended && theme_.resource == kCountResource) {
      pod.gpu = PodBuilder("", 0).HoldingWhole(1).Build().gpu;
      pod.requests.devices = {{kCountResource, 1}};
    }
    pod.device_claims.push_back({claim->extended ? "" : "ref-" + claim->name, claim->name});
  }

  void Join(Pod& pod, DeviceClaim& claim) {
    if (claim.extended || claim.ns != pod.ns || claim.pods.empty() ||
        std::ranges::count(pod.device_claims, claim.name, &DeviceClaimRef::claim) > 0)
      return;
    pod.device_claims.push_back({"ref-" + claim.name, claim.name});
    if (dice_.Percent(90)) claim.pods.push_back(pod.uid);  // Else the controller has yet to add it.
  }

  Dice& dice_;
  const Theme& theme_;
  const Node& node_;
  World& world_;
  const std::vector<ListedDevice> devices_;
  std::deque<AllocatedDevice> results_;
  std::vector<DeviceUse> uses_;
};

// Writes the claims of pending pods. Those of a gang's members are `modest`.
class Asker {
 public:
  Asker(Dice& dice, const Theme& theme, bool modest) : dice_(dice), theme_(theme), modest_(modest) {}

  std::vector<DeviceClaimSpec> Specs() {
    std::vector<DeviceClaimSpec> specs = {{.requests = {Cards("gpu")}}};
    const auto add = [&](DeviceRequest request, int apart) {
      (dice_.Percent(apart) ? specs.emplace_back() : specs.front()).requests.push_back(std::move(request));
    };
    if (Rarely(20)) add(Cards("second"), 30);
    if (theme_.nics && dice_.Percent(modest_ ? 50 : 80))
      add({Varied(Exactly("nic", Rarely(15) ? 2 : 1))}, 20);
    Constrain(specs.front());
    if (theme_.channels && Rarely(70)) specs.push_back({.requests = {{Varied(Exactly("channel"))}}});
    return specs;
  }

 private:
  bool Rarely(int chance) { return dice_.Percent(modest_ ? chance / 3 : chance); }

  DeviceAlternative Varied(DeviceAlternative request) {
    request.all = Rarely(7);
    request.admin = dice_.Percent(3);
    if (!theme_.taints || dice_.Percent(40)) return request;
    const Taint taint = RandomDeviceTaint(dice_);
    request.tolerations = {dice_.OneOf<Toleration>({{.op = Toleration::Op::kExists},
                                                    {.key = taint.key, .value = taint.value},
                                                    {taint.key, Toleration::Op::kExists, "", taint.effect}})};
    return request;
  }

  DeviceAlternative OneKindOfCard() {
    const bool part = theme_.partitioned() && dice_.Percent(modest_ ? 92 : 80);
    DeviceAlternative request = Exactly(part ? "mig" : "gpu", Rarely(25) ? 2 : 1);
    if (part && dice_.Percent(60)) request.selectors = {AttributeIs("size", int64_t{dice_.Between(1, 2)})};
    if (Rarely(15))
      request.selectors.push_back(AttributeIs("model", std::string(dice_.OneOf({"a", "a", "b"}))));
    if (Rarely(6))
      request.selectors.push_back(AttributeIs("uuid", absl::StrCat("n", dice_.Between(0, 1), "-0")));
    if (theme_.shared() && Rarely(20)) request.capacity.push_back({"cores", kOne * dice_.OneOf({30, 60})});
    if (dice_.Percent(theme_.shared() ? 85 : 15)) {
      const int memory =
          part ? dice_.OneOf({1, 3, 4, 6}) : dice_.OneOf({1, 3, 4, 7, 8, 8, 12, modest_ ? 4 : 20});
      request.capacity.push_back({"memory", kOne * memory});
    }
    return Varied(request);
  }

  DeviceRequest Cards(const std::string& name) {
    DeviceRequest request(dice_.OneOf({1, 1, 1, 1, 2, modest_ ? 1 : 3}));
    for (size_t i = 0; i < request.size(); ++i) {
      request[i] = OneKindOfCard();
      request[i].name = request.size() > 1 ? absl::StrCat(name, "/choice-", i) : name;
      request[i].admin = request[i].admin && request.size() == 1;
    }
    return request;
  }

  void Constrain(DeviceClaimSpec& spec) {
    if (dice_.Percent(spec.requests.size() > 1 ? 55 : 15)) {
      DeviceConstraint& root = spec.constraints.emplace_back(
          DeviceConstraint{.domain = kCommonDomain, .name = "root", .distinct = dice_.Percent(20)});
      if (dice_.Percent(30))
        root.requests = {spec.requests.front().back().name, spec.requests.back().back().name};
    }
    if (!dice_.Percent(15)) return;
    DeviceConstraint& card = spec.constraints.emplace_back(
        DeviceConstraint{{"gpu"}, kGpuDriver, dice_.OneOf({"uuid", "uuid", "model"}), dice_.Percent(50)});
    if (spec.requests.size() > 1 && spec.requests[1].front().name.starts_with("second"))
      card.requests.emplace_back("second");
  }

  Dice& dice_;
  const Theme& theme_;
  const bool modest_;
};

void AskForResource(Dice& dice, const std::string& resource, Pod& pod, PendingSpec& pending) {
  pending.gpu.clear();
  pod.requests.devices.clear();
  GpuRequest containers;
  const auto add = [&](ContainerKind kind, int32_t count) {
    const auto position = static_cast<int32_t>(pending.extended_uses.size());
    pending.extended_uses.push_back({absl::StrCat("container-", position), position, kind, resource, count});
    containers.containers.push_back({position, kind, count, 0, 100, 100});
  };
  if (dice.Percent(20)) {
    const int32_t count = dice.OneOf({1, 1, 2});
    const ContainerKind kind = dice.OneOf({ContainerKind::kInit, ContainerKind::kSidecar});
    if (count == 2) add(ContainerKind::kInit, 1);
    add(kind, count);
  }
  for (int i = dice.OneOf({1, 1, 1, 2}); i > 0; --i) add(ContainerKind::kApp, dice.OneOf({1, 1, 1, 1, 2}));
  const int64_t count = EffectiveCount(containers);
  (resource == kCountResource ? pod.requests.devices : pod.requests.extended) = {{resource, count}};
  containers.dialect = &kSharedCards;
  if (resource == kCountResource) pending.gpu = {containers, {.dialect = &kPlainGpus, .whole_gpus = count}};
}

// Members of a gang mostly ask for the same, each in claims of its own or all in the same ones.
void AskForDevices(Dice& world_dice, const Theme& theme, World& world) {
  const bool gang = world.pods.back().gang() != nullptr;
  const int allocated = static_cast<int>(world.device_claims.size());
  const int sharing = world_dice.OneOf({0, 0, 0, 50, 100});
  int seed = 0;
  std::vector<DeviceClaimRef> before;
  for (Pod& pod : world.pods) {
    if (pod.pending == nullptr || pod.pending->gpu.empty()) continue;
    if (seed == 0 || world_dice.Percent(25)) seed = world_dice.Between(1, 1 << 20);
    Dice dice(seed);
    PendingSpec pending = *pod.pending;
    if (!theme.other_cards || dice.Percent(40)) {
      pending.gpu.clear();
      pod.requests.devices.clear();
    }
    if (!theme.resource.empty() && dice.Percent(75)) AskForResource(dice, theme.resource, pod, pending);
    if (allocated > 0 && dice.Percent(10)) {
      const DeviceClaim& claim = world.device_claims[dice.Between(0, allocated - 1)];
      if (!claim.extended && claim.ns == pod.ns) pod.device_claims.push_back({"joined", claim.name});
    }
    const bool asks = pending.extended_uses.empty()
                          ? (!pending.WantsCards() && pod.device_claims.empty()) || dice.Percent(75)
                          : dice.Percent(20);
    std::vector<DeviceClaimRef> own;
    for (DeviceClaimSpec& spec : asks ? Asker(dice, theme, gang).Specs() : std::vector<DeviceClaimSpec>()) {
      if (own.size() < before.size() && world_dice.Percent(sharing)) {
        own.push_back(before[own.size()]);
        continue;
      }
      own.push_back({absl::StrCat("ref-", own.size()), absl::StrCat(pod.name, "-", own.size())});
      world.device_claims.push_back(ClaimOf(own.back().claim, std::move(spec)));
    }
    pod.device_claims.insert(pod.device_claims.end(), own.begin(), own.end());
    before = std::move(own);
    pending.claims_devices = !pod.device_claims.empty();
    pod.pending = std::make_shared<const PendingSpec>(std::move(pending));
  }
}

void RemoveOtherCards(Node& node, World& world) {
  node.gpus = {};
  node.accepts_devices = false;
  node.allocatable.devices.clear();
  for (Pod& pod : world.pods) {
    if (pod.node != node.name) continue;
    pod.gpu = {};
    pod.requests.devices.clear();
  }
}

void AddClasses(Dice& dice, const Theme& theme, World& world) {
  world.device_classes = {
      ClassOf("gpu"), ClassOf("mig"), ClassOf("nic"), ClassOf("channel"), {.name = "any"}};
  world.device_classes[0].extended_resource = theme.resource;
  if (!theme.partitioned() || !dice.Percent(60)) return;
  world.device_classes[1].extended_resource = theme.resource;
  world.device_classes[1].created += absl::Hours(dice.OneOf({1, 1, -1}));
}

void AddTaintRule(Dice& dice, World& world) {
  DeviceTaintRule rule{.name = "rule", .taint = RandomDeviceTaint(dice)};
  if (dice.Percent(60)) rule.driver = dice.OneOf({kGpuDriver, kGpuDriver, kNicDriver});
  if (dice.Percent(70)) rule.pool = dice.OneOf({"n0", "n1"});
  if (dice.Percent(70)) rule.device = dice.OneOf({"gpu-0", "gpu-1", "gpu-0-2g-0", "nic-0"});
  world.taint_rules.push_back(std::move(rule));
}

}  // namespace

void UseClaims(Dice& dice, World& world) {
  const Theme theme{.cut = RandomCut(dice),
                    .nics = dice.Percent(35),
                    .channels = dice.Percent(15),
                    .taints = dice.Percent(25),
                    .other_cards = dice.Percent(25),
                    .resource = dice.Percent(15) ? dice.OneOf({kCountResource, kOtherResource}) : ""};
  AddClasses(dice, theme, world);
  if (theme.taints && dice.Percent(50)) AddTaintRule(dice, world);
  // Nodes that are copies of each other mostly stay so, since each gets the same dice.
  const int common = dice.Between(0, 1 << 20);
  const bool alike = dice.Percent(40);
  for (Node& node : world.nodes) {
    if (!theme.other_cards || dice.Percent(15)) RemoveOtherCards(node, world);
    if (node.gpus.dialect == &kPlainGpus)
      node.allocatable.devices = {{kCountResource, node.gpus.counted.front().count}};
    if (theme.resource == kOtherResource && theme.other_cards && dice.Percent(40))
      node.allocatable.extended = {{kOtherResource, dice.Between(1, 2)}};
    if (dice.Percent(4)) continue;
    Dice own(alike ? common : dice.Between(0, 1 << 20));
    Publisher(own, theme, node.name).AddTo(world);
    Occupier(own, theme, node, world).Run();
  }
  AskForDevices(dice, theme, world);
}

Pod RandomRival(Dice& dice, World& world, const std::string& name) {
  const Pod& model = *std::ranges::find(world.pods, "", &Pod::node);
  PodBuilder rival(name, 200);
  rival.Cpus(dice.Between(0, 2));
  for (const DeviceClaimRef& ref : model.device_claims) {
    const DeviceClaim claim = *std::ranges::find(world.device_claims, ref.claim, &DeviceClaim::name);
    if (dice.Percent(claim.allocated ? 40 : 20)) {
      rival.Claiming(claim.name);
    } else if (!claim.allocated) {
      rival.Claiming(world.device_claims.emplace_back(ClaimOf(name + "-" + claim.name, *claim.spec)).name);
    }
  }
  return rival;
}

}  // namespace cardroom::testing
