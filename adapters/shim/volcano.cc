#include <atomic>
#include <memory>
#include <unordered_set>

#include "adapters/documents/tenant_text.h"
#include "adapters/shim/extender_wire.h"
#include "adapters/shim/json_memory.h"
#include "adapters/shim/routes.h"
#include "adapters/shim/volcano_wire.h"

namespace cardroom::shim {
namespace {

using Reply = absl::StatusOr<std::string>;

absl::Status UnexpectedStatus(const VolcanoTask& task) {
  return absl::InvalidArgumentError("task.Status: " + std::to_string(static_cast<int64_t>(task.status)) +
                                    " is not expected in this call");
}

template <typename Request>
Request About(const VolcanoTask& task) {
  Request request;
  request.mutable_pod()->set_uid(task.uid.data(), task.uid.size());
  request.mutable_pod()->mutable_json()->assign(task.pod_json);
  return request;
}

class Translator {
 public:
  explicit Translator(const ServerLink& link) : link_(link), client_(link.client()) {}

  Reply Predicate(const VolcanoCall& call) {
    if (call.task.status != TaskStatus::kPending) return UnexpectedStatus(call.task);
    if (call.nodes.size() != 1) return absl::InvalidArgumentError("node: expected one node");
    auto request = About<v1::CheckNodeRequest>(call.task);
    request.set_node(std::string(call.nodes.front()));
    const auto response = client_.CheckNode(request);
    if (!response.ok()) return UnlessNoGpu(call.task, response.status(), kAccepted);
    // Volcano shows it to the pod's owner.
    const std::string reason = documents::WithoutOtherPods(response->reason(), call.task.ns);
    switch (response->standing()) {
      case v1::NODE_STANDING_FITS:
      case v1::NODE_STANDING_NO_GPU:
        return std::string(kAccepted);
      case v1::NODE_STANDING_NEEDS_VICTIMS:
        return WriteRefusal(PredicateCode::kNeedsVictims, reason);
      case v1::NODE_STANDING_NOT_CHOSEN:
        return WriteRefusal(PredicateCode::kSkip, reason);
      default:
        return WriteRefusal(PredicateCode::kUnresolvable, reason);
    }
  }

  Reply Prioritize(const VolcanoCall& call) {
    if (call.nodes.empty()) return WriteScores({}, {});
    auto request = About<v1::RankNodesRequest>(call.task);
    for (const std::string_view node : call.nodes) request.add_nodes()->assign(node);
    const auto response = client_.RankNodes(request);
    if (!response.ok()) return response.status();
    return WriteScores(call.nodes, {response->scores().data(), static_cast<size_t>(response->scores_size())});
  }

  Reply Preemptable(const VolcanoCall& call) { return Victims(call, v1::VICTIM_SCOPE_QUEUE); }
  Reply Reclaimable(const VolcanoCall& call) { return Victims(call, v1::VICTIM_SCOPE_OTHER_QUEUES); }

  Reply Allocate(const VolcanoCall& call) {
    const VolcanoTask& task = call.task;
    if (task.status == TaskStatus::kRunning) return NoteEviction(task, /*undone=*/true);
    if (task.status != TaskStatus::kAllocated && task.status != TaskStatus::kPipelined)
      return UnexpectedStatus(task);
    auto request = About<v1::PlaceRequest>(task);
    request.set_node(std::string(task.node));
    request.set_mode(task.status == TaskStatus::kAllocated ? v1::PLACE_MODE_BIND : v1::PLACE_MODE_WAIT);
    const auto response = client_.Place(request);
    if (!response.ok()) return UnlessNoGpu(task, response.status(), kAccepted);
    if (response->accepted()) return std::string(kAccepted);
    return WriteError(documents::WithoutOtherPods(response->reason(), task.ns));
  }

  Reply Deallocate(const VolcanoCall& call) {
    if (call.task.status == TaskStatus::kReleasing) return NoteEviction(call.task, /*undone=*/false);
    v1::UnplaceRequest request;
    request.set_pod_uid(std::string(call.task.uid));
    return Noted(call.task.status == TaskStatus::kPending ? client_.Unplace(request).status()
                                                          : UnexpectedStatus(call.task));
  }

  http::Reply Close() {
    v1::CloseRoundRequest request;
    request.set_in_doubt(in_doubt_.exchange(false));
    const absl::Status status = client_.CloseRound(request).status();
    if (status.ok()) return {.body = std::string(kAccepted)};
    if (request.in_doubt()) in_doubt_ = true;
    return http::ErrorReply(503, link_.Describe(status));
  }

  // Volcano goes on regardless, so the server's drafts may no longer be what Volcano has.
  void LoseEvent() { in_doubt_ = true; }

  std::string Describe(const absl::Status& failure) const { return link_.Describe(failure); }

