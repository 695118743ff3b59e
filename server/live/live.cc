#include "server/live/live.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "adapters/kubeapi/reflector.h"
#include "server/engine/log.h"
#include "server/engine/status.h"
#include "server/live/binder.h"
#include "server/live/evictor.h"
#include "server/live/feed.h"
#include "server/live/hold_record.h"
#include "server/live/nominator.h"

namespace cardroom::server {
namespace {

constexpr std::string_view kPolicies = "preemptionpolicies.cardroom.io";
constexpr int kWriters = 8;
// The executor also looks without being told, for retries and for what a change of health allows.
constexpr absl::Duration kExecutorPeriod = absl::Milliseconds(100);
constexpr absl::Duration kExecutorRest = absl::Milliseconds(2);
constexpr absl::Duration kRevisitPeriod = absl::Seconds(1);
constexpr absl::Duration kRevisitRest = absl::Milliseconds(10);
constexpr int kRevisitRestFactor = 4;  // Pods that wait get at most a fifth of one core.

// Whether the policy's status says this already.
bool StatusSays(simdjson::dom::element policy, int64_t generation, const std::string& problem) {
  const kubeapi::MaybeElement condition = policy["status"]["conditions"].at(0);
  int64_t observed = 0;
  return kubeapi::Text(condition["status"]) == (problem.empty() ? "True" : "False") &&
         kubeapi::Text(condition["message"]) == problem &&
         (condition["observedGeneration"].get(observed) != simdjson::SUCCESS || observed == generation);
}

// A pod that was fetched, and then deleted while the watch was down, is never seen to go. Its hold would stay
// pinned if binding had begun.
void ReleaseUnseen(Books& books, absl::Duration stale_after) {
  std::vector<PodPtr> unseen;
  for (const auto& [id, reservation] : books.ledger().reservations()) {
    if (books.now - reservation->created < 2 * stale_after) continue;
    for (const Hold& hold : reservation->holds) {
      if (!books.store().FindPodByUid(hold.placement.pod->uid)) unseen.push_back(hold.placement.pod);
    }
  }
  for (const PodPtr& pod : unseen) books.cluster.RemovePod(pod->ns, pod->name, pod->uid);
}

class Live final : public LiveCluster {
 public:
  Live(Engine& engine, std::unique_ptr<kubeapi::Client> client, std::stop_source stop)
      : engine_(engine), stop_(std::move(stop)), client_(std::move(client)) {
    kubeapi::ReflectorOptions options;
    options.watch_period = options.absent_poll =
        std::min(options.watch_period, engine.config().stale_after / 3);
    const Feed::Hooks hooks{
        .on_warning = [](const std::string& warning) { Log(Severity::kWarning, warning); },
        .on_object = std::bind_front(&Live::ReportOnPolicy, this)};
    for (const kubeapi::Source& source : SourcesOf(engine.converter())) {
      Watch& watch = watches_.emplace_back();
      watch.name = kubeapi::Resource{source.group, "", source.plural}.Name();
      watch.feed = std::make_unique<Feed>(engine.state(), engine.converter(), hooks);
      watch.reflector = std::make_unique<kubeapi::Reflector>(*client_, source, *watch.feed, options);
    }
    engine.Watch(*this);
  }

  void Start() override {
    queue_.Start(kWriters);
    executor_ = std::jthread([this] { Execute(); });
    revisitor_ = std::jthread([this] { Revisit(); });
  }

  ~Live() override {
    stop_.request_stop();
    executor_ = {};
    revisitor_ = {};
    queue_.Stop();
  }

  void Interrupt() override { stop_.request_stop(); }

