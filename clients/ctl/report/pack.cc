#include "clients/ctl/report/pack.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/container/flat_hash_map.h"
#include "adapters/documents/printable.h"
#include "clients/ctl/report/claims.h"
#include "clients/ctl/report/slots.h"

namespace cardroom::report {
namespace {

using Json = nlohmann::json;
using Tenants = google::protobuf::RepeatedPtrField<v1::Tenant>;

constexpr size_t kMaxTextBytes = 4096;
constexpr int kPlainIndex = -1;  // As in StrandedCard.

std::string Shown(const std::string& text) { return documents::Printable(text, kMaxTextBytes); }

int64_t Mib(int64_t bytes) { return bytes / (1 << 20) + (bytes % (1 << 20) > 0 ? 1 : 0); }

int64_t SizeOf(const v1::Card& card, const v1::CardAmount& amount) {
  return IsShownInPercent(card) ? InPercent(amount) : Mib(amount.memory_bytes());
}

Json Row(auto&&... values) { return Json::array({Json(std::forward<decltype(values)>(values))...}); }

Json Rows(const auto& items, const auto& row_of) {
  Json rows = Json::array();
  for (const auto& item : items) rows.push_back(row_of(item));
  return rows;
}

Json PackAmount(const v1::GpuAmount& amount) {
  return {{"pods", amount.pod_count()},
          {"share", amount.gpu_share_millis()},
          {"mib", Mib(amount.memory_bytes())},
          {"cores", amount.cores_percent()}};
}

Json PackUsageRow(const v1::UsageRow& row) {
  return {{"name", Shown(row.name())},
          {"priority", row.priority()},
          {"running", PackAmount(row.running())},
          {"held", PackAmount(row.held())},
          {"pending", PackAmount(row.pending())}};
}

Json PackFit(const v1::LargestFit& fit) {
  if (fit.node().empty()) return nullptr;
  return {{"node", Shown(fit.node())},          {"cards", fit.card_count()},
          {"mib", fit.memory_bytes() >> 20},    {"cores", fit.cores_percent()},
          {"cpuMillis", fit.node_cpu_millis()}, {"nodeMib", fit.node_memory_bytes() >> 20},
          {"taints", Rows(fit.taints(), Shown)}};
}

Json PackRoom(const v1::ModelRoom& room, const std::map<std::string, double>& part_shares) {
  const auto share = part_shares.find(room.model());
  const auto pack_stranded = [](const v1::Stranded& part) {
    return Json{{"reason", Shown(part.reason())}, {"share", part.gpu_share_millis()}};
  };
  return {{"model", Shown(room.model())},
          {"each", share == part_shares.end() ? 1 : share->second},
          {"cards", room.card_count()},
          {"idle", room.idle_count()},
          {"unusable", room.unusable_count()},
          {"partlyFree", room.partly_free_share_millis()},
          {"stranded", Rows(room.stranded(), pack_stranded)},
          {"nodes", room.node_count()},
          {"freeNodes", room.free_node_count()},
          {"wholeCards", PackFit(room.whole_cards())},
          {"partOfCard", PackFit(room.part_of_card())}};
}

Json PackTeam(const v1::TeamUsage& team) {
  const auto pack_share = [](const v1::TeamShare& share) {
    return Json{{"vendor", Shown(share.vendor())},
                {"min", share.min_share_millis()},
                {"max", share.limited() ? Json(share.max_share_millis()) : Json()},
                {"running", share.running_share_millis()},
                {"leaving", share.leaving_share_millis()},
                {"held", share.held_share_millis()},
                {"borrowed", share.borrowed_share_millis()}};
  };
  const auto pack_reclaims = [](const v1::Reclaims& reclaims) {
    return Json{{"pods", reclaims.victim_count()}, {"share", reclaims.gpu_share_millis()}};
  };
  return {{"name", Shown(team.name())},
          {"parent", Shown(team.parent())},
          {"problem", Shown(team.problem())},
          {"shares", Rows(team.shares(), pack_share)},
          {"reclaimedFor", pack_reclaims(team.reclaimed_for())},
          {"reclaimedFrom", pack_reclaims(team.reclaimed_from())}};
}

std::string ToTheMinute(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", time, absl::UTCTimeZone());
}

Json PackKeptRoom(const v1::KeptRoom& kept) {
  return {{"job", Shown(kept.gang().empty() ? kept.pod().name() : "gang " + kept.gang())},
          {"priority", kept.priority()},
          {"nodes", Rows(kept.nodes(), Shown)},
          {"idle", kept.idle_share_millis()},
          {"since", ToTheMinute(absl::FromUnixSeconds(kept.create_time().seconds()))},
          {"until", ToTheMinute(absl::FromUnixSeconds(kept.expire_time().seconds()))}};
}

// Gives each distinct key a position in a list of texts.
class TextTable {
 public:
  size_t Add(const std::string& key, const std::string& text) {
    const auto [entry, added] = positions_.try_emplace(key, texts_.size());
    if (added) texts_.push_back(Shown(text));
    return entry->second;
  }
  Json Take() { return std::move(texts_); }

