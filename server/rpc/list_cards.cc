// cardroom.v1.Cluster.ListCards.
#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "core/view/card_usage.h"
#include "server/rpc/calls.h"
#include "server/rpc/claim_messages.h"
#include "server/rpc/claimed_cards.h"
#include "server/rpc/inputs.h"
#include "server/rpc/tenant_messages.h"

namespace cardroom::server {
namespace {

constexpr size_t kBatchBytes = 256 << 10;

void WriteAmount(const Card& card, const Load& load, v1::CardAmount* out) {
  out->set_memory_bytes(load.memory);
  out->set_cores_percent(CoresPercent(card, load.cores));
  out->set_slot_count(load.slots);
}

Load LeavingOn(const NodeState& node, int card) {
  Load leaving;
  for (const CardResident& on_card : node.ResidentsOn(card)) {
    if (on_card.leaving && !node.residents[on_card.resident].doubted) leaving += on_card.load;
  }
  return leaving;
}

Load HeldOn(const NodeState& node, int card) {
  Load held;
  for (const HeldRoom& hold : node.holds) held += hold.cards[card];
  return held;
}

// Init containers share the instances of others.
void WriteInstances(const Card& card, const std::vector<CardUse>& uses, v1::Tenant* out) {
  for (const CardUse& use : uses) {
    if (card.geometry && use.instance && use.card_id == card.id && use.kind != ContainerKind::kInit)
      Write(*use.instance, out->add_instances());
  }
}

void WriteFreeProfiles(const NodeState& node, int card, v1::Card* out) {
  out->set_slice_count(static_cast<int32_t>(node.GeometryOf(card).counters().size()));
  std::set<std::pair<int64_t, std::string_view>> profiles;
  for (const Instance& instance : node.GeometryOf(card).instances()) {
    if (instance.FitsIn(&node.now.counters[node.first_counter[card]]))
      profiles.emplace(instance.memory, instance.profile);
  }
  for (const auto& [memory, profile] : profiles) out->add_free_profiles(std::string(profile));
}

// Calls `visit(tenant, count)` for each resident and each hold that has some of the devices.
template <typename Visit>
void ForEachTenant(const NodeState& node, const CountedDevices& devices, Visit visit) {
  const auto one = [&](const auto& tenant) {
    if (const int64_t count = DevicesOf(*tenant.pod, tenant.scalars[kWholeGpus], devices); count > 0)
      visit(tenant, count);
  };
  std::ranges::for_each(node.residents, one);
  std::ranges::for_each(node.holds, one);
}

bool AreWholeGpus(const CountedDevices& devices) { return devices.as_whole_gpus && devices.are_cards(); }

void WriteCounted(const NodeState& node, const CountedDevices& devices, v1::NodeCards* out) {
  const auto write_tenants = [&](auto* tenants) {
    ForEachTenant(node, devices, [&](const auto& tenant, int64_t count) {
      WriteTenant(tenant, tenants->Add())->set_whole_gpu_count(count);
    });
  };
  if (devices.as_whole_gpus) {
    out->set_whole_gpu_count(devices.count);
    write_tenants(out->mutable_whole_gpu_tenants());
  }
  if (AreWholeGpus(devices)) return;
  v1::CountedDevices* counted = out->add_counted();
  counted->set_resource(devices.resource);
  counted->set_model(devices.model);
  counted->set_device_count(devices.count);
  counted->set_free_count(std::max<int64_t>(node.FreeOf(devices, node.now), 0));
  counted->set_share(static_cast<double>(devices.parts) / devices.whole);
  counted->set_one_per_container(devices.one_per_container);
  counted->set_as_whole_gpus(devices.as_whole_gpus);
  write_tenants(counted->mutable_tenants());
}

void WriteCard(const NodeState& node, int position, v1::Card* out) {
  const Card& card = node.gpus->cards[position];
  out->set_id(card.id);
  out->set_index(card.index);
  out->set_model(card.model);
  out->set_family(card.family);
  if (card.geometry) WriteFreeProfiles(node, position, out);
  WriteAmount(card, node.capacity[position], out->mutable_capacity());
  WriteAmount(card, node.used[position], out->mutable_used());
  WriteAmount(card, LeavingOn(node, position), out->mutable_terminating());
  WriteAmount(card, HeldOn(node, position), out->mutable_held());
  WriteAmount(card, Max(node.now.cards[position], {}), out->mutable_free());
  out->set_over_committed(node.OverCommitted(position));
  out->set_problem(card.unsupported                   ? "unsupported"
                   : !card.healthy                    ? "unhealthy"
                   : card.cordoned                    ? "cordoned"
                   : node.gpus->IsClosed(card.family) ? "not ready"
                                                      : "");
  for (const CardResident& on_card : node.ResidentsOn(position)) {
    const Resident& resident = node.residents[on_card.resident];
    v1::Tenant* tenant = WriteTenant(resident, out->add_tenants());
    WriteAmount(card, on_card.load, tenant->mutable_amount());
    WriteInstances(card, resident.pod->gpu.cards, tenant);
  }
  for (const HeldRoom& held : node.holds) {
    if (held.cards[position] == Load{}) continue;
    v1::Tenant* tenant = WriteTenant(held, out->add_tenants());
    WriteAmount(card, held.cards[position], tenant->mutable_amount());
    WriteInstances(card, held.instances, tenant);
  }
}

void WriteNode(const NodeState& node, v1::NodeCards* out) {
  out->set_node(node.node->name);
  // A plain plugin that a DRA driver has replaced leaves its name behind, with none allocatable.
  const bool only_claims =
      HasClaimableCards(node) && node.card_count() == 0 &&
      std::ranges::all_of(node.gpus->counted, std::logical_not(), &CountedDevices::count);
  out->set_dialect(std::string(only_claims ? kClaimsOnly : node.dialect->name));
  out->set_problem(Utf8(node.node->unusable.empty() ? node.gpu_problem : node.node->unusable));
  out->set_partly_usable(!node.gpu_problem.empty() && !node.gpus_unusable && !node.unusable);
  out->set_cordoned(node.node->cordoned);
  for (const Taint& taint : node.node->taints) {
    // A cordon brings such a taint with it.
    if (taint.IsFault() && taint.key != kCordonTaint) out->set_fault_taint(taint.key);
  }
  if (const std::optional<Rest>& rest = node.node->rest) {
    Write(rest->until, out->mutable_rest()->mutable_end_time());
    out->mutable_rest()->set_failure_count(rest->failures);
    out->mutable_rest()->set_cause(Utf8(rest->cause));
  }
  for (int card = 0; card < node.card_count(); ++card) WriteCard(node, card, out->add_cards());
  for (const CountedDevices& devices : node.gpus->counted) WriteCounted(node, devices, out);
  WriteUnits(node, out);
}

void CountCard(const NodeState& node, int card, v1::CardTotals& totals) {
  const Load leaving = LeavingOn(node, card);
  const Load held = HeldOn(node, card);
  const bool used = !node.ResidentsOn(card).empty();
  const bool usable = node.TakesGpuPods() && (node.usable & CardBit(card)) != 0;
  totals.set_card_count(totals.card_count() + 1);
  totals.set_idle_count(totals.idle_count() + int{usable && !used && held == Load{}});
  totals.set_used_count(totals.used_count() + int{used});
  totals.set_terminating_count(totals.terminating_count() + int{leaving != Load{}});
  totals.set_held_count(totals.held_count() + int{held != Load{}});
  totals.set_over_committed_count(totals.over_committed_count() + int{node.OverCommitted(card)});
  totals.set_unusable_count(totals.unusable_count() + int{!usable});
  totals.set_memory_bytes(totals.memory_bytes() + node.capacity[card].memory);
  totals.set_used_memory_bytes(totals.used_memory_bytes() + node.used[card].memory);
  totals.set_terminating_memory_bytes(totals.terminating_memory_bytes() + leaving.memory);
  totals.set_held_memory_bytes(totals.held_memory_bytes() + held.memory);
}

void CountDevices(const NodeState& node, const CountedDevices& devices, v1::CardTotals& totals) {
  const int64_t count = devices.count;
  int64_t used = 0;
  int64_t leaving = 0;
  int64_t held = 0;
  ForEachTenant(node, devices, [&]<typename Tenant>(const Tenant& tenant, int64_t own) {
    if constexpr (std::is_same_v<Tenant, HeldRoom>) {
      held += own;
    } else {
      used += own;
      leaving += tenant.leaving ? own : 0;
    }
  });
  const bool usable = node.TakesGpuPods();
  totals.set_card_count(totals.card_count() + count);
  totals.set_idle_count(totals.idle_count() +
                        (usable ? std::max<int64_t>(node.FreeOf(devices, node.now), 0) : 0));
  totals.set_used_count(totals.used_count() + std::min(used, count));
  totals.set_terminating_count(totals.terminating_count() + std::min(leaving, count));
  totals.set_held_count(totals.held_count() + held);
  totals.set_over_committed_count(totals.over_committed_count() + std::max<int64_t>(used - count, 0));
  totals.set_unusable_count(totals.unusable_count() + (usable ? 0 : count));
}

std::string ModelInTotals(const CountedDevices& devices) {
  return AreWholeGpus(devices) ? "" : devices.model;
}

// Adds those of the node's GPUs that are of `model`. If that is null, it adds all cards, but no parts of
// cards. `claimable` is ClaimableCardsOf the node.
void CountNode(const NodeState& node, const std::vector<UnitState>& claimable, const std::string* model,
               v1::CardTotals& totals) {
  totals.set_node_count(totals.node_count() + 1);
  for (const UnitState& card : claimable) {
    if (model == nullptr ? !card.is_part() : card.model == *model) CountUnit(card, totals);
  }
  for (const CountedDevices& devices : node.gpus->counted) {
    if (model == nullptr ? devices.are_cards() : ModelInTotals(devices) == *model)
      CountDevices(node, devices, totals);
  }
  for (int card = 0; card < node.card_count(); ++card) {
    if (model == nullptr || node.gpus->cards[card].model == *model) CountCard(node, card, totals);
  }
}

std::vector<std::string> ModelsOf(const NodeState& node, const std::vector<UnitState>& claimable) {
  std::vector<std::string> models;
  const auto add = [&](const std::string& model) {
    if (std::ranges::count(models, model) == 0) models.push_back(model);
  };
  for (const CountedDevices& devices : node.gpus->counted) add(ModelInTotals(devices));
  for (int card = 0; card < node.card_count(); ++card) add(node.gpus->cards[card].model);
  for (const UnitState& card : claimable) add(std::string(card.model));
  return models;
}

bool IsIn(const NodeState& node, int condition) {
  v1::CardTotals totals;
  CountNode(node, /*claimable=*/{}, nullptr, totals);
  for (const UnitState& card : ClaimableCardsOf(node)) CountUnit(card, totals);
  for (const CountedDevices& devices : node.gpus->counted) {
    if (!devices.are_cards()) CountDevices(node, devices, totals);
  }
  switch (condition) {
    case v1::CARD_CONDITION_IDLE:
      return totals.idle_count() > 0;
    case v1::CARD_CONDITION_USED:
      return totals.used_count() > 0;
    case v1::CARD_CONDITION_TERMINATING:
      return totals.terminating_count() > 0;
    case v1::CARD_CONDITION_HELD:
      return totals.held_count() > 0;
    case v1::CARD_CONDITION_OVER_COMMITTED:
      return totals.over_committed_count() > 0;
    default:
      return totals.unusable_count() > 0 || !node.gpu_problem.empty();
  }
}

bool HostsNamespace(const NodeState& node, const std::string& ns) {
  return std::ranges::count(node.dra.holdings, ns, &Holding::ns) > 0 ||
         std::ranges::any_of(
             node.residents,
             [&](const Resident& r) { return r.pod->ns == ns && (r.cards != 0 || r.share > 0); }) ||
         std::ranges::any_of(
             node.holds, [&](const HeldRoom& h) { return h.pod->ns == ns && h.pod->pending->WantsGpu(); });
}

bool Passes(const NodeState& node, const v1::ListCardsRequest& in) {
  for (const auto& [key, value] : in.node_labels()) {
    if (node.node->labels.Get(key) != value) return false;
  }
  const auto of_model = [&](const std::string& model) {
    return absl::StrContains(absl::AsciiStrToLower(model), absl::AsciiStrToLower(in.model()));
  };
  return (in.model().empty() || std::ranges::any_of(ModelsOf(node, ClaimableCardsOf(node)), of_model)) &&
         (in.pod_namespace().empty() || HostsNamespace(node, in.pod_namespace())) &&
         (in.conditions().empty() ||
          std::ranges::any_of(in.conditions(), [&](int c) { return IsIn(node, c); }));
}

absl::Status Validate(const v1::ListCardsRequest& in, const View& view) {
  if (in.limit() < 0) return Invalid("limit", "must not be negative");
  const auto unknown = [](int c) {
    return c == v1::CARD_CONDITION_UNSPECIFIED || !v1::CardCondition_IsValid(c);
  };
  if (in.conditions_size() > 100 || std::ranges::any_of(in.conditions(), unknown)) {
    return Invalid("conditions", "expected a few known conditions");
  }
  for (const std::string& name : in.nodes()) {
    if (!view.FindNode(name)) return absl::NotFoundError("there is no node " + documents::Quoted(name));
  }
  return absl::OkStatus();
}

void Summarize(const std::vector<const NodeState*>& nodes, v1::CardSummary* out) {
  std::map<std::string, v1::CardTotals> models;
  for (const NodeState* node : nodes) {
    const std::vector<UnitState> claimable = ClaimableCardsOf(*node);
    CountNode(*node, claimable, nullptr, *out->mutable_total());
    for (const std::string& model : ModelsOf(*node, claimable))
      CountNode(*node, claimable, &model, models[model]);
  }
  for (auto& [model, totals] : models) {
    totals.set_model(model);
    *out->add_models() = std::move(totals);
  }
}

}  // namespace

absl::Status Handle(const Call& call, const v1::ListCardsRequest& in,
                    const Send<v1::ListCardsResponse>& send) {
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  const ViewPtr view = call.engine.view();
  CARDROOM_RETURN_IF_ERROR(Validate(in, *view));
  CARDROOM_ASSIGN(selector, ReadSelector("node_selector", in.node_selector()));
  const absl::flat_hash_set<std::string> named(in.nodes().begin(), in.nodes().end());
  std::vector<const NodeState*> nodes;
  int64_t gpu_nodes = 0;
  for (const NodeId id : view->index->order) {
    const NodeState& node = *view->nodes[id];
    if (node.dialect == &kNoGpus && !node.gpus_unusable && !HasClaimableCards(node)) continue;
    ++gpu_nodes;
    if ((named.empty() || named.contains(node.node->name)) && node.node->Matches(selector) &&
        Passes(node, in))
      nodes.push_back(&node);
  }

  v1::ListCardsResponse message;
  message.mutable_summary()->set_gpu_node_count(gpu_nodes);
  Summarize(nodes, message.mutable_summary());
  if (in.summary_only()) nodes.clear();
  if (in.limit() > 0 && std::ssize(nodes) > in.limit()) nodes.resize(in.limit());
  size_t next = 0;
  do {
    if (!send(message)) return absl::CancelledError();
    message.Clear();
    for (size_t bytes = 0; next < nodes.size() && bytes < kBatchBytes; ++next) {
      WriteNode(*nodes[next], message.add_nodes());
      bytes += message.nodes().rbegin()->ByteSizeLong();
    }
  } while (message.nodes_size() > 0);
  return absl::OkStatus();
}

}  // namespace cardroom::server