 private:
  Reply Victims(const VolcanoCall& call, v1::VictimScope scope) {
    auto request = About<v1::ChooseVictimsRequest>(call.task);
    request.set_scope(scope);
    if (!call.evictees.empty()) request.set_node(std::string(call.evictees.front().node));
    for (const VolcanoTask& evictee : call.evictees) request.add_candidate_uids()->assign(evictee.uid);
    const auto response = client_.ChooseVictims(request);
    if (!response.ok()) return UnlessNoGpu(call.task, response.status(), kAbstained);
    if (response->abstained()) return std::string(kAbstained);
    const std::unordered_set<std::string_view> chosen(response->victim_uids().begin(),
                                                      response->victim_uids().end());
    std::vector<const VolcanoTask*> victims;
    for (const VolcanoTask& evictee : call.evictees) {
      if (chosen.contains(evictee.uid)) victims.push_back(&evictee);
    }
    return WriteVictims(victims);
  }

  Reply NoteEviction(const VolcanoTask& victim, bool undone) {
    v1::NoteEvictionRequest request;
    request.set_victim_uid(std::string(victim.uid));
    request.set_undone(undone);
    return Noted(client_.NoteEviction(request).status());
  }

  Reply Noted(const absl::Status& status) {
    if (status.ok()) return std::string(kAccepted);
    LoseEvent();
    return status;
  }

  // Only the server knows its present config, so what the link remembers counts only when a call fails.
  Reply UnlessNoGpu(const VolcanoTask& task, const absl::Status& failure, std::string_view reply) const {
    simdjson::dom::parser parser;
    simdjson::dom::element json;
    if (task.pod_json.empty() ||
        parser.parse(task.pod_json.data(), task.pod_json.size()).get(json) != simdjson::SUCCESS ||
        !json["spec"]["containers"].at(0).is_object()) {
      return failure;
    }
    const absl::StatusOr<PodArg> pod = ReadPodArg(json);
    if (!pod.ok() || !link_.KnownToWantNoGpu(pod->extended_resources) ||
        !link_.KnownToWantNoGpu(task.extended_resources)) {
      return failure;
    }
    return std::string(reply);
  }

  const ServerLink& link_;
  const client::Client& client_;
  std::atomic<bool> in_doubt_ = false;
};

// What answering takes: the lists, the pod for the server and perhaps parsed, and the victims written back.
size_t BytesToAnswer(const VolcanoCall& call) {
  constexpr size_t kBytesPerPod = 256;
  size_t bytes = kBytesPerPod * (call.nodes.size() + call.evictees.size());
  bytes += 2 * call.task.pod_json.size() + DomBytes(call.task.pod_json);
  for (const VolcanoTask& evictee : call.evictees) bytes += 2 * evictee.json.size();
  return bytes;
}

// ReadVolcanoCall, with an error if there is no memory for the call.
void ReadWithinGrant(const http::Request& request,
                     absl::FunctionRef<void(const absl::StatusOr<VolcanoCall>&)> use) {
  // The parser's index may be four times as large as the body, which is one more than has been granted.
  if (const absl::Status status = request.memory.Grow(request.body.size()); !status.ok()) return use(status);
  ReadVolcanoCall(request.body, [&](const absl::StatusOr<VolcanoCall>& call) {
    const absl::Status status = call.ok() ? request.memory.Grow(BytesToAnswer(*call)) : absl::OkStatus();
    if (!status.ok()) return use(status);
    use(call);
  });
}

struct Route {
  std::string path;
  Reply (Translator::*answer)(const VolcanoCall&);
  std::string (*refuse)(std::string_view why);
  bool takes_back = false;  // It may undo a placement or an eviction.
};

}  // namespace

void AddVolcanoRoutes(http::Routes& routes, const ServerLink& link) {
  const auto translator = std::make_shared<Translator>(link);
  const auto no_node = [](std::string_view why) { return WriteRefusal(PredicateCode::kUnresolvable, why); };
  const auto no_scores = [](std::string_view) { return WriteScores({}, {}); };
  const auto no_victims = [](std::string_view) { return WriteVictims({}); };
  for (const Route& verb : {Route{"/volcano/predicate", &Translator::Predicate, no_node},
                            Route{"/volcano/prioritize", &Translator::Prioritize, no_scores},
                            Route{"/volcano/preemptable", &Translator::Preemptable, no_victims},
                            Route{"/volcano/reclaimable", &Translator::Reclaimable, no_victims},
                            Route{"/volcano/allocate", &Translator::Allocate, WriteError, true},
                            Route{"/volcano/deallocate", &Translator::Deallocate, WriteError, true}}) {
    routes.Post(verb.path, [translator, verb](const http::Request& request) {
      http::Reply answer;
      ReadWithinGrant(request, [&](const absl::StatusOr<VolcanoCall>& call) {
        if (!call.ok() && verb.takes_back) translator->LoseEvent();
        Reply reply = call.ok() ? ((*translator).*verb.answer)(*call) : call.status();
        answer.body = reply.ok() ? *std::move(reply) : verb.refuse(translator->Describe(reply.status()));
      });
      return answer;
    });
  }
  routes.Post("/volcano/close", [translator](const http::Request&) { return translator->Close(); });
}

}  // namespace cardroom::shim
