// Reads all objects of one kind, page by page.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/kubeapi/client.h"
#include "adapters/kubeapi/resource.h"

namespace simdjson::dom {
class element;
}

namespace cardroom::kubeapi {

// Which objects to read.
struct Source {
  std::string group;
  std::vector<std::string> versions;  // The first one that the server serves is used.
  std::string plural;
  std::string kind;
  std::string field_selector;
  // For a Reflector: a kind that is not served or that we may not read counts as empty.
  bool optional = false;

  Resource At(const std::string& version) const;
  std::string Path(const std::string& version) const;  // With the selector.
};

// Receives objects. An element lives only during its call.
//
// A list replaces what was known: at OnListEnd, an object of that kind that was not upserted since
// the latest OnListBegin is gone. A list that fails midway has no end, and is begun again.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual void OnListBegin(const Resource& resource) = 0;
  virtual void OnListEnd(const Resource& resource) = 0;
  // Items of a list may lack `kind` and `apiVersion`.
  virtual void OnUpsert(const Resource& resource, simdjson::dom::element object) = 0;
  // `object` is the last state of what was deleted or stopped matching the selector.
  virtual void OnDelete(const Resource& resource, simdjson::dom::element object) = 0;
  // Follows each page (the last one after OnListEnd), and each network read that brought changes.
  virtual void OnBatchEnd(const Resource& resource) = 0;
  // From a Reflector of an optional kind: whether its latest list was forbidden.
  virtual void OnAccess(const Resource& /*resource*/, bool /*forbidden*/) {}
  // A Reflector met a failure and will try again. For the log.
  virtual void OnError(const Resource& /*resource*/, const absl::Status& /*error*/) {}
};

struct ListOptions {
  int page_size = 500;
  absl::Duration page_timeout = absl::Seconds(60);
};

struct Listed {
  Resource resource;  // With the version that was served.
  std::string resource_version;
};

// Hands `sink` one consistent list. If the server forgets the list midway, begins again with larger
// pages, a few times. NotFound if none of the versions is served.
absl::StatusOr<Listed> List(Client& client, const Source& source, Sink& sink, const ListOptions& options = {},
                            const std::stop_token& stop = {});

}  // namespace cardroom::kubeapi
