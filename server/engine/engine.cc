#include "server/engine/engine.h"

#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/apply.h"
#include "core/base/status.h"
#include "server/engine/restrictions.h"
#include "server/engine/starvation.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kPrunePeriod = absl::Seconds(1);

}  // namespace

Answer AnswerOf(const ReservationPtr& reservation) {
  return {.decision = std::make_shared<const Decision>(AsDecision(*reservation)),
          .gang = reservation->gang,
          .reservation = reservation};
}

Engine::Engine(Options options, kube::Converter converter)
    : options_(std::move(options)),
      converter_(std::move(converter)),
      guarded_(options_.config, options_.clock, options_.observer),
      starvation_(options_.config.settings.starved_after > absl::ZeroDuration()
                      ? std::make_shared<Starvation>(*this)
                      : nullptr),
      housekeeper_([this](const std::stop_token& stop) { KeepHouse(stop); }) {}

void Engine::KeepHouse(const std::stop_token& stop) {
  int64_t seen = 0;
  absl::Time pruned = absl::InfinitePast();
  const auto idle = [&] { return std::min(guarded_.NextDeadline() - guarded_.Now(), kPrunePeriod); };
  do {
    const bool prune = guarded_.Now() - pruned >= kPrunePeriod;
    if (prune) decision_cache_.Prune(pruned = guarded_.Now());
    const StateLock state(guarded_);  // Taking it ends the holds that have expired.
    if (!prune) continue;
    state->Prune();
    state->backoff.Update(state->store(), state->now);
  } while (Pause(absl::Milliseconds(10), stop) && guarded_.AwaitChange(seen, idle(), stop));
}

absl::Status Engine::CheckReady() const {
  const Health now = health();
  return now.not_ready.empty() ? absl::OkStatus() : absl::UnavailableError("not ready: " + now.not_ready);
}

absl::Status Engine::CheckLeading() const { return health().standby ? CheckReady() : absl::OkStatus(); }

void Engine::NoteCall(std::string_view method, absl::StatusCode code, absl::Time began) const {
  if (options_.observer != nullptr) options_.observer->OnCall(method, code, absl::Now() - began);
}

