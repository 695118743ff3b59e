// cardroom.v1.Scheduler.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/cluster/suppose.h"
#include "server/engine/reserve.h"
#include "server/extender/offers.h"
#include "server/extender/refusals.h"
#include "server/rpc/calls.h"
#include "server/rpc/inputs.h"
#include "server/rpc/messages.h"

namespace cardroom::server {
namespace {

// A pod, and the nodes to judge it on.
struct Lineup {
  Request request;
  std::vector<NodeId> ids;
  const Strings* names = nullptr;  // Of the first candidates.

  const std::string& NameAt(int32_t position) const {
    if (names != nullptr && position < names->size()) return (*names)[position];
    return request.view->nodes[ids[position]]->node->name;
  }
};

// FilterRequest and ScoreRequest begin alike.
template <typename In, typename Out>
absl::StatusOr<Lineup> LineUp(Engine& engine, const In& in, Out* out) {
  const v1::Candidates& candidates = in.candidates();
  CARDROOM_RETURN_IF_ERROR(CheckCount("candidates", candidates.names_size() + candidates.json_size()));
  if (in.by_position() && !in.has_candidates()) return Invalid("by_position", "needs candidates");
  CARDROOM_ASSIGN(pod, ResolvePod(in.pod(), engine, out->mutable_warnings()));
  out->set_no_gpu(!pod->pending->WantsGpu());
  Lineup lineup{.request = engine.BuildRequestForOne(pod)};
  ViewPtr& view = lineup.request.view;
  if (!in.has_candidates()) {
    lineup.ids = view->index->order;
    return lineup;
  }

  std::vector<std::string> sent_names;
  std::vector<Node> new_nodes;
  for (const std::string& json : candidates.json()) {
    const std::string field = absl::StrCat("candidates.json[", sent_names.size(), "]");
    CARDROOM_ASSIGN(node, ReadNode(field, json, engine, out->mutable_warnings()));
    sent_names.push_back(node.name);
    if (!view->FindNode(node.name)) new_nodes.push_back(std::move(node));
  }
  lineup.names = &candidates.names();
  lineup.ids.reserve(candidates.names_size() + sent_names.size());
  for (const std::string& name : candidates.names()) {
    lineup.ids.push_back(view->FindNode(name).value_or(kUnknownNode));
  }
  if (!new_nodes.empty()) view = WithNodes(*view, std::move(new_nodes));
  for (const std::string& name : sent_names) lineup.ids.push_back(*view->FindNode(name));
  return lineup;
}

v1::NodeGroup* WriteGroup(const RefusedNodes& group, v1::NodeGroup* out) {
  out->set_cause(group.cause);
  out->set_reason(Utf8(group.reason));
  out->set_eviction_could_help(group.eviction_could_help);
  return out;
}

void WritePositions(const RefusedNodes& group, v1::NodeGroup* out) {
  WriteGroup(group, out)->mutable_positions()->Add(group.positions.begin(), group.positions.end());
}

void WriteRanking(const Lineup& lineup, const std::vector<Verdict>& verdicts, int limit,
                  v1::ScoreResponse* out) {
  const View& view = *lineup.request.view;
  std::vector<NodeId> fitting;
  std::ranges::copy_if(lineup.ids, std::back_inserter(fitting),
                       [&](NodeId id) { return id != kUnknownNode && verdicts[id].cause == Cause::kFits; });
  std::ranges::sort(fitting, {},
                    [&](NodeId id) { return std::pair(-verdicts[id].score, view.index->rank[id]); });
  fitting.erase(std::unique(fitting.begin(), fitting.end()), fitting.end());
  if (limit > 0 && std::ssize(fitting) > limit) fitting.resize(limit);
  for (const NodeId id : fitting) {
    const NodeState& node = *view.nodes[id];
    v1::NodeScore* score = out->add_nodes();
    score->set_node(node.node->name);
    score->set_score(verdicts[id].score);
    ForEachBit(verdicts[id].cards, [&](int card) { score->add_card_ids(node.gpus->cards[card].id); });
  }
}

absl::StatusOr<NodeList> ReadNames(const std::string& field, const Strings& names) {
  CARDROOM_RETURN_IF_ERROR(CheckCount(field, names.size()));
  return std::make_shared<const std::vector<std::string>>(names.begin(), names.end());
}

using Resolver = absl::StatusOr<PodPtr> (Engine::*)(const PodSource&);

// SelectVictimsRequest and ReserveRequest share these fields.
template <typename In>
absl::StatusOr<Question> ReadQuestion(Engine& engine, const In& in, const PodSource& source, Resolver resolve,
                                      Strings* warnings) {
  CARDROOM_RETURN_IF_ERROR(CheckCount("gang_members", in.gang_members_size()));
  CARDROOM_RETURN_IF_ERROR(engine.CheckReady());
  CARDROOM_ASSIGN(pod, (engine.*resolve)(source));
  Question question{.pod = pod};
  absl::flat_hash_set<std::string> uids = {pod->uid};
  for (int i = 0; i < in.gang_members_size(); ++i) {
    const std::string field = absl::StrCat("gang_members[", i, "]");
    CARDROOM_ASSIGN(member_source, ReadPod(field, in.gang_members(i), engine, warnings));
    CARDROOM_ASSIGN(member, (engine.*resolve)(member_source));
    if (pod->gang() == nullptr || member->gang() == nullptr) {
      return Invalid(pod->gang() == nullptr ? "pod" : field, "declares no gang, but gang_members are given");
    }
    if (uids.insert(member->uid).second) question.siblings.push_back(std::move(member));
  }
  if (in.has_only_nodes()) {
    CARDROOM_ASSIGN(nodes, ReadNames("only_nodes", in.only_nodes().names()));
    question.only_nodes = std::move(nodes);
  }
  return question;
}

absl::StatusOr<std::optional<Offer>> ReadOffer(const v1::ReserveRequest& in) {
  if (in.has_filter_offer()) {
    CARDROOM_ASSIGN(nodes, ReadNames("filter_offer", in.filter_offer().nodes()));
    return Offer{.nodes = std::move(nodes)};
  }
  if (!in.has_preempt_offer()) return std::nullopt;
  CARDROOM_RETURN_IF_ERROR(CheckCount("preempt_offer", in.preempt_offer().nodes_size()));
  Offer offer{.phase = Offer::Phase::kPreempt};
  std::vector<std::string> names;
  for (const v1::PreemptOffer::Node& node : in.preempt_offer().nodes()) {
    names.push_back(node.name());
    offer.victims.emplace_back(node.victim_uids().begin(), node.victim_uids().end());
  }
  offer.nodes = std::make_shared<const std::vector<std::string>>(std::move(names));
  return offer;
}

void WriteWithRecord(const Placement& placement, const kube::Record& record, v1::Placement* out) {
  Write(placement, out);
  out->mutable_annotations()->insert(record.annotations.begin(), record.annotations.end());
  out->mutable_labels()->insert(record.labels.begin(), record.labels.end());
}

void WriteAnswer(Engine& engine, const Answer& answer, const Question& question, v1::ReserveResponse* out) {
  const Decision& decision = *answer.decision;
  WriteSummary(decision, answer.gang, out->mutable_decision());
  const Placement* own = decision.Find(question.pod->uid);
  const bool only_own = question.by_scheduler && !answer.gang.empty();
  const ViewPtr view = answer.reservation ? engine.view() : nullptr;
  for (const Placement& placement : decision.placements) {
    if (only_own && &placement != own) continue;
    WriteWithRecord(placement, view ? engine.RecordOf(placement, *view) : kube::Record{},
                    out->mutable_decision()->add_placements());
  }
  for (const Victim& victim : decision.victims) {
    if (!only_own || (own && victim.pod->node == own->node))
      Write(victim, out->mutable_decision()->add_victims());
  }
  out->set_passed_node(answer.passed_node);
  out->set_plan_id(answer.plan_id);
  if (!answer.reservation) return;
  out->set_reservation_id(answer.reservation->id);
  Write(answer.reservation->expires, out->mutable_expire_time());
}

}  // namespace

absl::Status Handle(const Call& call, const v1::FilterRequest& in, v1::FilterResponse* out) {
  CARDROOM_ASSIGN(lineup, LineUp(call.engine, in, out));
  const SortedNodes sorted = SortNodes(lineup.request, lineup.ids);
  if (in.by_position()) {
    out->mutable_fitting_positions()->Add(sorted.fitting.begin(), sorted.fitting.end());
    for (const RefusedNodes& group : sorted.refused) WritePositions(group, out->add_refused());
    return absl::OkStatus();
  }
  for (const int32_t position : sorted.fitting) out->add_fitting_nodes(lineup.NameAt(position));
  for (const RefusedNodes& group : sorted.refused) {
    v1::NodeGroup* written = WriteGroup(group, out->add_refused());
    for (const int32_t position : group.positions) written->add_nodes(lineup.NameAt(position));
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ScoreRequest& in, v1::ScoreResponse* out) {
  if (in.limit() < 0) return Invalid("limit", "must not be negative");
  CARDROOM_ASSIGN(lineup, LineUp(call.engine, in, out));
  const Request& request = lineup.request;
  const std::vector<Verdict> verdicts =
      request.refusal ? std::vector<Verdict>(request.view->nodes.size()) : JudgeNodes(request);
  if (!in.by_position()) {
    WriteRanking(lineup, verdicts, in.limit(), out);
    return absl::OkStatus();
  }
  out->mutable_scores()->Reserve(static_cast<int>(lineup.ids.size()));
  for (const NodeId id : lineup.ids) {
    out->add_scores(id != kUnknownNode && verdicts[id].cause == Cause::kFits ? verdicts[id].score : 0);
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::SelectVictimsRequest& in, v1::SelectVictimsResponse* out) {
  CARDROOM_RETURN_IF_ERROR(CheckCount("spared_uids", in.spared_uids_size()));
  CARDROOM_ASSIGN(source, ReadPod("pod", in.pod(), call.engine, out->mutable_warnings()));
  CARDROOM_ASSIGN(question, ReadQuestion(call.engine, in, source, &Engine::Resolve, out->mutable_warnings()));
  question.spared.assign(in.spared_uids().begin(), in.spared_uids().end());
  const Answer answer = call.engine.SelectVictims(question, call.cancelled);
  if (call.cancelled()) return absl::UnavailableError("the call was cut short");
  Write(*answer.decision, answer.gang, out->mutable_decision());
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ReserveRequest& in, v1::ReserveResponse* out) {
  Engine& engine = call.engine;
  if (in.pod().has_sketch() && in.pod().sketch().name().empty()) {
    return Invalid("pod.sketch.name", "is required, because a reservation belongs to a pod");
  }
  CARDROOM_ASSIGN(offer, ReadOffer(in));
  CARDROOM_ASSIGN(source, ReadPod("pod", in.pod(), engine, out->mutable_warnings()));
  const auto left_alone = [&](const PodPtr& pod) {
    out->set_no_gpu(offer && pod && engine.LeavesAlone(pod));
    return out->no_gpu();
  };
  // Even while the server is not ready, unless only its DeviceClasses can tell what the pod wants.
  const bool may_claim = source.sent && source.sent->pending && !source.sent->pending->extended_uses.empty();
  if (!may_claim && left_alone(source.sent)) return absl::OkStatus();
  CARDROOM_ASSIGN(question,
                  ReadQuestion(engine, in, source, &Engine::ResolveTrusted, out->mutable_warnings()));
  if (left_alone(question.pod)) return absl::OkStatus();

  question.reach = in.allow_preemption() ? Reach::kEviction
                   : in.allow_waiting()  ? Reach::kWaiting
                                         : Reach::kFreeRoom;
  question.by_scheduler = offer.has_value();
  question.unchecked = !offer && !question.only_nodes && engine.watched() != nullptr;
  if (offer) {
    offer->nominated_node =
        (source.sent && source.sent->pending ? source.sent : question.pod)->pending->nominated_node;
  }
  CARDROOM_ASSIGN(answer, offer ? ReserveForScheduler(engine, question, *offer, call.cancelled)
                                : Reserve(engine, question, nullptr, call.cancelled));
  WriteAnswer(engine, answer, question, out);
  if (in.has_filter_offer() && answer.passed_node.empty()) {
    for (const RefusedNodes& group : RefuseOffer(answer, question, *offer))
      WritePositions(group, out->add_refused());
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::ReleaseRequest& in, v1::ReleaseResponse* out) {
  if (in.target_case() == v1::ReleaseRequest::TARGET_NOT_SET) {
    return Invalid("target", "one of pod, uid and reservation_id is required");
  }
  CARDROOM_RETURN_IF_ERROR(call.engine.CheckLeading());
  CARDROOM_ASSIGN(source, in.has_pod() ? ReadPodName("pod", in.pod()) : PodSource{.uid = in.uid()});
  for (const PodPtr& pod : call.engine.Release(source, in.reservation_id(), in.reason())) {
    Write(*pod, out->add_released_pods());
  }
  return absl::OkStatus();
}

absl::Status Handle(const Call& call, const v1::BindRequest& in, v1::BindResponse* out) {
  CARDROOM_ASSIGN(source, ReadPodName("pod", in.pod()));
  if (in.node().empty()) return Invalid("node", "is required");
  source.uid = in.uid();
  CARDROOM_ASSIGN(bound, call.engine.Bind(source, in.node(), call.timeout));
  WriteWithRecord(bound.placement, bound.record, out->mutable_placement());
  return absl::OkStatus();
}

}  // namespace cardroom::server
