#include "adapters/kubeapi/list.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

constexpr int kMaxRestarts = 3;
constexpr int kPageGrowth = 4;

// One pass over all pages. Returns the list's resource version.
absl::StatusOr<std::string> ReadPages(Client& client, const std::string& path, const CallOptions& call,
                                      const Resource& resource, Sink& sink) {
  simdjson::dom::parser parser = NewObjectParser();
  std::string next;
  while (true) {
    CARDROOM_ASSIGN(body, client.Get(next.empty() ? path : WithQuery(path, "continue", next), call));
    const MaybeElement page = parser.parse(body);
    const MaybeElement items = page["items"];
    std::string version = Text(page["metadata"]["resourceVersion"]);
    if (version.empty() || !(items.is_array() || items.is_null())) {
      return absl::DataLossError(absl::StrCat("the reply to listing ", resource.Name(), " is no list: ",
                                              page.error() ? simdjson::error_message(page.error())
                                                           : "it lacks items or metadata.resourceVersion"));
    }

    if (next.empty()) sink.OnListBegin(resource);
    if (simdjson::dom::array array; items.get(array) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : array) sink.OnUpsert(resource, item);
    }
    next = Text(page["metadata"]["continue"]);
    if (next.empty()) sink.OnListEnd(resource);
    sink.OnBatchEnd(resource);
    if (next.empty()) return version;
  }
}

}  // namespace

Resource Source::At(const std::string& version) const { return {group, version, plural, kind}; }

std::string Source::Path(const std::string& version) const {
  std::string path = At(version).CollectionPath();
  return field_selector.empty() ? path : WithQuery(std::move(path), "fieldSelector", field_selector);
}

absl::StatusOr<Listed> List(Client& client, const Source& source, Sink& sink, const ListOptions& options,
                            const std::stop_token& stop) {
  const CallOptions call{.timeout = options.page_timeout, .stop = stop};
  for (const std::string& version : source.versions) {
    const Resource resource = source.At(version);
    absl::StatusOr<std::string> result;
    int64_t page_size = options.page_size;
    for (int restarts = 0; restarts <= kMaxRestarts; ++restarts, page_size *= kPageGrowth) {
      result = ReadPages(client, WithQuery(source.Path(version), "limit", absl::StrCat(page_size)), call,
                         resource, sink);
      if (!absl::IsOutOfRange(result.status())) break;
    }
    if (result.ok()) return Listed{resource, *std::move(result)};
    if (!absl::IsNotFound(result.status())) return result.status();
  }
  return absl::NotFoundError(absl::StrCat("the API server does not serve ", source.At("").Name(),
                                          " in version ", absl::StrJoin(source.versions, " or ")));
}

}  // namespace cardroom::kubeapi