 private:
  absl::flat_hash_map<std::string, size_t> positions_;
  Json texts_ = Json::array();
};

class Packer {
 public:
  explicit Packer(const Contents& contents) : contents_(contents) {
    for (const v1::StrandedCard& card : contents.usage.stranded_cards())
      stranded_[{card.card_id().empty() ? card.node() : card.card_id(), card.index()}].push_back(
          &card.stranded());
    for (const v1::NodeCards& node : contents.cards.nodes()) nodes_[node.node()] = &node;
  }

  Json PackAll() && {
    const v1::GetUsageResponse& usage = contents_.usage;
    Json all = {
        {"time", ToTheMinute(contents_.time)},
        {"namespace", Shown(contents_.pod_namespace)},
        {"selector", Shown(contents_.node_selector)},
        {"warnings", Rows(contents_.warnings, [](const std::string& text) { return Json(Shown(text)); })},
        {"gpuNodes", contents_.cards.summary().gpu_node_count()},
        {"total", PackUsageRow(usage.total())},
        {"namespaces", Rows(usage.namespaces(), PackUsageRow)},
        {"priorities", Rows(usage.priorities(), PackUsageRow)},
        {"models", Rows(usage.models(), PackUsageRow)},
        {"room", Rows(usage.room(),
                      [&](const v1::ModelRoom& room) { return PackRoom(room, contents_.part_shares); })}};
    if (!usage.teams().empty()) all["teams"] = Rows(usage.teams(), PackTeam);
    if (!usage.kept_rooms().empty()) all["kept"] = Rows(usage.kept_rooms(), PackKeptRoom);
    all["nodes"] = Rows(contents_.cards.nodes(), [&](const v1::NodeCards& node) { return PackNode(node); });
    all["pending"] = Rows(contents_.pending, [&](const Pending& pending) { return PackPending(pending); });
    all["texts"] = texts_.Take();
    all["pods"] = pods_.Take();
    return all;
  }

 private:
  size_t Text(const std::string& text) { return texts_.Add(text, text); }
  size_t Pod(const v1::PodRef& pod) { return pods_.Add(pod.uid(), pod.name()); }

  size_t StrandedReason(const std::string& place, int index, const auto& is_its) {
    const auto found = stranded_.find(std::pair(place, index));
    if (found == stranded_.end()) return Text("");
    const auto its = std::ranges::find_if(found->second, is_its);
    return Text(its == found->second.end() ? "" : (*its)->reason());
  }

  // Several families may have the index, so the amount tells which card is meant. A MIG card's amount is that
  // of some slices, and the card counts as stranded only if all that are free are.
  size_t StrandedReason(const v1::NodeCards& node, const v1::Card& card) {
    const std::string& place = card.driver().empty() ? node.node() : card.id();
    return StrandedReason(place, card.index(), [&](const v1::Stranded* stranded) {
      if (card.slice_count() == 0 && card.partitions().empty())
        return stranded->memory_bytes() == card.free().memory_bytes();
      return card.free_profiles().empty() ? stranded->cause() == "CARD_SLICES"
                                          : !stranded->cause().starts_with("CARD_");
    });
  }

