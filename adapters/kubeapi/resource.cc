#include "adapters/kubeapi/resource.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace cardroom::kubeapi {
namespace {

std::string Escape(std::string_view text) {
  std::string escaped;
  for (const unsigned char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      escaped += static_cast<char>(c);
    } else {
      absl::StrAppend(&escaped, "%", absl::AsciiStrToUpper(absl::StrCat(absl::Hex(c, absl::kZeroPad2))));
    }
  }
  return escaped;
}

}  // namespace

std::string Resource::ApiVersion() const { return group.empty() ? version : group + "/" + version; }

std::string Resource::Name() const { return group.empty() ? plural : plural + "." + group; }

std::string Resource::CollectionPath(std::string_view name_space) const {
  std::string path = group.empty() ? "/api" : "/apis/" + Escape(group);
  absl::StrAppend(&path, "/", Escape(version));
  if (!name_space.empty()) absl::StrAppend(&path, "/namespaces/", Escape(name_space));
  absl::StrAppend(&path, "/", Escape(plural));
  return path;
}

std::string Resource::ObjectPath(std::string_view name_space, std::string_view name,
                                 std::string_view subresource) const {
  std::string path = absl::StrCat(CollectionPath(name_space), "/", Escape(name));
  if (!subresource.empty()) absl::StrAppend(&path, "/", Escape(subresource));
  return path;
}

std::string WithQuery(std::string path, std::string_view key, std::string_view value) {
  const char* separator = path.find('?') == std::string::npos ? "?" : "&";
  absl::StrAppend(&path, separator, Escape(key), "=", Escape(value));
  return path;
}

}  // namespace cardroom::kubeapi