  Health health() const override {
    Health health = HealthOfWatches();
    if (health.not_ready.empty() && !started_) health.not_ready = "taking up the stored holds";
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

  absl::Status Annotate(const Pod& pod, const kube::Record& record) override {
    return calls_.Annotate(pod, record);
  }
  absl::Status Unannotate(const Pod& pod, const kube::Record& record) override {
    return calls_.Unannotate(pod, record);
  }

 private:
  struct Watch {
    std::string name;
    std::unique_ptr<Feed> feed;
    std::unique_ptr<kubeapi::Reflector> reflector;
  };

  Health HealthOfWatches() const {
    Health health;
    for (const Watch& watch : watches_) {
      const kubeapi::ReflectorState state = watch.reflector->State();
      if (!state.last_error.ok() && state.presence == kubeapi::Presence::kServed) {
        health.no_eviction = "the watch of " + watch.name + " is interrupted";
      } else if (state.presence == kubeapi::Presence::kForbidden && watch.name == kPolicies) {
        health.no_eviction = "the server may not read " + watch.name + ", which may forbid it";
      }
      if (watch.feed->overflowed()) return {"the cluster has more " + watch.name + " than the limit"};
      if (state.Age() <= engine_.config().stale_after) continue;
      return {absl::StrCat(watch.name, state.synced ? " are out of date" : " have not been listed yet",
                           state.last_error.ok() ? "" : ": ", state.last_error.message())};
    }
    return health;
  }

  void TakeUp() {
    {
      const State::Access books = engine_.state().LockToChange();
      nominator_.Adopt(*books);
      if (!engine_.dry_run()) RestoreHolds(*books);
    }
    engine_.reserver().AdoptPending();
    started_ = true;
  }

  void Execute() {
    const std::stop_token stop = stop_.get_token();
    while (!HealthOfWatches().not_ready.empty()) {
      if (!Pause(absl::Milliseconds(10), stop)) return;
    }
    TakeUp();
    if (engine_.dry_run()) return;
    int64_t seen = 0;
    do {
      const Health now = health();
      if (!now.not_ready.empty()) continue;
      const State::Access books = engine_.state().Lock();
      ReleaseUnseen(*books, engine_.config().stale_after);
      books->Settle();
      nominator_.Pass(*books);
      if (now.no_eviction.empty()) evictor_.Pass(*books, nominator_);
    } while (Pause(kExecutorRest, stop) && engine_.state().AwaitChange(seen, kExecutorPeriod, stop));
  }

  void Revisit() {
    const std::stop_token stop = stop_.get_token();
    int64_t seen = 0;
    while (engine_.state().AwaitChange(seen, kRevisitPeriod, stop)) {
      const absl::Time began = absl::Now();
      if (health().not_ready.empty()) {
        // No scheduler need ask: a dry run reports on every pending pod.
        if (engine_.dry_run()) engine_.reserver().AdoptPending();
        engine_.reserver().Revisit(stop);
      }
      Pause(kRevisitRest + kRevisitRestFactor * (absl::Now() - began), stop);
    }
  }

  void ReportOnPolicy(const kubeapi::Resource& resource, simdjson::dom::element object,
                      const kube::Value& value) {
    const auto* policy = std::get_if<PreemptionPolicy>(&value);
    int64_t generation = 0;
    if (policy == nullptr || engine_.dry_run() || object["metadata"]["generation"].get(generation)) return;
    if (StatusSays(object, generation, policy->problem)) return;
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
  const KubeCalls calls_{*client_, engine_.converter()};
  WorkQueue queue_;
  Nominator nominator_{engine_.state(), calls_, queue_};
  Evictor evictor_{engine_, calls_, queue_};
  Binder binder_{engine_, calls_, queue_, stop_.get_token()};
  std::vector<Watch> watches_;
  std::atomic<bool> started_ = false;
  std::jthread executor_;
  std::jthread revisitor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LiveCluster>> WatchCluster(Engine& engine, kubeapi::Config config) {
  std::stop_source stop;
  CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(config), {.stop = stop.get_token()}));
  return std::make_unique<Live>(engine, std::move(client), std::move(stop));
}

absl::Status ListCluster(Engine& engine, kubeapi::Config config, const std::function<void()>& on_object,
                         const std::function<void(const std::string&)>& on_warning) {
  CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(config)));
  for (const kubeapi::Source& source : SourcesOf(engine.converter())) {
    Feed feed(engine.state(), engine.converter(), {on_warning, [&](const auto&...) { on_object(); }});
    const absl::Status status = kubeapi::List(*client, source, feed).status();
    if (feed.overflowed()) return absl::ResourceExhaustedError("the cluster has too many " + source.plural);
    if (status.ok() || (source.optional && absl::IsNotFound(status))) continue;
    const std::string problem = absl::StrCat("cannot list ", source.plural, ": ", status.message());
    const bool essential = source.kind == "Node" || source.kind == "Pod";
    if (essential || !absl::IsPermissionDenied(status)) return {status.code(), problem};
    on_warning(problem + "; planning without them");
  }
  RestoreHolds(*engine.state().LockToChange());
  return absl::OkStatus();
}

}  // namespace cardroom::server
