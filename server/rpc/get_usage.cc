// cardroom.v1.Cluster.GetUsage.
#include <algorithm>
#include <functional>

#include "core/base/status.h"
#include "core/fit/kept_room.h"
#include "core/usage/free_room.h"
#include "core/usage/team_shares.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/rpc/messages.h"

namespace cardroom::server {
namespace {

void WriteGpuAmount(const GpuAmount& amount, v1::GpuAmount* out) {
  out->set_pod_count(amount.pods);
  out->set_gpu_share_millis(amount.share);
  out->set_memory_bytes(amount.memory);
  out->set_cores_percent(amount.cores);
}

v1::UsageRow* WriteRow(const UsageRow& row, v1::UsageRow* out) {
  WriteGpuAmount(row.running, out->mutable_running());
  WriteGpuAmount(row.held, out->mutable_held());
  WriteGpuAmount(row.pending, out->mutable_pending());
  return out;
}

void WriteUsage(const Usage& usage, v1::GetUsageResponse* out) {
  WriteRow(usage.total, out->mutable_total());
  for (const auto& [name, row] : usage.namespaces)
    WriteRow(row, out->add_namespaces())->set_name(std::string(name));
  std::stable_sort(out->mutable_namespaces()->pointer_begin(), out->mutable_namespaces()->pointer_end(),
                   [](const v1::UsageRow* a, const v1::UsageRow* b) {
                     return a->running().gpu_share_millis() > b->running().gpu_share_millis();
                   });
  for (const auto& [priority, row] : usage.priorities)
    WriteRow(row, out->add_priorities())->set_priority(priority);
  for (const auto& [name, row] : usage.models) WriteRow(row, out->add_models())->set_name(std::string(name));
}

void WriteStranded(Cause cause, const FreeAmount& amount, v1::Stranded* out) {
  out->set_cause(std::string(Name(cause)));
  out->set_reason(std::string(DescribeStranding(cause)));
  out->set_gpu_share_millis(amount.share);
  out->set_memory_bytes(amount.memory);
}

void WriteFit(const LargestFit& fit, v1::LargestFit* out) {
  out->set_node(fit.node->node->name);
  out->set_card_count(fit.cards);
  out->set_memory_bytes(fit.each.memory);
  out->set_cores_percent(fit.each.cores);
  out->set_node_cpu_millis(std::max<int64_t>(fit.node->now.scalars[kCpu], 0));
  out->set_node_memory_bytes(std::max<int64_t>(fit.node->now.scalars[kMemory], 0));
  for (const Taint& taint : fit.node->node->taints) {
    if (taint.effect != TaintEffect::kPreferNoSchedule) out->add_taints(taint.key);
  }
}

void WriteRoom(std::string_view model, const ModelRoom& room, v1::ModelRoom* out) {
  out->set_model(std::string(model));
  out->set_card_count(room.cards);
  out->set_idle_count(room.idle);
  out->set_unusable_count(room.unusable);
  out->set_partly_free_share_millis(room.partly_free.share);
  out->set_partly_free_memory_bytes(room.partly_free.memory);
  std::vector<std::pair<Cause, FreeAmount>> stranded(room.stranded.begin(), room.stranded.end());
  std::ranges::stable_sort(stranded, std::greater(), [](const auto& part) { return part.second.share; });
  for (const auto& [cause, amount] : stranded) WriteStranded(cause, amount, out->add_stranded());
  out->set_node_count(room.nodes);
  out->set_free_node_count(room.free_nodes);
  if (room.whole_cards.node != nullptr) WriteFit(room.whole_cards, out->mutable_whole_cards());
  if (room.part_of_card.node != nullptr) WriteFit(room.part_of_card, out->mutable_part_of_card());
}

void WriteTeamShare(const TeamShare& share, v1::TeamShare* out) {
  out->set_vendor(Utf8(std::string(share.vendor)));
  out->set_min_share_millis(share.min);
  out->set_limited(share.max.has_value());
  out->set_max_share_millis(share.max.value_or(0));
  out->set_running_share_millis(share.used);
  out->set_leaving_share_millis(share.leaving);
  out->set_held_share_millis(share.held);
  out->set_borrowed_share_millis(share.borrowed);
}

void WriteReclaims(const Reclaims& reclaims, v1::Reclaims* out) {
  out->set_victim_count(reclaims.victims);
  out->set_gpu_share_millis(reclaims.share);
  out->set_gpu_hours_at_risk(reclaims.gpu_hours);
}

void WriteTeams(const View& view, const Journal& journal, v1::GetUsageResponse* out) {
  if (view.teams == nullptr) return;
  std::map<std::string, TeamReclaims> reclaims = journal.reclaims();
  const std::vector<Team>& teams = view.teams->teams;
  for (int32_t id = 0; id < std::ssize(teams); ++id) {
    const Team& team = teams[id];
    v1::TeamUsage* written = out->add_teams();
    written->set_name(Utf8(team.name));
    written->set_quota(Utf8(team.object));
    if (team.parent != kNoTeam) written->set_parent(Utf8(teams[team.parent].name));
    written->set_problem(Utf8(team.problem));
    for (const TeamShare& share : SharesOfTeam(view, id)) WriteTeamShare(share, written->add_shares());
    WriteReclaims(reclaims[team.name].for_it, written->mutable_reclaimed_for());
    WriteReclaims(reclaims[team.name].from_it, written->mutable_reclaimed_from());
  }
}

void WriteKeptRoom(const Keep& keep, const View& view, v1::KeptRoom* out) {
  Write(*keep.pod, out->mutable_pod());
  out->set_gang(keep.gang);
  out->set_priority(keep.priority);
  for (const KeptNode& node : keep.nodes) out->add_nodes(node.name);
  out->set_idle_share_millis(IdleShareOf(keep, view));
  Write(keep.since, out->mutable_create_time());
  Write(keep.until, out->mutable_expire_time());
}

void WriteKeptRooms(const View& view, absl::Time now, absl::FunctionRef<bool(const Pod&)> selected,
                    v1::GetUsageResponse* out) {
  if (view.kept == nullptr) return;
  for (const Keep& keep : view.kept->keeps) {
    if (keep.InForce(now) && selected(*keep.pod)) WriteKeptRoom(keep, view, out->add_kept_rooms());
  }
}

// As FixedSize, for Ascend's hard split.
std::optional<int64_t> LargestTemplate(const hami::Options& options, const Card& card, int64_t memory) {
  if (card.family.empty() || card.mode == hami::kSoftSplit) return std::nullopt;
  const auto vendor = std::ranges::find(options.vendors, card.family, &hami::Vendor::word);
  if (vendor == options.vendors.end() || !vendor->chip) return std::nullopt;
  int64_t largest = 0;
  for (const hami::Template& size : vendor->chip->templates) {
    if (size.memory_mib * kMiB <= memory) largest = size.memory_mib * kMiB;
  }
  return largest;
}

void LookUpClaims(Engine& engine, std::vector<WaitingPod>& waiting) {
  for (WaitingPod& pod : waiting) {
    if (!pod.pod->pending->claims_devices) continue;
    Request request = engine.BuildRequestForOne(pod.pod);
    if (!request.members.empty()) pod.devices = std::move(request.members.front().devices);
  }
}

std::pair<ViewPtr, std::vector<WaitingPod>> ViewAndWaitingPods(Engine& engine) {
  const StateLock state(engine.guarded());
  std::vector<WaitingPod> waiting;
  for (const PodPtr& pod : state->store().pending()) {
    if (IsWaiting(*pod) && pod->pending->WantsGpu() && !state->ledger().FindByPod(pod->uid))
      waiting.push_back({pod, state->store().PriorityOf(*pod)});
  }
  return {state->view(), std::move(waiting)};
}

}  // namespace

absl::Status Handle(const Call& call, const v1::GetUsageRequest& in, v1::GetUsageResponse* out) {
  CARDROOM_ASSIGN(pods, ReadSelector("pod_selector", in.pod_selector()));
  CARDROOM_ASSIGN(nodes, ReadSelector("node_selector", in.node_selector()));
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckReady());
  call.engine.ReviewKeeps();
  auto [view, waiting] = ViewAndWaitingPods(call.engine);
  LookUpClaims(call.engine, waiting);
  const std::vector<GpuUser> users = ListGpuUsers(*view, waiting);
  Usage usage;
  for (const GpuUser& user : users) {
    const bool selected = user.pod != nullptr ? pods.Matches(user.pod->labels) : in.pod_selector().empty();
    if (selected && (in.pod_namespace().empty() || user.ns == in.pod_namespace()) &&
        (user.node == nullptr || user.node->node->Matches(nodes)))
      usage.Add(user);
  }
  WriteUsage(usage, out);
  WriteTeams(*view, call.engine.guarded().journal(), out);
  const auto is_selected = [&](const Pod& pod) {
    return pods.Matches(pod.labels) && (in.pod_namespace().empty() || pod.ns == in.pod_namespace());
  };
  WriteKeptRooms(*view, call.engine.guarded().Now(), is_selected, out);

  const FreeRoom room = FindFreeRoom(
      *view, nodes, users, std::bind_front(LargestTemplate, std::cref(call.engine.config().dialects.hami)));
  for (const auto& [model, its] : room.models) WriteRoom(model, its, out->add_room());
  if (!in.list_stranded()) return absl::OkStatus();
  for (const StrandedCard& card : room.stranded) {
    v1::StrandedCard* written = out->add_stranded_cards();
    written->set_node(card.node->node->name);
    written->set_index(card.index);
    written->set_card_id(std::string(card.unit));
    WriteStranded(card.cause, card.amount, written->mutable_stranded());
  }
  return absl::OkStatus();
}

}  // namespace cardroom::server
