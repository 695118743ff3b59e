#include "server/live/live.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "adapters/kubeapi/reflector.h"
#include "core/base/status.h"
#include "server/engine/starvation.h"
#include "server/engine/waiting_line.h"
#include "server/journal/log.h"
#include "server/live/election/election.h"
#include "server/live/election/fence.h"
#include "server/live/executor/binder.h"
#include "server/live/executor/claim_sweeper.h"
#include "server/live/executor/evictor.h"
#include "server/live/executor/node_locks.h"
#include "server/live/executor/nominator.h"
#include "server/live/executor/sweeper.h"
#include "server/live/records/hold_record.h"
#include "server/live/records/keep_record.h"
#include "server/live/watch/changes.h"
#include "server/live/watch/feed.h"

namespace cardroom::server {
namespace {

constexpr std::string_view kPolicies = "preemptionpolicies.cardroom.io";
constexpr int kWriters = 8;
// The executor also looks without being told, for retries and for what a change of health allows.
constexpr absl::Duration kExecutorPeriod = absl::Milliseconds(100);
constexpr absl::Duration kExecutorRest = absl::Milliseconds(2);
constexpr absl::Duration kRevisitPeriod = absl::Seconds(1);
constexpr absl::Duration kRevisitRest = absl::Milliseconds(10);
constexpr absl::Duration kKeepPeriod = absl::Seconds(1);
constexpr absl::Duration kSweepPeriod = absl::Milliseconds(200);
constexpr absl::Duration kPoll = absl::Milliseconds(10);
// When it steps down: for the binds that have begun and the events that are due, and again for single writes.
constexpr absl::Duration kWindDownTime = absl::Seconds(1);
constexpr int kRevisitRestFactor = 4;  // Pods that wait get at most a fifth of one core.

// Without any one of these, a device that is taken would look free, or a pod would be given the wrong one.
bool TellsOfDevices(const kubeapi::Source& source) {
  return source.group == kube::kDraApi && source.kind != "ResourceClaimTemplate";
}

// Most clusters serve no DeviceTaintRules.
bool IsNeededForClaims(const kubeapi::Source& source) {
  return TellsOfDevices(source) && source.kind != "DeviceTaintRule";
}

// Whether the policy's status says this already.
bool StatusSays(simdjson::dom::element policy, int64_t generation, const std::string& problem) {
  const kubeapi::MaybeElement condition = policy["status"]["conditions"].at(0);
  int64_t observed = 0;
  return kubeapi::Text(condition["status"]) == (problem.empty() ? "True" : "False") &&
         kubeapi::Text(condition["message"]) == problem &&
         (condition["observedGeneration"].get(observed) != simdjson::SUCCESS || observed == generation);
}

class Live final : public LiveCluster {
 public:
  // What it needs to stand for election. With no client it leads without one.
  struct Candidacy {
    std::unique_ptr<kubeapi::Client> client;
    ElectionOptions options;
    std::function<void()> on_lost;
  };

  Live(Engine& engine, std::unique_ptr<kubeapi::Client> client, std::stop_source stop, Candidacy candidacy)
      : engine_(engine),
        stop_(std::move(stop)),
        client_(std::move(client)),
        election_(Stand(std::move(candidacy))) {
    kubeapi::ReflectorOptions options;
    options.watch_period = options.absent_poll =
        std::min(options.watch_period, engine.config().stale_after / 3);
    const Feed::Hooks hooks{
        .on_warning = [](const std::string& warning) { Log(Severity::kWarning, warning); },
        .on_object = std::bind_front(&Live::OnObject, this),
        .on_gone = std::bind_front(&Live::OnGone, this)};
    for (kubeapi::Source& source : SourcesOf(engine.converter())) {
      source.optional = source.optional && !IsNeededForClaims(source);
      Watch& watch = watches_.emplace_back();
      watch.must_be_readable = TellsOfDevices(source);
      watch.name = kubeapi::Resource{source.group, "", source.plural}.Name();
      watch.feed = std::make_unique<Feed>(engine, hooks);
      watch.reflector = std::make_unique<kubeapi::Reflector>(*client_, source, *watch.feed, options);
    }
    engine.Watch(*this);
  }

  void Start() override {
    if (election_) election_->Start();
    queue_.Start(kWriters);
    announcer_.Start();
    executor_ = std::jthread([this] { Execute(); });
    revisitor_ = std::jthread([this] { KeepRevisiting(); });
    if (engine_.config().settings.starved_after > absl::ZeroDuration())
      keeping_ = std::jthread([this] { KeepRoom(); });
    if (!engine_.dry_run()) sweeping_ = std::jthread([this] { Sweep(); });
  }

