#include "server/server.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kube/apply.h"
#include "core/base/status.h"
#include "server/engine/broken_quotas.h"
#include "server/engine/engine.h"
#include "server/live/live.h"
#include "server/live/records/hold_record.h"
#include "server/live/records/keep_record.h"
#include "server/live/watch/claim_access.h"
#include "server/live/watch/device_config.h"
#include "server/metrics/exposer.h"
#include "server/metrics/meter.h"
#include "server/rpc/move_calls.h"
#include "server/rpc/rpc_server.h"
#include "server/snapshot/device_config.h"
#include "server/snapshot/marker.h"
#include "server/snapshot/partial_claims.h"
#include "server/snapshot/unseen_claims.h"

namespace cardroom::server {
namespace {

constexpr int64_t kObjectsPerProgress = 500;

absl::StatusOr<kube::Converter> ConverterFor(const Config& config, const ServerOptions& options) {
  CARDROOM_ASSIGN(converter, dialects::MakeConverter(config.dialects));
  return options.plans_moves ? converter.WithReplacements() : converter;
}

absl::Status ApplyMarker(const documents::Object& object, const ServerOptions& options, bool teams,
                         Cluster& cluster) {
  CARDROOM_ASSIGN(marker, snapshot::ReadMarker(object, options.snapshot));
  for (const std::string& warning : snapshot::WarningsOf(marker, teams)) options.on_warning(warning);
  for (const std::string& kind : marker.forbidden) cluster.Apply(RuleObject(HiddenKind{kind}));
  if (options.on_snapshot_time) options.on_snapshot_time(marker.time);
  return absl::OkStatus();
}

// Also gives `config` the vendors that the snapshot has, and says there whether it shows claims.
absl::StatusOr<Cluster> LoadSnapshot(Config& config, const ServerOptions& options) {
  CARDROOM_ASSIGN(converter, ConverterFor(config, options));
  Cluster cluster(config.settings);
  bool marked = false;
  const auto on_object = [&](const documents::Object& object) {
    if (snapshot::IsMarker(object)) {
      marked = true;
      return ApplyMarker(object, options, config.settings.teams, cluster);
    }
    kube::Conversion conversion = converter.Convert(object);
    for (const std::string& warning : conversion.warnings) options.on_warning(warning);
    return kube::Apply(std::move(conversion.value), cluster);
  };
  const auto on_progress = [&](const documents::Progress& progress) {
    options.on_progress({progress.object_count, progress.bytes_read, progress.bytes_total});
  };
  const auto on_config = [&](const hami::DeviceConfig& read, bool again) {
    config.dialects.hami.vendors = read.vendors;
    converter = *ConverterFor(config, options);
    if (again) cluster = Cluster(config.settings);
  };
  CARDROOM_RETURN_IF_ERROR(snapshot::ReadWithDeviceConfig(
      options.snapshot, config.dialects.hami, {on_object, options.on_warning, on_progress}, on_config));
  if (cluster.store().nodes.empty() && !marked) return snapshot::NoNodesError(options.snapshot);
  if (snapshot::LacksClaims(cluster.store())) {
    config.dialects.kube.claims = false;
    CARDROOM_RETURN_IF_ERROR(snapshot::LeaveClaimsUnchecked(cluster, options.on_warning));
  }
  snapshot::CompleteClaims(cluster, options.on_warning);
  return cluster;
}

// What a server begins with: a snapshot's objects, or the way to a cluster, or neither.
struct Source {
  std::optional<Cluster> snapshot;
  std::optional<kubeapi::Config> access;
  bool vendors_confirmed = false;
  ClaimAccess claims = ClaimAccess::kReadable;  // Only known for a cluster that is listed once.
};

// Also gives `config` the vendors that the source has. A server starts even while its API server is down.
absl::StatusOr<Source> OpenSource(Config& config, const ServerOptions& options) {
  if (!options.snapshot.empty()) {
    CARDROOM_ASSIGN(cluster, LoadSnapshot(config, options));
    return Source{.snapshot = std::move(cluster)};
  }
  if (!options.in_cluster && !options.list_once && options.kubeconfig.empty()) return Source{};
  CARDROOM_ASSIGN(access, options.in_cluster ? kubeapi::LoadInClusterConfig()
                                             : kubeapi::LoadKubeconfig(options.kubeconfig, options.context));
  CARDROOM_ASSIGN(client, kubeapi::NewClient(access));
  const absl::StatusOr<hami::DeviceConfig> read = FetchDeviceConfig(*client, config.dialects.hami);
  if (read.ok()) {
    std::ranges::for_each(read->warnings, options.on_warning);
    config.dialects.hami.vendors = read->vendors;
    if (read->forbidden && !options.list_once) {
      options.on_warning("there is no right to get ConfigMap " + config.dialects.hami.device_config +
                         ", so HAMi's other vendors have the defaults of its chart");
    }
  }
  Source source{.access = std::move(access), .vendors_confirmed = read.ok()};
  if (options.list_once && read.ok()) source.claims = ProbeClaimAccess(*client);
  if (source.claims != ClaimAccess::kReadable) config.dialects.kube.claims = false;
  return source;
}

class Parts final : public Server {
 public:
  Parts(const Config& config, const ServerOptions& options, kube::Converter converter)
      : meter_(config.metrics_listen.empty() ? nullptr : std::make_unique<Meter>()),
        engine_({config, options.dry_run, options.clock, meter_.get()}, std::move(converter)) {}

