#include "server/snapshot/take_snapshot.h"

#include <map>

#include "absl/time/clock.h"
#include "adapters/documents/yaml_writer.h"
#include "adapters/kubeapi/config.h"
#include "core/base/status.h"
#include "server/config/config.h"
#include "server/live/watch/claim_access.h"
#include "server/live/watch/device_config.h"
#include "server/live/watch/feed.h"
#include "server/snapshot/anonymizer.h"
#include "server/snapshot/device_config.h"
#include "server/snapshot/excerpt.h"
#include "server/snapshot/json_text.h"
#include "server/snapshot/marker.h"

namespace cardroom::snapshot {
namespace {

constexpr int64_t kObjectsPerProgress = 500;

bool IsMalformedTeam(const kube::Value& value) {
  const auto* of_koordinator = std::get_if<ElasticQuota>(&value);
  if (of_koordinator != nullptr) return of_koordinator->team && !of_koordinator->team->problem.empty();
  const auto* team = std::get_if<TeamQuota>(&value);
  return team != nullptr && !team->problem.empty();
}

// Gathers the excerpts of a source's objects.
class Collector final : private kubeapi::Sink {
 public:
  Collector(const Options& options, const server::Config& config, kube::Converter converter)
      : options_(options), config_(config), converter_(std::move(converter)) {
    if (options.anonymize) anonymizer_.emplace(Vocabulary(config, converter_));
  }

  absl::Status ReadFile() {
    bool is_cluster = false;
    const auto on_object = [&](const documents::Object& object) {
      is_cluster = is_cluster || object.kind == "Node" || IsMarker(object);
      if (IsMarker(object)) return AddMarker(object);
      Add(object);
      return absl::OkStatus();
    };
    const auto on_progress = [&](const documents::Progress& read) {
      options_.on_progress(read.object_count, read.bytes_read, read.bytes_total);
    };
    const auto on_config = [&](const hami::DeviceConfig& read, bool again) {
      if (again) {
        objects_.clear();
        doubts_.clear();
        marker_ = {};
      }
      UseDeviceConfig(read);
    };
    CARDROOM_RETURN_IF_ERROR(ReadWithDeviceConfig(options_.file, config_.dialects.hami,
                                                  {on_object, options_.on_warning, on_progress}, on_config));
    return is_cluster ? absl::OkStatus() : NoNodesError(options_.file);
  }

  absl::Status ListCluster() {
    CARDROOM_ASSIGN(config, kubeapi::LoadKubeconfig(options_.kubeconfig, options_.context));
    CARDROOM_ASSIGN(client, kubeapi::NewClient(std::move(config)));
    // If the API server does not answer, the lists say so.
    server::ClaimAccess claims = server::ClaimAccess::kReadable;
    if (const auto read = server::FetchDeviceConfig(*client, config_.dialects.hami); read.ok()) {
      claims = server::ProbeClaimAccess(*client);
      std::ranges::for_each(read->warnings, options_.on_warning);
      UseDeviceConfig(*read);
    }
    for (const kubeapi::Source& source : server::SourcesOf(converter_)) {
      if (source.group == kube::kDraApi && claims != server::ClaimAccess::kReadable) continue;
      list_start_ = objects_.size();
      const bool used = config_.settings.teams || source.At("").Name() != kTeamsKind;
      CARDROOM_RETURN_IF_ERROR(server::ListOnce(*client, source, *this, [&](const std::string& warning) {
        if (used) options_.on_warning(warning);
      }));
    }
    if (claims == server::ClaimAccess::kForbidden) marker_.forbidden.emplace_back(server::kClaimsKind);
    if (claims != server::ClaimAccess::kReadable && any_claims_)
      options_.on_warning(server::WarningOfUnseenClaims(claims));
    return absl::OkStatus();
  }

  std::vector<std::string> Finish() && {
    marker_.time = options_.now.value_or(saved_at_.value_or(absl::Now()));
    if (anonymizer_) anonymizer_->Rename(objects_, converter_);
    for (const auto& [position, doubt] : doubts_) CheckReadsAlike(objects_[position], doubt);
    if (!device_config_.empty()) objects_.insert(objects_.begin(), device_config_);
    objects_.insert(objects_.begin(), WriteMarker(marker_));
    return std::move(objects_);
  }

 private:
  // An object whose faults, such as its size or a name that is not valid, may not carry over.
  struct Doubt {
    std::string title;
    size_t warning_count = 0;
    bool malformed_team = false;
  };

  void UseDeviceConfig(const hami::DeviceConfig& read) {
    device_config_ = SavedDeviceConfig(read);
    if (read.vendors == config_.dialects.hami.vendors) return;
    config_.dialects.hami.vendors = read.vendors;
    converter_ = dialects::MakeConverter(config_.dialects)->WithReplacements();
    if (anonymizer_) anonymizer_.emplace(Vocabulary(config_, converter_));
  }