absl::Status Engine::CheckFed() const {
  if (watched_ == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError("the server watches a cluster; change the objects there");
}

absl::Status Engine::Apply(std::vector<kube::Value> values) {
  CARDROOM_RETURN_IF_ERROR(CheckFed());
  const ChangeLock state(guarded_);
  if (starvation_) starvation_->NoteChange();
  for (kube::Value& value : values) {
    CARDROOM_RETURN_IF_ERROR(kube::Apply(std::move(value), state->cluster()));
    state->LetOthersIn();
  }
  return absl::OkStatus();
}

absl::Status Engine::Delete(const std::vector<kube::Value>& values) {
  CARDROOM_RETURN_IF_ERROR(CheckFed());
  const ChangeLock state(guarded_);
  if (starvation_) starvation_->NoteChange();
  for (const kube::Value& value : values) {
    kube::Remove(value, state->cluster());
    state->LetOthersIn();
  }
  return absl::OkStatus();
}

PodPtr Engine::WithDeviceClasses(PodPtr pod) {
  if (!pod->pending || pod->pending->extended_uses.empty()) return pod;
  return StateLock(guarded_)->cluster().WithDeviceClasses(std::move(pod));
}

bool Engine::LeavesAlone(const PodPtr& sent) {
  if (!sent->pending || WithDeviceClasses(sent)->pending->WantsGpu()) return false;
  if (watched_ == nullptr || !converter_.options().claims) return true;
  // A class that has not been listed yet may stand for one of its resources.
  if (!sent->pending->extended_uses.empty() && !CheckReady().ok()) return false;
  // A scheduler that was built before DRA drops the fields that it does not know.
  const PodPtr own = guarded_.FindPod(sent->uid);
  return !own || !own->pending || !own->pending->claims_devices;
}

std::vector<std::string> Engine::GpuResourceNames() {
  std::vector<std::string> names = converter_.GpuResourceNames();
  const StateLock state(guarded_);
  const auto& classes = state->store().dra.classes;
  if (!classes.empty()) names.push_back(std::string(kube::kClassResourcePrefix) + "*");
  for (const auto& [name, device_class] : classes) {
    if (!device_class.extended_resource.empty()) names.push_back(device_class.extended_resource);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

absl::StatusOr<PodPtr> Engine::Find(const PodSource& source) {
  const auto wanted = [&](const PodPtr& pod) {
    return pod && (source.uid.empty() || pod->uid == source.uid);
  };
  PodPtr pod = StateLock(guarded_)->FindPod(source.ns, source.name);
  if (!wanted(pod) && watched_ != nullptr) {
    absl::StatusOr<PodPtr> fetched = watched_->FetchPod(source.ns, source.name);
    if (!fetched.ok() && !absl::IsNotFound(fetched.status())) return fetched.status();
    pod = fetched.ok() ? WithDeviceClasses(*std::move(fetched)) : nullptr;
  }
  if (wanted(pod)) return pod;
  return absl::NotFoundError("there is no pod " + documents::Printable(source.ns + "/" + source.name) +
                             (pod ? " with the UID " + documents::Quoted(source.uid) : ""));
}

absl::StatusOr<PodPtr> Engine::Resolve(const PodSource& source) {
  CARDROOM_ASSIGN(pod, source.sent ? absl::StatusOr<PodPtr>(WithDeviceClasses(source.sent)) : Find(source));
  CARDROOM_RETURN_IF_ERROR(CheckPending(pod));
  return pod;
}

absl::StatusOr<PodPtr> Engine::ResolveTrusted(const PodSource& source) {
  if (!source.sent || watched_ == nullptr) return Resolve(source);
  const Pod& sent = *source.sent;
  absl::StatusOr<PodPtr> found =
      Resolve({.ns = sent.ns, .name = sent.name, .uid = sent.uid == sent.Key() ? "" : sent.uid});
  // Koordinator schedules a Reservation as a pod that exists nowhere. Trusting it earns it only its refusal.
  const bool refused = sent.pending != nullptr && !sent.pending->unsupported.empty();
  return absl::IsNotFound(found.status()) && refused ? Resolve(source) : found;
}

void Engine::ReviewKeeps() {
  if (starvation_ && watched_ == nullptr) starvation_->ReviewIfDue();
}

Request Engine::BuildRequestForOne(const PodPtr& pod) {
  ReviewKeeps();
  const StateLock state(guarded_);
  Request request = state->cluster().BuildRequestForOne(pod, state->now);
  ApplyMode(state->mode, request);
  return request;
}

Answer Engine::SelectVictims(const Question& question, const Abandoned& abandoned) {
  ReviewKeeps();
  Request request;
  {
    const StateLock state(guarded_);
    if (const ReservationPtr held = state->ledger().FindByPod(question.pod->uid)) return AnswerOf(held);
    request = Restrict(*state, question).request;
  }
  request.abandoned = abandoned;
  return {.decision = decision_cache_.Decide(request), .gang = request.gang};
}

ExplainedPod Engine::Explain(const PodPtr& pod, const Abandoned& abandoned, bool nodes_only) {
  ReviewKeeps();
  ReservationPtr held;
  Request request;
  {
    const StateLock state(guarded_);
    held = state->ledger().FindByPod(pod->uid);
    // What its scheduler has passed and declined is part of why it is pending.
    const TrackedPod* tracked = state->FindTracked(pod->uid);
    const Question question{.pod = pod, .by_scheduler = tracked != nullptr && tracked->question.by_scheduler};
    request = held ? RestrictAlone(*state, question) : Restrict(*state, question).request;
  }
  const auto member =
      std::ranges::find(request.members, pod->uid, [](const Member& m) { return m.pod->uid; });
  const int position =
      member == request.members.end() ? 0 : static_cast<int>(member - request.members.begin());
  request.abandoned = abandoned;
  if (held) request.refusal = AsDecision(*held);  // It needs no search.
  return {.pod = pod,
          .gang = held ? held->gang : request.gang,
          .priority = request.priority,
          .reservation = held ? held->id : 0,
          .explanation = cardroom::Explain(request, position, nodes_only)};
}

std::function<void(Request&)> Engine::BacklogRestriction(const Abandoned& abandoned) const {
  return [mode = options_.config.mode, abandoned](Request& request) {
    ApplyMode(mode, request);
    request.abandoned = abandoned;
  };
}

std::vector<PodPtr> Engine::Release(const PodSource& pod, ReservationId id, const std::string& reason) {
  const ChangeLock state(guarded_);
  const PodPtr named = pod.name.empty() ? nullptr : state->FindPod(pod.ns, pod.name);
  const ReservationPtr reservation =
      id != 0 ? state->ledger().Find(id) : state->ledger().FindByPod(named ? named->uid : pod.uid);
  std::vector<PodPtr> released;
  if (!reservation) return released;
  for (const Hold& hold : reservation->holds) {
    if (hold.state != HoldState::kBinding) released.push_back(hold.placement.pod);
  }
  state->cluster().Release(reservation->id,
                           reason.empty() ? "released" : "released: " + documents::Printable(reason));
  return released;
}

kube::Record Engine::RecordOf(const Placement& placement, const View& view) const {
  const std::optional<NodeId> id = view.FindNode(placement.node);
  if (!id || placement.cards.empty() || !view.nodes[*id]->gpus) return {};
  const auto earlier = std::ranges::count_if(view.nodes[*id]->holds, [&](const HeldRoom& held) {
    return held.state == HoldState::kBinding && held.pod->uid != placement.pod->uid;
  });
  return converter_.WriteRecord({.pod = *placement.pod,
                                 .node = placement.node,
                                 .inventory = *view.nodes[*id]->gpus,
                                 .cards = placement.cards,
                                 .now = guarded_.Now(),
                                 .turn = static_cast<int>(earlier)});
}

kube::Record Engine::CorrectionOf(const Placement& placement) const {
  const kube::Dialect* dialect = converter_.dialect(placement.dialect);
  if (dialect == nullptr) return {};
  return dialect->CorrectRecord({*placement.pod, placement.node, {}, placement.cards, guarded_.Now()});
}

absl::StatusOr<Placement> Engine::PlacementToBind(const PodPtr& pod, const std::string& node) {
  const StateLock state(guarded_);
  if (watched_ == nullptr && !state->store().nodes.contains(node)) {
    return absl::FailedPreconditionError("there is no node " + documents::Quoted(node));
  }
  if (!pod->pending->WantsGpu()) return Placement{.pod = pod, .node = node};
  const ReservationPtr reservation = state->ledger().FindByPod(pod->uid);
  const Hold* hold = reservation ? reservation->Find(pod->uid) : nullptr;
  if (hold != nullptr && hold->placement.node == node && reservation->ready()) return hold->placement;
  const std::string problem = hold == nullptr                ? "no room is held for it"
                              : hold->placement.node != node ? "its room is held on " + hold->placement.node
                                                             : "its room is not free yet";
  return absl::FailedPreconditionError(
      documents::Printable("cannot bind " + pod->Key() + " to " + node + ": " + problem, 1000));
}

absl::Status Engine::BindInPicture(const Placement& placement) {
  const ChangeLock state(guarded_);
  CARDROOM_RETURN_IF_ERROR(state->Pin(placement));
  return kube::Apply(AsBound(placement, state->now), state->cluster());
}

absl::StatusOr<RecordedPlacement> Engine::Bind(const PodSource& source, const std::string& node,
                                               absl::Duration timeout) {
  if (options_.dry_run) return absl::FailedPreconditionError("the server runs dry, so it binds nothing");
  CARDROOM_RETURN_IF_ERROR(CheckLeading());
  CARDROOM_ASSIGN(pod, Find(source));
  if (pod->node == node) return RecordedPlacement{.placement = {.pod = pod, .node = node}};
  CARDROOM_RETURN_IF_ERROR(CheckPending(pod));
  if (pod->pending->WantsGpu() || !pod->pending->extended_uses.empty())
    CARDROOM_RETURN_IF_ERROR(CheckReady());
  CARDROOM_ASSIGN(placement, PlacementToBind(pod, node));
  BindOrder order{.placement = placement, .record = RecordOf(placement, *view()), .timeout = timeout};
  if (const kube::Dialect* dialect = converter_.dialect(placement.dialect)) order.lock = dialect->node_lock();
  CARDROOM_RETURN_IF_ERROR(watched_ != nullptr ? watched_->Bind(order) : BindInPicture(placement));
  return RecordedPlacement{std::move(order.placement), std::move(order.record)};
}

Totals Engine::Count() {
  const StateLock state(guarded_);
  Totals totals{.nodes = std::ssize(state->store().nodes),
                .pods = static_cast<int64_t>(state->store().pod_count()),
                .pending_gpu_pods = state->store().waiting_gpu_pod_count(),
                .reservations = std::ssize(state->ledger().reservations()),
                .plans_awaiting_cap = state->cap.waiting(),
                .cap_used = state->cap.used()};
  state->ForEach(state->proposals, [&](const Proposal& plan) {
    totals.plans_awaiting_approval += int{plan.awaits_approval()};
  });
  return totals;
}

std::vector<ReservationPtr> Engine::Reservations() {
  const StateLock state(guarded_);
  std::vector<ReservationPtr> all;
  for (const auto& [id, reservation] : state->ledger().reservations()) all.push_back(reservation);
  return all;
}

}  // namespace cardroom::server