  ~Parts() override {
    if (watched_) watched_->StepDown();
    // A call that waits for the API server, or for a node's lock, would outlast the drain.
    const std::jthread timer([this](const std::stop_token& stop) {
      if (Pause(RpcServer::kDrainTime, stop) && watched_) watched_->Interrupt();
    });
    rpc_ = nullptr;
  }

  absl::Status Run(Source source, const ServerOptions& options) {
    if (source.snapshot) {
      source.snapshot->Publish(engine_.guarded().Now());
      const ChangeLock state(engine_.guarded());
      state->cluster() = *std::move(source.snapshot);
      RestoreHolds(*state);
      RestoreKeeps(*state);
    } else if (source.access) {
      CARDROOM_RETURN_IF_ERROR(
          Connect(*std::move(source.access), source.vendors_confirmed, source.claims, options));
    }
    CARDROOM_ASSIGN(rpc, RpcServer::Start(engine_, options.listen));
    rpc_ = std::move(rpc);
    if (meter_) {
      CARDROOM_ASSIGN(exposer, ServeMetrics(engine_, *meter_, engine_.config().metrics_listen));
      exposer_ = std::move(exposer);
    }
    // Only now, so that a second server on a taken port writes nothing.
    if (watched_) watched_->Start();
    if (options.list_once) {
      std::ranges::for_each(WarningsOfBrokenQuotas(*engine_.view()), options.on_warning);
    } else if (engine_.config().settings.teams) {
      quota_log_ = LogBrokenQuotas(engine_);
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return rpc_->address(); }
  std::string metrics_address() const override { return exposer_ ? exposer_->address() : ""; }
  std::shared_ptr<grpc::Channel> channel() override { return rpc_->InProcessChannel(); }
  const std::string& default_namespace() const override { return default_namespace_; }
  absl::Status PlanDrain(const v1::DrainRequest& in, v1::DrainResponse* out) override {
    return Handle(engine_, in, out);
  }
  absl::Status PlanDefrag(const v1::DefragRequest& in, v1::DefragResponse* out) override {
    return Handle(engine_, in, out);
  }

 private:
  absl::Status Connect(kubeapi::Config config, bool vendors_confirmed, ClaimAccess claims,
                       const ServerOptions& options) {
    default_namespace_ = config.default_namespace;
    if (options.list_once) {
      LoadProgress progress;
      const auto on_object = [&] {
        if (++progress.object_count % kObjectsPerProgress == 0) options.on_progress(progress);
      };
      return ListCluster(engine_, std::move(config), claims, on_object, options.on_warning);
    }
    CARDROOM_ASSIGN(device_config, DeviceConfigWatch::Start(config, engine_.config().dialects.hami,
                                                            vendors_confirmed, options.on_deposed));
    device_config_ = std::move(device_config);
    CARDROOM_ASSIGN(watched, WatchCluster(engine_, std::move(config), options.on_deposed));
    watched_ = std::move(watched);
    return absl::OkStatus();
  }

  const std::unique_ptr<Meter> meter_;
  Engine engine_;
  std::string default_namespace_ = "default";
  std::unique_ptr<DeviceConfigWatch> device_config_;
  std::unique_ptr<LiveCluster> watched_;
  std::unique_ptr<http::Server> exposer_;
  std::unique_ptr<RpcServer> rpc_;
  std::jthread quota_log_;
};

absl::Status CheckName(const char* flag, const std::string& name) {
  const auto plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  if (!name.empty() && name.size() <= 253 && plain(name.front()) && plain(name.back()) &&
      std::ranges::all_of(name, [&](char c) { return plain(c) || c == '-' || c == '.'; })) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": expected lower-case letters, digits, - and ., found ", documents::Quoted(name)));
}

absl::Status CheckElection(const Config& config, const ServerOptions& options) {
  const ElectionOptions& election = config.election;
  if (!election.enabled) return absl::OkStatus();
  if (!options.in_cluster && options.kubeconfig.empty()) {
    return absl::InvalidArgumentError(
        "--leader-elect needs a cluster to keep its Lease in: add --kubeconfig or --in-cluster");
  }
  CARDROOM_RETURN_IF_ERROR(CheckName("--leader-elect-name", election.lease_name));
  return election.lease_namespace.empty() ? absl::OkStatus()
                                          : CheckName("--leader-elect-namespace", election.lease_namespace);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Config& config, ServerOptions options) {
  CARDROOM_RETURN_IF_ERROR(CheckElection(config, options));
  if (!options.on_deposed) options.on_deposed = [] {};
  if (!options.on_progress) options.on_progress = [](const LoadProgress&) {};
  if (!options.on_warning) options.on_warning = [](const std::string&) {};
  Config complete = config;
  const bool watches =
      options.snapshot.empty() && !options.list_once && (options.in_cluster || !options.kubeconfig.empty());
  if (watches) complete.dialects.kube.claims = config.dra;
  complete.dialects.kube.teams = config.settings.teams;
  CARDROOM_ASSIGN(source, OpenSource(complete, options));
  CARDROOM_ASSIGN(converter, ConverterFor(complete, options));
  auto server = std::make_unique<Parts>(complete, options, std::move(converter));
  CARDROOM_RETURN_IF_ERROR(server->Run(std::move(source), options));
  return server;
}

absl::StatusOr<std::unique_ptr<Embedded>> Embedded::Start(const EmbeddedOptions& options) {
  CARDROOM_ASSIGN(config, LoadConfig(options.config));
  config.settings.teams = config.settings.teams || options.teams;
  // Its picture does not move, so nor does its clock.
  const auto now = std::make_shared<absl::Time>(options.now.value_or(absl::Now()));
  const auto set_clock = [now, given = options.now](absl::Time saved) { *now = given.value_or(saved); };
  return Server::Start(config, {.snapshot = options.snapshot,
                                .kubeconfig = options.kubeconfig,
                                .context = options.context,
                                .list_once = true,
                                .plans_moves = options.plans_moves,
                                .clock = [now] { return *now; },
                                .on_snapshot_time = set_clock,
                                .on_progress = options.on_progress,
                                .on_warning = options.on_warning});
}

}  // namespace cardroom::server