  void Add(const documents::Object& object) {
    Excerpt excerpt = TakeExcerpt(object, converter_);
    for (const std::string& warning : excerpt.warnings) options_.on_warning(warning);
    if (excerpt.json.empty()) return;
    const bool malformed_team =
        object.kind == "ElasticQuota" && IsMalformedTeam(converter_.Convert(object).value);
    // A policy's names are checked, and their codes may be longer.
    if (!excerpt.warnings.empty() || malformed_team || object.kind == "PreemptionPolicy") {
      const std::string ns(TextOf(object.root["metadata"]["namespace"]));
      const std::string name(TextOf(object.root["metadata"]["name"]));
      doubts_[objects_.size()] = {
          std::string(object.kind) + " " + documents::Printable(ns.empty() ? name : ns + "/" + name),
          excerpt.warnings.size(), malformed_team};
    }
    if (anonymizer_) anonymizer_->Learn(excerpt.json);
    objects_.push_back(std::move(excerpt.json));
  }

  absl::Status AddMarker(const documents::Object& object) {
    CARDROOM_ASSIGN(marker, ReadMarker(object, options_.file));
    for (const std::string& warning : WarningsOf(marker, config_.settings.teams))
      options_.on_warning(warning);
    saved_at_ = marker.time;
    marker_.forbidden.insert(marker_.forbidden.end(), marker.forbidden.begin(), marker.forbidden.end());
    return absl::OkStatus();
  }

  void CheckReadsAlike(const std::string& json, const Doubt& doubt) const {
    const auto again = converter_.ConvertText(json);
    if (again.ok() && again->size() == 1 && again->front().warnings.size() == doubt.warning_count &&
        IsMalformedTeam(again->front().value) == doubt.malformed_team)
      return;
    options_.on_warning(doubt.title +
                        ": it reads otherwise in the snapshot, so a replay may decide otherwise");
  }

  // A list that the API server forgets midway is begun again.
  void OnListBegin(const kubeapi::Resource& /*resource*/) override {
    objects_.resize(list_start_);
    doubts_.erase(doubts_.lower_bound(list_start_), doubts_.end());
  }

  void OnUpsert(const kubeapi::Resource& resource, simdjson::dom::element object) override {
    const std::string api_version = resource.ApiVersion();
    if (resource.kind == "Pod" && server::HasResourceClaims(object)) any_claims_ = true;
    Add({.root = object, .kind = resource.kind, .api_version = api_version});
    if (std::ssize(objects_) % kObjectsPerProgress == 0) options_.on_progress(std::ssize(objects_), 0, 0);
  }

  void OnAccess(const kubeapi::Resource& resource, bool forbidden) override {
    if (forbidden) marker_.forbidden.push_back(resource.Name());
  }

  void OnListEnd(const kubeapi::Resource& /*resource*/) override {}
  void OnDelete(const kubeapi::Resource& /*resource*/, simdjson::dom::element /*object*/) override {}
  void OnBatchEnd(const kubeapi::Resource& /*resource*/) override {}

  const Options& options_;
  server::Config config_;
  kube::Converter converter_;
  std::string device_config_;  // Its excerpt.
  std::optional<Anonymizer> anonymizer_;
  std::vector<std::string> objects_;
  std::map<size_t, Doubt> doubts_;  // By position in `objects_`.
  size_t list_start_ = 0;
  bool any_claims_ = false;  // Some pod of the cluster has one.
  Marker marker_;
  std::optional<absl::Time> saved_at_;
};

void WriteYaml(const std::vector<std::string>& items, std::ostream& out) {
  simdjson::dom::parser parser;
  std::string yaml;
  out << "apiVersion: v1\nitems:\n";
  for (size_t i = 0; i < items.size() && out; ++i) {
    yaml.clear();
    documents::AppendYaml(parser.parse("[" + items[i] + "]"), yaml);
    out << yaml;
  }
  out << "kind: List\n";
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Take(const Options& options) {
  CARDROOM_ASSIGN(config, server::LoadConfig(options.config));
  CARDROOM_ASSIGN(converter, dialects::MakeConverter(config.dialects));
  Collector collector(options, config, converter.WithReplacements());
  CARDROOM_RETURN_IF_ERROR(options.file.empty() ? collector.ListCluster() : collector.ReadFile());
  return std::move(collector).Finish();
}

void Write(const std::vector<std::string>& items, bool yaml, std::ostream& out) {
  if (yaml) return WriteYaml(items, out);
  out << R"({"apiVersion":"v1","items":[)";
  for (size_t i = 0; i < items.size(); ++i) out << (i == 0 ? "\n" : ",\n") << items[i];
  out << "\n],\"kind\":\"List\"}\n";
}

}  // namespace cardroom::snapshot
