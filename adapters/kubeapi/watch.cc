#include "adapters/kubeapi/watch.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "adapters/kubeapi/reply.h"

namespace cardroom::kubeapi {
namespace {

// Far above the largest object that etcd stores.
constexpr size_t kMaxEventBytes = 64 << 20;

// Splits the stream into its events, one a line, and delivers them.
class EventReader {
 public:
  EventReader(Sink& sink, const WatchOptions& options, Listed& position)
      : sink_(sink), options_(options), position_(position) {}

  absl::Status Feed(std::string_view chunk) {
    size_t start = 0;
    size_t end = pending_.size();
    pending_ += chunk;
    pending_.reserve(pending_.size() + simdjson::SIMDJSON_PADDING);
    absl::Status status;
    while (status.ok() && (end = pending_.find('\n', end)) != std::string::npos) {
      if (end > start) status = Deliver(std::string_view(pending_).substr(start, end - start));
      start = ++end;
    }
    pending_.erase(0, start);

    if (std::exchange(changed_, false)) sink_.OnBatchEnd(position_.resource);
    if (!status.ok()) return status;
    if (std::exchange(advanced_, false)) options_.on_progress();
    return pending_.size() <= kMaxEventBytes ? absl::OkStatus() : Unreadable("it is larger than 64 MiB");
  }

  bool InsideEvent() const { return !pending_.empty(); }

 private:
  absl::Status Unreadable(const char* why) const {
    return absl::DataLossError(
        absl::StrCat("cannot read a watch event of ", position_.resource.Name(), ": ", why));
  }

  absl::Status Deliver(std::string_view line) {
    const MaybeElement event = parser_.parse(line.data(), line.size(), /*realloc_if_needed=*/false);
    simdjson::dom::element object;
    if (const auto error = event["object"].get(object)) return Unreadable(simdjson::error_message(error));

    const std::string type = Text(event["type"]);
    if (type == "ERROR") {
      int64_t code = 0;
      if (object["code"].get(code) != simdjson::SUCCESS) code = 500;
      return StatusFromReply(static_cast<int>(code), simdjson::minify(object));
    }
    std::string version = Text(object["metadata"]["resourceVersion"]);
    if (version.empty()) return Unreadable("it has no metadata.resourceVersion");
    if (type == "ADDED" || type == "MODIFIED") {
      sink_.OnUpsert(position_.resource, object);
      changed_ = true;
    } else if (type == "DELETED") {
      sink_.OnDelete(position_.resource, object);
      changed_ = true;
    } else if (type != "BOOKMARK") {
      return Unreadable("its type is unknown");
    }
    position_.resource_version = std::move(version);
    advanced_ = true;
    return absl::OkStatus();
  }

  Sink& sink_;
  const WatchOptions& options_;
  Listed& position_;
  simdjson::dom::parser parser_ = NewObjectParser();
  std::string pending_;
  bool changed_ = false;
  bool advanced_ = false;
};

}  // namespace

absl::Status Watch(Client& client, const Source& source, Sink& sink, const WatchOptions& options,
                   Listed& position) {
  std::string path = WithQuery(source.Path(position.resource.version), "watch", "true");
  path = WithQuery(path, "allowWatchBookmarks", "true");
  path = WithQuery(path, "resourceVersion", position.resource_version);
  path = WithQuery(path, "timeoutSeconds", absl::StrCat(absl::ToInt64Seconds(options.period)));

  EventReader reader(sink, options, position);
  absl::Status status =
      client.Stream({.path = path, .options = {.timeout = options.silence_limit, .stop = options.stop}},
                    [&](std::string_view chunk) { return reader.Feed(chunk); });
  if (status.ok() && reader.InsideEvent()) {
    return absl::UnavailableError(
        absl::StrCat("the watch of ", position.resource.Name(), " ended inside an event"));
  }
  return status;
}

}  // namespace cardroom::kubeapi
