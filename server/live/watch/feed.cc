#include "server/live/watch/feed.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/snapshot.h"
#include "adapters/kube/apply.h"
#include "adapters/kubeapi/json.h"

namespace cardroom::server {
namespace {

std::string KeyOf(simdjson::dom::element object) {
  return kubeapi::Text(object["metadata"]["namespace"]) + "/" + kubeapi::Text(object["metadata"]["name"]);
}

bool GoesByName(const kubeapi::Resource& resource) {
  return resource.group.empty() && (resource.kind == "Pod" || resource.kind == "Node");
}

// As much of the value as it takes to remove it. Slices and claims are many and large.
kube::Value IdentityOf(const kube::Value& value) {
  const auto* object = std::get_if<DeviceObject>(&value);
  if (const auto* slice = std::get_if<DeviceSlice>(object))
    return DeviceObject(DeviceSlice{.name = slice->name});
  if (const auto* claim = std::get_if<DeviceClaim>(object))
    return DeviceObject(DeviceClaim{.ns = claim->ns, .name = claim->name, .uid = claim->uid});
  return value;
}

}  // namespace

std::vector<kubeapi::Source> SourcesOf(const kube::Converter& converter) {
  std::vector<kubeapi::Source> sources;
  for (const kube::Kind& kind : converter.kinds()) {
    const size_t slash = kind.api_version.find('/');
    const std::string group = slash == std::string::npos ? "" : kind.api_version.substr(0, slash);
    auto source = std::ranges::find_if(
        sources, [&](const kubeapi::Source& s) { return s.group == group && s.plural == kind.resource; });
    if (source == sources.end()) {
      source = sources.insert(
          sources.end(),
          {.group = group, .plural = kind.resource, .kind = kind.name, .optional = kind.optional});
    }
    source->versions.push_back(kind.api_version.substr(slash + 1));
  }
  return sources;
}

absl::Status ListOnce(kubeapi::Client& client, const kubeapi::Source& source, kubeapi::Sink& sink,
                      const std::function<void(const std::string&)>& on_warning) {
  const absl::Status status = kubeapi::List(client, source, sink).status();
  if (status.ok() || (source.optional && absl::IsNotFound(status))) return absl::OkStatus();
  const std::string problem = absl::StrCat("cannot list ", source.plural, ": ", status.message());
  const bool essential = source.kind == "Node" || source.kind == "Pod";
  if (essential || !absl::IsPermissionDenied(status)) return {status.code(), problem};
  sink.OnAccess(source.At(""), /*forbidden=*/true);
  on_warning(problem + "; planning without them");
  return absl::OkStatus();
}

void Feed::OnListBegin(const kubeapi::Resource& /*resource*/) { ++list_; }

void Feed::OnListEnd(const kubeapi::Resource& resource) {
  for (auto entry = known_.begin(); entry != known_.end();) {
    const auto current = entry++;
    if (current->second.list == list_) continue;
    Forget(resource, current->first, current->second, Ending::kUnseen);
    known_.erase(current);
  }
}

void Feed::OnUpsert(const kubeapi::Resource& resource, simdjson::dom::element object) {
  const std::string api_version = resource.ApiVersion();
  kube::Conversion conversion =
      engine_.converter().Convert({.root = object, .kind = resource.kind, .api_version = api_version});
  const std::string key = KeyOf(object);
  Known& known = known_[key];
  known.list = list_;
  const auto warnings = static_cast<uint32_t>(absl::Hash<std::vector<std::string>>()(conversion.warnings));
  if (std::exchange(known.warnings, warnings) != warnings) {
    for (const std::string& warning : conversion.warnings) Warn(warning);
  }
  if (hooks_.on_object) hooks_.on_object(resource, object, conversion.value);
  // It may have meant something before.
  if (conversion.ignored()) return Forget(resource, key, known, Ending::kSeen);
  if (!GoesByName(resource)) known.value = std::make_unique<kube::Value>(IdentityOf(conversion.value));
  batch_.push_back({std::move(conversion.value), /*removed=*/std::nullopt, key});
}

void Feed::OnDelete(const kubeapi::Resource& resource, simdjson::dom::element object) {
  // A pod's last state is proof only where it says that the pod was never bound.
  const Ending ending = kubeapi::Text(object["spec"]["nodeName"]).empty() ? Ending::kSeen : Ending::kUnseen;
  if (auto entry = known_.extract(KeyOf(object))) Forget(resource, entry.key(), entry.mapped(), ending);
}

void Feed::Forget(const kubeapi::Resource& resource, const std::string& key, Known& known, Ending ending) {
  if (hooks_.on_gone) hooks_.on_gone(resource, key);
  const size_t slash = key.find('/');
  if (known.value) {
    batch_.push_back({std::move(*known.value), ending, key});
    known.value = nullptr;
  } else if (GoesByName(resource) && resource.kind == "Node") {
    batch_.push_back({Node{.name = key.substr(slash + 1)}, ending, key});
  } else if (GoesByName(resource)) {
    batch_.push_back(
        {Pod{.ns = key.substr(0, slash), .name = key.substr(slash + 1), .uid = key}, ending, key});
  }
}

void Feed::OnBatchEnd(const kubeapi::Resource& /*resource*/) {
  last_error_ = absl::OkStatus();
  if (batch_.empty() && left_out_.empty()) return;
  absl::Status refused;
  {
    const ChangeLock state(engine_.guarded());
    for (Change& change : batch_) {
      state->LetOthersIn();
      left_out_.erase(change.key);
      if (change.removed) {
        RemoveWatched(change.value, *change.removed, engine_, *state);
      } else if (absl::Status room = kube::CheckRoomFor(change.value, state->store()); room.ok()) {
        ApplyWatched(std::move(change.value), engine_, *state).IgnoreError();
      } else {
        refused = std::move(room);
        left_out_.emplace(change.key, std::move(change.value));
      }
    }
    TakeInLeftOut(*state);
  }
  batch_.clear();
  object_count_ = std::ssize(known_);
  const bool was_overflowed = overflowed_.exchange(!left_out_.empty());
  if (overflowed_ && !was_overflowed) Warn(std::string(refused.message()));
}

void Feed::TakeInLeftOut(WritableState& state) {
  while (!left_out_.empty() && kube::CheckRoomFor(left_out_.begin()->second, state.store()).ok()) {
    ApplyWatched(std::move(left_out_.extract(left_out_.begin()).mapped()), engine_, state).IgnoreError();
  }
}

void Feed::OnAccess(const kubeapi::Resource& resource, bool forbidden) {
  if (std::exchange(forbidden_, forbidden) == forbidden) return;
  const RuleObject hidden = HiddenKind{resource.Name()};
  const ChangeLock state(engine_.guarded());
  if (forbidden) {
    state->cluster().Apply(hidden);
  } else {
    state->cluster().Remove(hidden);
  }
}

void Feed::OnError(const kubeapi::Resource& resource, const absl::Status& error) {
  if (std::exchange(last_error_, error).code() == error.code()) return;
  Warn("watching " + resource.Name() + ": " + std::string(error.message()));
}

void Feed::Warn(const std::string& warning) const {
  if (hooks_.on_warning) hooks_.on_warning(warning);
}

}  // namespace cardroom::server
