// Puts what the API server lists and watches into the cluster.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "adapters/kube/converter.h"
#include "adapters/kubeapi/list.h"
#include "server/engine/engine.h"
#include "server/live/watch/changes.h"

namespace cardroom::server {

// What a server watches: every kind that the converter reads, with the versions of one resource together.
// To watch another kind, teach it to the converter.
std::vector<kubeapi::Source> SourcesOf(const kube::Converter& converter);

// Lists one kind into `sink`. An optional kind that is not served has no objects. Nor has a kind other than
// nodes and pods that may not be read, but `sink` is told so and `on_warning` is called.
absl::Status ListOnce(kubeapi::Client& client, const kubeapi::Source& source, kubeapi::Sink& sink,
                      const std::function<void(const std::string&)>& on_warning);

// The sink of one kind. Objects are converted outside the lock, and applied a batch at a time.
class Feed final : public kubeapi::Sink {
 public:
  // All are optional, and are called with no lock held.
  struct Hooks {
    std::function<void(const std::string&)> on_warning;  // Not repeated while an object's warnings stay.
    std::function<void(const kubeapi::Resource&, simdjson::dom::element, const kube::Value&)> on_object;
    std::function<void(const kubeapi::Resource&, const std::string& key)> on_gone;  // "namespace/name".
  };

  Feed(Engine& engine, Hooks hooks) : engine_(engine), hooks_(std::move(hooks)) {}

  void OnListBegin(const kubeapi::Resource& resource) override;
  void OnListEnd(const kubeapi::Resource& resource) override;
  void OnUpsert(const kubeapi::Resource& resource, simdjson::dom::element object) override;
  void OnDelete(const kubeapi::Resource& resource, simdjson::dom::element object) override;
  void OnBatchEnd(const kubeapi::Resource& resource) override;
  void OnAccess(const kubeapi::Resource& resource, bool forbidden) override;
  void OnError(const kubeapi::Resource& resource, const absl::Status& error) override;

  // An object is left out because the cluster is beyond a limit. Thread-safe.
  bool overflowed() const { return overflowed_; }
  // How many objects of its kind it has passed on to the cluster. Thread-safe.
  int64_t object_count() const { return object_count_; }

 private:
  struct Known {
    uint32_t list = 0;      // The latest list that had begun when it was seen.
    uint32_t warnings = 0;  // Their hash.
    // What to remove when it goes. Null for pods and nodes, which are many, and need only their name.
    std::unique_ptr<kube::Value> value;
  };
  struct Change {
    kube::Value value;
    std::optional<Ending> removed;
    std::string key;
  };

  void Forget(const kubeapi::Resource& resource, const std::string& key, Known& known, Ending ending);
  void TakeInLeftOut(WritableState& state);
  void Warn(const std::string& warning) const;

  Engine& engine_;
  const Hooks hooks_;
  absl::flat_hash_map<std::string, Known> known_;  // By "namespace/name".
  uint32_t list_ = 0;
  std::vector<Change> batch_;
  std::map<std::string, kube::Value> left_out_;  // By key. Taken in as soon as there is room.
  absl::Status last_error_;
  bool forbidden_ = false;
  std::atomic<bool> overflowed_ = false;
  std::atomic<int64_t> object_count_ = 0;
};

}  // namespace cardroom::server