  Json PackTenants(const Tenants& tenants, const v1::Card& card = v1::Card::default_instance()) {
    return Rows(tenants, [&](const v1::Tenant& tenant) {
      const int64_t size = tenant.has_amount() ? SizeOf(card, tenant.amount()) : tenant.whole_gpu_count();
      const std::string name = TenantName(tenant);
      Json row =
          Row(pods_.Add(tenant.has_pod() ? tenant.pod().uid() : name, name), static_cast<int>(tenant.state()),
              tenant.priority(), size, tenant.amount().cores_percent(), int{tenant.doubted()});
      if (tenant.instances().empty() && !tenant.has_claim()) return row;
      row.push_back(Rows(tenant.instances(), [&](const v1::MigInstance& instance) {
        return Row(Text(instance.profile()), instance.first_slice(), instance.slice_count());
      }));
      if (tenant.has_claim())
        row.push_back(
            Json{{"claim", Shown(ClaimFacts(card, tenant, /*brief=*/false))}, {"isPod", tenant.has_pod()}});
      return row;
    });
  }

  Json PackCard(const v1::NodeCards& node, const v1::Card& card) {
    Json row =
        Row(card.index(), Text(card.id()), Text(card.model()), SizeOf(card, card.capacity()),
            SizeOf(card, card.used()),
            IsShownInPercent(card) ? card.free().share_millis() / 10 : card.free().memory_bytes() >> 20,
            card.used().cores_percent(), card.used().slot_count(), card.capacity().slot_count(),
            int{card.over_committed()}, Text(card.problem()), StrandedReason(node, card),
            PackTenants(card.tenants(), card));
    if (!card.driver().empty()) {
      row.push_back(Json{{"family", Shown(card.driver())},
                         {"unit", IsShownInPercent(card) ? "%" : ""},
                         {"slices", card.slice_count()},
                         {"partitioned", !card.partitions().empty()},
                         {"freeProfiles", Rows(card.free_profiles(), Shown)}});
    } else if (card.slice_count() > 0) {
      row.push_back(
          Json{{"slices", card.slice_count()}, {"freeProfiles", Rows(card.free_profiles(), Shown)}});
    } else if (!card.family().empty()) {
      row.push_back(Json{{"family", Shown(card.family())}, {"unit", HasOnlySlots(card) ? "slot" : ""}});
    }
    return row;
  }

  // What a plain device plugin advertises under one name, as one card that is measured in devices.
  Json PackDevices(const v1::NodeCards& node, const std::string& id, const std::string& model, int64_t count,
                   const Tenants& tenants) {
    std::map<v1::TenantState, int64_t> gpus;
    for (const v1::Tenant& tenant : tenants) gpus[tenant.state()] += tenant.whole_gpu_count();
    const int64_t running = gpus[v1::TENANT_STATE_RUNNING];
    const int64_t used = running + gpus[v1::TENANT_STATE_TERMINATING];
    const int64_t free = std::max<int64_t>(count - std::max(used, running + gpus[v1::TENANT_STATE_HELD]), 0);
    // Only what the node lacks strands such devices, so all that are free have one reason.
    const size_t stranded =
        StrandedReason(node.node(), kPlainIndex, [&](const v1::Stranded*) { return free > 0; });
    return Row(kPlainIndex, Text(id), Text(model), count, used, free, 0, 0, 0, int{used > count}, Text(""),
               stranded, PackTenants(tenants));
  }

  Json PackWholeGpus(const v1::NodeCards& node) {
    const auto model = contents_.plain_models.find(node.node());
    return PackDevices(node, "", model == contents_.plain_models.end() ? "" : model->second,
                       node.whole_gpu_count(), node.whole_gpu_tenants());
  }

