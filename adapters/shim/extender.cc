#include <algorithm>
#include <numeric>

#include "adapters/documents/tenant_text.h"
#include "adapters/shim/extender_wire.h"
#include "adapters/shim/json_memory.h"
#include "adapters/shim/routes.h"

namespace cardroom::shim {
namespace {

namespace dom = simdjson::dom;
using google::protobuf::RepeatedPtrField;

static_assert(http::kBodyPadding >= simdjson::SIMDJSON_PADDING);

// What a node or a victim takes, beyond its text, on its way to the server and back.
constexpr size_t kBytesPerEntry = 160;

size_t CountEntries(const NodeArgs& args) { return args.names.size(); }
size_t CountEntries(const BindArgs& /*args*/) { return 0; }
size_t CountEntries(const PreemptArgs& args) {
  size_t count = 0;
  for (const NodeVictims& victims : args.nodes) count += 1 + victims.uids.size();
  return count;
}

http::Reply Ok(std::string body) { return {.body = std::move(body)}; }

// A handler that parses the body, reads `Args` from it, and lets `answer` reply.
template <typename Args, typename Answer>
http::Handler Verb(const ServerLink& link, absl::StatusOr<Args> (*read)(dom::object), Answer answer) {
  return [&link, read, answer](const http::Request& request) {
    if (const absl::Status status = request.memory.Grow(DomBytes(request.body)); !status.ok()) {
      return http::NoMemoryReply(status);
    }
    const BorrowedParser<dom::parser> parser(request.body.size());
    dom::element root;
    if (const auto error =
            parser->parse(request.body.data(), request.body.size(), /*realloc_if_needed=*/false).get(root)) {
      return http::ErrorReply(400,
                              std::string("the body is not valid JSON: ") + simdjson::error_message(error));
    }
    dom::object body;
    if (root.get(body) != simdjson::SUCCESS) return http::ErrorReply(400, "the body is not a JSON object");
    const absl::StatusOr<Args> args = read(body);
    if (!args.ok()) return http::ErrorReply(400, std::string(args.status().message()));
    const absl::Status status = request.memory.Grow(kBytesPerEntry * CountEntries(*args));
    return status.ok() ? answer(link, *args, request.memory) : http::NoMemoryReply(status);
  };
}

// The server's response to `request` about `pod`, which has `no_gpu` set if the pod is not ours. Only the
// server knows its present config, so what the link remembers counts only when the call fails.
template <typename Request, typename Response, typename Fill>
absl::StatusOr<Response> Ask(const ServerLink& link,
                             absl::StatusOr<Response> (client::Client::*call)(const Request&) const,
                             const PodArg& pod, Fill fill) {
  Response not_ours;
  not_ours.set_no_gpu(true);
  if (pod.extended_resources.empty()) return not_ours;
  google::protobuf::Arena arena;
  Request& request = *google::protobuf::Arena::CreateMessage<Request>(&arena);
  request.mutable_pod()->set_json(simdjson::minify(pod.json));
  fill(request);
  absl::StatusOr<Response> response = (link.client().*call)(request);
  if (!response.ok() && link.KnownToWantNoGpu(pod.extended_resources)) return not_ours;
  return response;
}

void AddAll(std::span<const std::string_view> texts, RepeatedPtrField<std::string>& field) {
  field.Reserve(static_cast<int>(texts.size()));
  for (const std::string_view text : texts) field.Add()->assign(text);
}

template <typename T>
std::span<const T> Span(const google::protobuf::RepeatedField<T>& field) {
  return {field.data(), static_cast<size_t>(field.size())};
}

// A scheduler shows them to the pod's owner.
std::vector<Refusal> Refusals(const RepeatedPtrField<v1::NodeGroup>& groups, const PodArg& pod) {
  std::string_view ns;
  if (pod.json["metadata"]["namespace"].get(ns) != simdjson::SUCCESS) ns = "default";
  std::vector<Refusal> refusals;
  for (const v1::NodeGroup& group : groups) {
    refusals.push_back({Span(group.positions()), documents::WithoutOtherPods(group.reason(), ns),
                        group.eviction_could_help()});
  }
  return refusals;
}

// koord-scheduler crashes on an error for a gang's later members, so for a member every node is refused.
bool IsUnderCoscheduling(dom::element pod) {
  std::string_view scheduler;
  if (pod["spec"]["schedulerName"].get(scheduler) != simdjson::SUCCESS || scheduler != "koord-scheduler")
    return false;
  return pod["metadata"]["labels"]["pod-group.scheduling.sigs.k8s.io"].is_string() ||
         pod["metadata"]["labels"]["pod-group.scheduling.sigs.k8s.io/name"].is_string() ||
         pod["metadata"]["annotations"]["gang.scheduling.koordinator.sh/name"].is_string();
}

http::Reply FailedFilter(const ServerLink& link, const NodeArgs& args, const absl::Status& failure) {
  if (IsUnderCoscheduling(args.pod.json)) {
    const std::string reason = link.Describe(failure);
    std::vector<int32_t> all(args.names.size());
    std::iota(all.begin(), all.end(), 0);
    return Ok(WriteFilterResult(args, {.refused = {{all, reason, true}}}));
  }
  return Ok(WriteFilterResult(args, {.error = link.Describe(failure)}));
}

// The reply repeats a reason for each node that it applies to, and is copied once.
http::Reply Filtered(const NodeArgs& args, const FilterResult& result, memory::Grant& memory) {
  size_t bytes = 0;
  for (const Refusal& refusal : result.refused) bytes += refusal.positions.size() * refusal.reason.size();
  const absl::Status status = memory.Grow(2 * bytes);
  return status.ok() ? Ok(WriteFilterResult(args, result)) : http::NoMemoryReply(status);
}

http::Reply ReserveOnFilter(const ServerLink& link, const NodeArgs& args, memory::Grant& memory) {
  const auto response = Ask(link, &client::Client::Reserve, args.pod, [&](v1::ReserveRequest& request) {
    request.set_allow_preemption(true);
    AddAll(args.names, *request.mutable_filter_offer()->mutable_nodes());
  });
  if (!response.ok()) return FailedFilter(link, args, response.status());
  if (response->no_gpu()) return Ok(WriteWholeOffer(args));
  std::vector<int32_t> passed;
  if (const auto found = std::ranges::find(args.names, response->passed_node()); found != args.names.end()) {
    passed.push_back(static_cast<int32_t>(found - args.names.begin()));
  }
  return Filtered(args, {passed, Refusals(response->refused(), args.pod)}, memory);
}

http::Reply Fit(const ServerLink& link, const NodeArgs& args, memory::Grant& memory) {
  const auto response = Ask(link, &client::Client::Filter, args.pod, [&](v1::FilterRequest& request) {
    request.set_by_position(true);
    v1::Candidates& candidates = *request.mutable_candidates();
    if (!args.whole) AddAll(args.names, *candidates.mutable_names());
    for (const dom::element node : args.objects) candidates.add_json(simdjson::minify(node));
  });
  if (!response.ok()) return FailedFilter(link, args, response.status());
  if (response->no_gpu()) return Ok(WriteWholeOffer(args));
  return Filtered(args, {Span(response->fitting_positions()), Refusals(response->refused(), args.pod)},
                  memory);
}

http::Reply Prioritize(const ServerLink& link, const NodeArgs& args, memory::Grant& /*memory*/) {
  const auto response = Ask(link, &client::Client::Score, args.pod, [&](v1::ScoreRequest& request) {
    request.set_by_position(true);
    AddAll(args.names, *request.mutable_candidates()->mutable_names());
  });
  if (!response.ok()) {
    const int status = absl::IsInvalidArgument(response.status()) ? 400 : 503;
    return http::ErrorReply(status, link.Describe(response.status()));
  }
  if (response->no_gpu()) return Ok(WritePriorities(args, {}));
  return Ok(WritePriorities(args, Span(response->scores())));
}

http::Reply ReserveOnPreempt(const ServerLink& link, const PreemptArgs& args, memory::Grant& /*memory*/) {
  const auto response = Ask(link, &client::Client::Reserve, args.pod, [&](v1::ReserveRequest& request) {
    request.set_allow_preemption(true);
    v1::PreemptOffer& offer = *request.mutable_preempt_offer();
    for (const NodeVictims& victims : args.nodes) {
      v1::PreemptOffer::Node& node = *offer.add_nodes();
      node.set_name(std::string(victims.node));
      AddAll(victims.uids, *node.mutable_victim_uids());
    }
  });
  // Not an HTTP error: a scheduler that may ignore those would evict its own victims, blind to cards.
  if (!response.ok()) return Ok(WritePreemptResult({}, link.Describe(response.status())));
  if (response->no_gpu()) return Ok(WritePreemptResult(args.nodes));
  return Ok(WritePreemptResult({}));
}

// A server without kubernetes.dra takes it that the scheduler allocates claims, so it would bind the pod
// without its devices. Any extended resource may stand for a DeviceClass.
absl::Status CheckServesClaims(const ServerLink& link, const PodArg& pod) {
  if (pod.extended_resources.empty()) return absl::OkStatus();
  const absl::StatusOr<v1::GetStatusResponse> server = link.client().GetStatus();
  if (!server.ok() || server->serves_claims()) return server.status();
  return absl::FailedPreconditionError(
      "this scheduler leaves resource claims to Cardroom, but the server does not have kubernetes.dra");
}

http::Reply FilterWithClaims(const ServerLink& link, const NodeArgs& args, memory::Grant& memory) {
  const absl::Status status = CheckServesClaims(link, args.pod);
  return status.ok() ? ReserveOnFilter(link, args, memory) : FailedFilter(link, args, status);
}

http::Reply PreemptWithClaims(const ServerLink& link, const PreemptArgs& args, memory::Grant& memory) {
  const absl::Status status = CheckServesClaims(link, args.pod);
  return status.ok() ? ReserveOnPreempt(link, args, memory)
                     : Ok(WritePreemptResult({}, link.Describe(status)));
}

http::Reply Bind(absl::Duration timeout, const ServerLink& link, const BindArgs& args,
                 memory::Grant& /*memory*/) {
  v1::BindRequest request;
  request.set_pod(args.pod);
  request.set_uid(args.uid);
  request.set_node(args.node);
  const absl::Status status = link.client().WithTimeout(timeout).Bind(request).status();
  if (status.ok()) return Ok("{}");
  const std::string ns = args.pod.substr(0, args.pod.find('/'));
  return http::ErrorReply(200, documents::WithoutOtherPods(link.Describe(status), ns));
}

}  // namespace

void AddExtenderRoutes(http::Routes& routes, const ServerLink& link, absl::Duration bind_timeout) {
  routes.Post("/extender/filter", Verb(link, ReadNodeArgs, ReserveOnFilter));
  routes.Post("/extender/fit", Verb(link, ReadNodeArgs, Fit), access::Role::kReader);
  routes.Post("/extender/prioritize", Verb(link, ReadNodeArgs, Prioritize), access::Role::kReader);
  routes.Post("/extender/preempt", Verb(link, ReadPreemptArgs, ReserveOnPreempt));
  routes.Post("/extender/dra/filter", Verb(link, ReadNodeArgs, FilterWithClaims));
  routes.Post("/extender/dra/preempt", Verb(link, ReadPreemptArgs, PreemptWithClaims));
  routes.Post("/extender/bind", Verb(link, ReadBindArgs, std::bind_front(Bind, bind_timeout)));
}

}  // namespace cardroom::shim
