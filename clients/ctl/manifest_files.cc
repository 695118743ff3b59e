#include "clients/ctl/manifest_files.h"

#include <curl/curl.h>

#include <algorithm>
#include <filesystem>

#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

constexpr size_t kMaxManifestBytes = size_t{32} << 20;  // Of all together.

absl::Status TooManyBytes() {
  return absl::InvalidArgumentError("the manifests are larger than the limit of 32 MiB");
}

absl::StatusOr<std::string> ReadLocal(const std::string& path) {
  CARDROOM_ASSIGN(input, documents::Input::Open(path));
  std::string text(input.Peek(kMaxManifestBytes + 1));
  CARDROOM_RETURN_IF_ERROR(input.status());
  return text;
}

absl::StatusOr<std::string> Download(const std::string& url) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const curl_write_callback append = [](char* bytes, size_t, size_t count, void* text) -> size_t {
    return static_cast<std::string*>(text)->append(bytes, count).size() > kMaxManifestBytes ? 0 : count;
  };
  std::string text;
  std::array<char, CURL_ERROR_SIZE> error = {};
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 60L);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, append);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &text);
  if (curl_easy_perform(curl.get()) == CURLE_OK || text.size() > kMaxManifestBytes) return text;
  return absl::InvalidArgumentError(std::string("cannot download: ") + error.data());
}

absl::StatusOr<std::vector<std::string>> FilesIn(const std::string& folder, bool recursive) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!recursive) entry.disable_recursion_pending();
    const fs::path extension = entry->path().extension();
    if (std::error_code ignored; (extension == ".yaml" || extension == ".yml" || extension == ".json") &&
                                 !entry->is_directory(ignored))
      files.push_back(entry->path());
  }
  if (error) return absl::InvalidArgumentError("cannot read: " + error.message());
  if (files.empty()) {
    return absl::InvalidArgumentError(std::string("the folder has no .yaml, .yml or .json file") +
                                      (recursive ? "" : "; -R reads the folders within it too"));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

absl::StatusOr<std::vector<v1::Manifest>> ReadManifests(const std::vector<std::string>& names,
                                                        bool recursive) {
  std::vector<v1::Manifest> manifests;
  size_t bytes = 0;
  for (const std::string& name : names) {
    absl::StatusOr<std::vector<std::string>> files = std::vector{name};
    if (std::error_code ignored; std::filesystem::is_directory(name, ignored))
      files = FilesIn(name, recursive);
    if (!files.ok()) return documents::InFile(name, files.status());
    for (const std::string& file : *files) {
      const bool remote = file.starts_with("http://") || file.starts_with("https://");
      absl::StatusOr<std::string> text = remote ? Download(file) : ReadLocal(file);
      if (text.ok()) bytes += text->size();
      if (bytes > kMaxManifestBytes) text = TooManyBytes();
      if (!text.ok()) return documents::InFile(file, text.status());
      v1::Manifest& manifest = manifests.emplace_back();
      manifest.set_name(file == "-" ? "standard input" : documents::Printable(file));
      manifest.set_data(*std::move(text));
    }
  }
  return manifests;
}

}  // namespace cardroom::ctl