  // Its id is the one that PackPlace has for it.
  Json PackCounted(const v1::NodeCards& node, const v1::CountedDevices& devices) {
    Json row = PackDevices(node, devices.as_whole_gpus() ? "" : devices.resource(), devices.model(),
                           devices.device_count(), devices.tenants());
    row.push_back(Json{{"family", Shown(devices.resource())}, {"unit", "device"}, {"each", devices.share()}});
    return row;
  }

  Json PackNode(const v1::NodeCards& node) {
    Json cards = Rows(node.cards(), [&](const v1::Card& card) { return PackCard(node, card); });
    if ((node.whole_gpu_count() > 0 || !node.whole_gpu_tenants().empty()) &&
        std::ranges::none_of(node.counted(), &v1::CountedDevices::as_whole_gpus))
      cards.push_back(PackWholeGpus(node));
    for (const v1::CountedDevices& devices : node.counted()) cards.push_back(PackCounted(node, devices));
    Json row = Row(Text(node.node()), Text(node.dialect()), Text(node.problem()), int{node.cordoned()},
                   Text(node.fault_taint()), node.has_rest() ? Json(Text(node.rest().cause())) : Json(),
                   std::move(cards), int{node.partly_usable()});
    for (const v1::OtherDevices& devices : node.other_devices())
      row.push_back(Text(OtherDevicesText(devices)));
    return row;
  }

  void AddSizes(const v1::Placement& placement, const v1::ClaimedDevice& device,
                std::map<std::string, int64_t>& sizes) const {
    const auto node = nodes_.find(placement.node());
    if (node == nodes_.end()) return;
    for (const v1::Card& card : node->second->cards()) {
      if (const std::optional<int64_t> size = SizeOn(card, device)) sizes[card.id()] += *size;
    }
  }

  Json PackPlace(const v1::Placement& placement, const std::string& cards) {
    std::map<std::string, int64_t> sizes(placement.device_counts().begin(), placement.device_counts().end());
    for (const v1::CardShare& share : placement.shares()) sizes[share.card_id()] += Mib(share.memory_bytes());
    if (placement.whole_gpu_count() > 0) sizes[""] = placement.whole_gpu_count();
    for (const v1::ClaimAllocation& claim : placement.claims()) {
      for (const v1::ClaimedDevice& device : claim.devices()) AddSizes(placement, device, sizes);
    }
    return Row(Pod(placement.pod()), Text(placement.node()), Text(cards),
               Rows(sizes, [&](const auto& size) { return Row(Text(size.first), size.second); }),
               PackPods(placement.awaited_pods()));
  }

  Json PackPods(const google::protobuf::RepeatedPtrField<v1::PodRef>& pods) {
    return Rows(pods, [&](const v1::PodRef& pod) { return Pod(pod); });
  }

  Json PackPending(const Pending& pending) {
    const v1::Decision& decision = pending.entry.decision();
    Json places = Json::array();
    for (int i = 0; i < decision.placements_size(); ++i)
      places.push_back(PackPlace(decision.placements(i), pending.cards[i]));
    Json victims = Json::array();
    for (int i = 0; i < decision.victims_size(); ++i) {
      const v1::Victim& victim = decision.victims(i);
      victims.push_back(Row(Pod(victim.pod()), Text(victim.node()), Text(pending.victim_facts[i])));
    }
    return Row(
        PackPods(pending.entry.pods()), Text(decision.gang()), pending.entry.priority(),
        Text(pending.outcome), Text(decision.reason()), std::move(places), std::move(victims),
        Rows(pending.notes, [&](const auto& note) { return Row(Text(note.first), Text(note.second)); }),
        Text(pending.nearest_miss.node()), Text(pending.nearest_miss.text()));
  }

  const Contents& contents_;
  absl::flat_hash_map<std::string, const v1::NodeCards*> nodes_;
  // By node and index. For a DRA driver's card, its id stands for the node.
  absl::flat_hash_map<std::pair<std::string, int>, std::vector<const v1::Stranded*>> stranded_;
  TextTable texts_;
  TextTable pods_;
};

}  // namespace

std::string Pack(const Contents& contents) { return Packer(contents).PackAll().dump(); }

}  // namespace cardroom::report