  void StepDown() override {
    const absl::Time deadline = absl::Now() + kWindDownTime;
    if (!election_) return announcer_.Flush(kWindDownTime);
    if (stepping_down_.exchange(true)) return;
    while (!binder_.Idle() && absl::Now() < deadline) absl::SleepFor(kPoll);
    announcer_.Flush(deadline - absl::Now());
    election_->Resign(fence_.Close(kWindDownTime));
  }

  ~Live() override {
    Live::StepDown();
    stop_.request_stop();
    sweeping_ = {};
    executor_ = {};
    revisitor_ = {};
    keeping_ = {};
    queue_.Stop();
    announcer_.Stop();
  }

  void Interrupt() override { stop_.request_stop(); }

  Health health() const override {
    Health health = HealthOfWatches();
    health.cold = health.not_ready;
    if (std::string why = WhyStandby(); !why.empty()) {
      health.standby = true;
      health.not_ready = health.cold.empty() ? std::move(why) : why + "; " + health.cold;
    }
    if (health.not_ready.empty() && !started_)
      health.not_ready =
          "taking up the stored holds, once pods that were deleted just before its start have exited";
    return health;
  }

  std::vector<WatchHealth> watches() const override {
    std::vector<WatchHealth> all;
    for (const Watch& watch : watches_) {
      const kubeapi::ReflectorState state = watch.reflector->State();
      all.push_back({.resource = watch.name,
                     .absent = state.synced && state.presence != kubeapi::Presence::kServed,
                     .age = state.synced ? std::optional(state.Age()) : std::nullopt,
                     .error = std::string(state.last_error.message()),
                     .object_count = watch.feed->object_count()});
    }
    return all;
  }

  absl::StatusOr<PodPtr> FetchPod(const std::string& ns, const std::string& name) override {
    return calls_.GetPod(ns, name);
  }

  absl::Status Bind(const BindOrder& order) override { return binder_.Bind(order); }

  bool ApprovalStored(const std::string& plan_id, ReservationId id) override {
    if (id == 0) return sweeper_.Stored(plan_id);
    const StateLock state(engine_.guarded());
    const ReservationPtr reservation = state->ledger().Find(id);
    return !reservation || nominator_.Stored(*reservation);
  }

  absl::Status Annotate(const Pod& pod, const kube::Record& record) override {
    return calls_.Annotate(pod, record);
  }
  absl::Status Unannotate(const Pod& pod, const kube::Record& record) override {
    return calls_.Unannotate(pod, record);
  }

 private:
  struct Watch {
    std::string name;
    bool must_be_readable = false;  // If it is served.
    std::unique_ptr<Feed> feed;
    std::unique_ptr<kubeapi::Reflector> reflector;
  };

  std::unique_ptr<Election> Stand(Candidacy candidacy) {
    if (!candidacy.client) return nullptr;
    return std::make_unique<Election>(std::move(candidacy.client), std::move(candidacy.options),
                                      Election::Hooks{[this] { return HealthOfWatches().not_ready.empty(); },
                                                      std::move(candidacy.on_lost)});
  }

  std::string WhyStandby() const {
    if (stepping_down_) return "this replica is stopping";
    return election_ ? election_->WhyStandby() : "";
  }

  // Until it leads, and has seen all that the leader before it did. False if a stop was requested.
  bool AwaitTurn(const std::stop_token& stop) {
    const auto await = [&](const auto& condition) {
      while (!condition() && Pause(kPoll, stop)) {
      }
      return !stop.stop_requested();
    };
    if (!await([&] { return HealthOfWatches().not_ready.empty(); })) return false;
    const absl::Time watched_enough =
        absl::Now() + TimeToWatchFirst(*engine_.view(), claim_sweeper_.KnowsOfWrites());
    if (!await([&] { return WhyStandby().empty() && (engine_.dry_run() || absl::Now() >= watched_enough); }))
      return false;
    if (election_) {
      const auto elected = std::chrono::steady_clock::now();
      for (const Watch& watch : watches_) watch.reflector->CatchUp();
      const auto complete = [&](const Watch& watch) {
        return watch.reflector->State().complete_at >= elected;
      };
      if (!await([&] { return std::ranges::all_of(watches_, complete); })) return false;
    }
    return await([&] { return HealthOfWatches().not_ready.empty(); });
  }

  bool MayForbidEvictions(const Watch& watch) const {
    return watch.name == kPolicies ||
           (engine_.config().settings.teams && watch.name.starts_with("elasticquotas."));
  }

