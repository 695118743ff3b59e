#include "server/live/records/keep_record.h"

#include <algorithm>
#include <set>

#include "core/fit/kept_room.h"
#include "core/plan/keeper.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

// Its nodes are kept whole until the Keeper has looked at it.
std::optional<Keep> ReadKeepRecord(const PodPtr& pod, const State& state) {
  const absl::StatusOr<Json> record = ParseRecord(pod->pending->stored_keep, pod->uid);
  if (!record.ok()) return std::nullopt;
  Keep keep{.pod = pod};
  std::set<std::string> names;
  try {
    keep.since = std::min(absl::FromUnixMillis(record->at("created").get<int64_t>()), state.now);
    keep.until = std::min(absl::FromUnixMillis(record->at("expires").get<int64_t>()),
                          keep.since + state.cluster().settings().max_kept_time);
    names = record->at("nodes").get<std::set<std::string>>();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  keep.over = keep.until <= state.now;
  for (const std::string& name : names) {
    const std::optional<NodeId> id = state.view()->FindNode(name);
    const int32_t cards = id ? CardsOf(*state.view()->nodes[*id]) : 0;
    if (cards > 0) keep.nodes.push_back({.name = name, .cards = cards, .wanted_cards = cards});
  }
  const Request request = state.cluster().BuildRequest(pod, state.now);
  keep.gang = request.gang;
  keep.priority = request.priority;
  keep.waiting_since = std::max(request.complete_since, pod->created);
  keep.members = {pod->uid};
  for (const Member& member : request.members) {
    if (member.pod->uid != pod->uid) keep.members.push_back(member.pod->uid);
  }
  std::ranges::sort(keep.members);
  return keep;
}

}  // namespace

std::map<std::string, std::string> WriteKeepRecords(const State& state) {
  std::map<std::string, std::string> records;
  if (state.view()->kept == nullptr) return records;
  for (const Keep& keep : state.view()->kept->keeps) {
    const PodPtr pod = state.store().FindPodByUid(keep.pod->uid);
    if (!pod || !IsWaiting(*pod)) continue;
    Json nodes = Json::array();
    for (const KeptNode& node : keep.nodes) nodes.push_back(node.name);
    records[pod->uid] = Dump({{"version", kRecordVersion},
                              {"uid", pod->uid},
                              {"created", absl::ToUnixMillis(keep.since)},
                              {"expires", absl::ToUnixMillis(keep.until)},
                              {"nodes", std::move(nodes)}});
  }
  return records;
}

void RestoreKeeps(WritableState& state) {
  const Settings& settings = state.cluster().settings();
  if (settings.starved_after == absl::ZeroDuration()) return;
  state.Publish();
  KeptRoom room;
  for (const PodPtr& pod : state.store().pending()) {
    state.LetOthersIn();
    if (pod->pending->stored_keep.empty() || !IsWaiting(*pod)) continue;
    if (std::optional<Keep> keep = ReadKeepRecord(pod, state)) room.keeps.push_back(*std::move(keep));
  }
  if (room.keeps.empty()) return;
  std::ranges::sort(room.keeps, {}, [](const Keep& keep) { return std::tie(keep.since, keep.pod->uid); });
  // The records were written one by one, so they need not agree.
  int64_t left = MostKeptCards(*state.view(), settings);
  std::set<std::string> taken;
  for (Keep& keep : room.keeps) {
    if (keep.over) continue;
    std::erase_if(keep.nodes, [&](const KeptNode& node) { return !taken.insert(node.name).second; });
    if (keep.cards() > left) keep.nodes.clear();
    left -= keep.cards();
  }
  state.cluster().SetKept(std::make_shared<const KeptRoom>(std::move(room)));
}

}  // namespace cardroom::server