  Health HealthOfWatches() const {
    Health health;
    for (const Watch& watch : watches_) {
      const kubeapi::ReflectorState state = watch.reflector->State();
      if (!state.last_error.ok() && state.presence == kubeapi::Presence::kServed) {
        health.no_eviction = "the watch of " + watch.name + " is interrupted";
      } else if (state.presence == kubeapi::Presence::kForbidden && MayForbidEvictions(watch)) {
        health.no_eviction = "the server may not read " + watch.name + ", which may forbid it";
      }
      if (state.presence == kubeapi::Presence::kForbidden && watch.must_be_readable)
        return {"the server may not read " + watch.name + ", which kubernetes.dra needs"};
      if (watch.feed->overflowed()) return {"the cluster has more " + watch.name + " than the limit"};
      if (state.Age() <= engine_.config().stale_after) continue;
      return {absl::StrCat(watch.name, state.synced ? " are out of date" : " have not been listed yet",
                           state.last_error.ok() ? "" : ": ", state.last_error.message())};
    }
    return health;
  }

  void TakeUp() {
    {
      const ChangeLock state(engine_.guarded());
      nominator_.Adopt(*state);
      if (election_) state->cap.Inherit(election_->inherited_evictions(), state->now);
      if (!engine_.dry_run()) RestoreHolds(*state);
      if (!engine_.dry_run()) RestoreKeeps(*state);
    }
    AdoptPending(engine_);
    if (!engine_.dry_run()) {
      const StateLock state(engine_.guarded());
      sweeper_.TakeUp(*state);
      claim_sweeper_.TakeUp(*state);
    }
    started_ = true;
  }

  void Execute() {
    const std::stop_token stop = stop_.get_token();
    if (!AwaitTurn(stop)) return;
    if (!engine_.dry_run()) claim_sweeper_.Settle(stop);
    TakeUp();
    if (engine_.dry_run()) return;
    int64_t seen = 0;
    do {
      const Health now = health();
      if (!now.not_ready.empty()) continue;
      // With a ChangeLock it never sees half of a commit.
      const ChangeLock state(engine_.guarded());
      ReleaseUnseen(engine_, *state);
      state->Publish();
      nominator_.Pass(*state);
      // A successor must know of every eviction that counts against the cap.
      const bool covered = !election_ || election_->CoverEvictions(state->cap.used());
      if (now.no_eviction.empty() && covered) evictor_.Pass(*state, nominator_);
    } while (Pause(kExecutorRest, stop) && engine_.guarded().AwaitChange(seen, kExecutorPeriod, stop));
  }

  void KeepRevisiting() {
    const std::stop_token stop = stop_.get_token();
    int64_t seen = 0;
    while (engine_.guarded().AwaitChange(seen, kRevisitPeriod, stop)) {
      const absl::Time began = absl::Now();
      if (health().not_ready.empty()) {
        // No scheduler need ask: a dry run reports on every pending pod.
        if (engine_.dry_run()) AdoptPending(engine_);
        Revisit(engine_, stop);
      }
      Pause(kRevisitRest + kRevisitRestFactor * (absl::Now() - began), stop);
    }
  }

  void KeepRoom() {
    const std::stop_token stop = stop_.get_token();
    Starvation starvation(engine_);
    for (absl::Duration took; Pause(kKeepPeriod + kRevisitRestFactor * took, stop);) {
      const absl::Time began = absl::Now();
      if (health().not_ready.empty()) starvation.Review(stop);
      took = absl::Now() - began;
    }
  }

  void Sweep() {
    while (Pause(kSweepPeriod, stop_.get_token())) {
      const Health now = health();
      if (!now.not_ready.empty()) continue;
      sweeper_.Sweep(now.no_eviction.empty());
      claim_sweeper_.Sweep();
      locks_.Sweep([&](const std::string& pod_key) { return binder_.Binding(pod_key); });
    }
  }

  void OnObject(const kubeapi::Resource& resource, simdjson::dom::element object, const kube::Value& value) {
    const auto* pod = std::get_if<Pod>(&value);
    if (pod != nullptr && resource.kind == "Pod") sweeper_.NotePod(object, *pod);
    if (pod != nullptr && pod->phase != PodPhase::kActive) claim_sweeper_.NoteEnd(pod->Key());
    if (const auto* claim = std::get_if<DeviceClaim>(std::get_if<DeviceObject>(&value)))
      claim_sweeper_.NoteClaim(object, *claim);
    if (const auto* node = std::get_if<Node>(&value)) locks_.NoteNode(object, *node);
    ReportOnPolicy(resource, object, value);
  }

  void OnGone(const kubeapi::Resource& resource, const std::string& key) {
    if (resource.kind == "Pod") {
      sweeper_.ForgetPod(key);
      claim_sweeper_.NoteEnd(key);
    }
    if (resource.kind == "ResourceClaim") claim_sweeper_.ForgetClaim(key);
    if (resource.kind == "Node") locks_.ForgetNode(key.substr(key.find('/') + 1));
  }

  void ReportOnPolicy(const kubeapi::Resource& resource, simdjson::dom::element object,
                      const kube::Value& value) {
    const auto* policy = std::get_if<PreemptionPolicy>(&value);
    int64_t generation = 0;
    if (policy == nullptr || engine_.dry_run() || object["metadata"]["generation"].get(generation)) return;
    // A standby is shown the policies again when it is elected.
    if (StatusSays(object, generation, policy->problem) || !WhyStandby().empty()) return;
    // A write that comes too late changes the object, and so is put right by the next call of this.
    queue_.Persist([this, resource, name = policy->name, generation, problem = policy->problem] {
      const absl::Status status = calls_.SetPolicyStatus(resource, name, generation, problem);
      if (status.ok() || IsTransient(status)) return status.ok();
      Log(Severity::kWarning,
          absl::StrCat("cannot update the status of policy ", name, ": ", status.message()));
      return true;
    });
  }

  Engine& engine_;
  std::stop_source stop_;
  const std::unique_ptr<kubeapi::Client> client_;
  const std::unique_ptr<Election> election_;  // Null without one.
  std::atomic<bool> stepping_down_ = false;
  Fence fence_{*client_, [this] { return election_->Remaining(); }};
  const KubeCalls calls_{election_ ? fence_ : *client_, engine_.converter()};
  const ClaimCalls claim_calls_{election_ ? fence_ : *client_, engine_.converter()};
  WorkQueue queue_;
  Nominator nominator_{engine_.guarded(), calls_, queue_};
  NodeLocks locks_{engine_, calls_};
  Binder binder_{engine_, calls_, claim_calls_, queue_, locks_, stop_.get_token()};
  Announcer announcer_{calls_, engine_.config().settings};
  Sweeper sweeper_{engine_, calls_, announcer_};
  ClaimSweeper claim_sweeper_{engine_, calls_, claim_calls_, binder_};
  Evictor evictor_{engine_, calls_, claim_calls_, queue_, sweeper_, announcer_};
  std::vector<Watch> watches_;
  std::atomic<bool> started_ = false;
  std::jthread executor_;
  std::jthread revisitor_;
  std::jthread keeping_;
  std::jthread sweeping_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LiveCluster>> WatchCluster(Engine& engine, kubeapi::Config config,
                                                          std::function<void()> on_deposed) {
  Live::Candidacy candidacy{.options = engine.config().election, .on_lost = std::move(on_deposed)};
  // A dry run writes no Lease either, and must not keep a real server from leading.
  if (candidacy.options.enabled && !engine.dry_run()) {
    if (candidacy.options.lease_namespace.empty())
      candidacy.options.lease_namespace = config.default_namespace;
    CARDROOM_ASSIGN(own_client, kubeapi::NewClient(config));
    candidacy.client = std::move(own_client);
  }
  std::stop_source stop;
  CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(config), {.stop = stop.get_token()}));
  return std::make_unique<Live>(engine, std::move(client), std::move(stop), std::move(candidacy));
}

absl::Status ListCluster(Engine& engine, kubeapi::Config config, ClaimAccess claims,
                         const std::function<void()>& on_object,
                         const std::function<void(const std::string&)>& on_warning) {
  CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(config)));
  bool warned = claims == ClaimAccess::kReadable;
  const auto note = [&](const kubeapi::Resource& resource, simdjson::dom::element object,
                        const kube::Value&) {
    if (!warned && resource.kind == "Pod" && HasResourceClaims(object)) {
      on_warning(WarningOfUnseenClaims(claims));
      warned = true;
    }
    on_object();
  };
  for (const kubeapi::Source& source : SourcesOf(engine.converter())) {
    Feed feed(engine, {on_warning, note});
    const absl::Status status = ListOnce(*client, source, feed, on_warning);
    if (feed.overflowed()) return absl::ResourceExhaustedError("the cluster has too many " + source.plural);
    CARDROOM_RETURN_IF_ERROR(status);
  }
  RestoreHolds(*ChangeLock(engine.guarded()));
  RestoreKeeps(*ChangeLock(engine.guarded()));
  return absl::OkStatus();
}

}  // namespace cardroom::server
