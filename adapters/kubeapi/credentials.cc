#include "adapters/kubeapi/credentials.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace cardroom::kubeapi {
namespace {

constexpr absl::Duration kRereadFiles = absl::Minutes(1);
constexpr absl::Duration kRetryRefresh = absl::Seconds(5);
constexpr size_t kMaxFileBytes = 16 << 20;

absl::Status CannotRead(const std::string& path) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", path, ": ", std::generic_category().message(errno)));
}

absl::StatusOr<Credentials> ReadCredentials(const Config& config) {
  Credentials credentials;
  for (const auto& [secret, value] : {std::pair{&config.token, &credentials.token},
                                      {&config.client_certificate, &credentials.certificate_pem},
                                      {&config.client_key, &credentials.key_pem}}) {
    absl::StatusOr<std::string> text = Read(*secret);
    if (!text.ok()) return absl::UnauthenticatedError(text.status().message());
    *value = *std::move(text);
    if (secret->file.empty()) continue;
    if (value->empty()) return absl::UnauthenticatedError(absl::StrCat(secret->file, " is empty"));
    credentials.refresh_at = absl::Now() + kRereadFiles;
  }
  return credentials;
}

absl::StatusOr<Credentials> Fetch(const Config& config, Clock::time_point deadline,
                                  const std::stop_token& stop) {
  const bool use_plugin = config.exec && config.token.empty() && config.client_certificate.empty();
  absl::StatusOr<Credentials> credentials =
      use_plugin ? RunExecPlugin(config, deadline, stop) : ReadCredentials(config);
  if (!credentials.ok()) return credentials;
  absl::StripAsciiWhitespace(&credentials->token);
  if (std::ranges::any_of(credentials->token, absl::ascii_iscntrl)) {
    return absl::UnauthenticatedError("the token holds a line break or another control character");
  }
  return credentials;
}

}  // namespace

absl::StatusOr<std::string> Read(const Secret& secret) {
  if (secret.file.empty()) return secret.data;
  std::FILE* file = std::fopen(secret.file.c_str(), "rbe");
  if (file == nullptr) return CannotRead(secret.file);
  const absl::Cleanup close = [file] { std::fclose(file); };
  std::string text;
  char buffer[4096];
  while (const size_t size = std::fread(buffer, 1, sizeof buffer, file)) {
    text.append(buffer, size);
    if (text.size() > kMaxFileBytes) {
      return absl::InvalidArgumentError(absl::StrCat(secret.file, " is larger than 16 MiB"));
    }
  }
  if (std::ferror(file) != 0) return CannotRead(secret.file);
  return text;
}

absl::StatusOr<std::shared_ptr<const Credentials>> CredentialCache::Get(Clock::time_point deadline,
                                                                        const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!refreshed_.wait_until(lock, stop, deadline, [&] { return current_ || !refreshing_; })) {
    if (stop.stop_requested()) return Stopped();
    return absl::UnauthenticatedError("timed out waiting for credentials");
  }
  if (current_ && (refreshing_ || absl::Now() < refresh_at_)) return current_;

  refreshing_ = true;
  lock.unlock();
  absl::StatusOr<Credentials> fresh = Fetch(config_, deadline, stop);
  lock.lock();
  refreshing_ = false;
  refreshed_.notify_all();

  if (fresh.ok()) {
    refresh_at_ = fresh->refresh_at;
    current_ = std::make_shared<const Credentials>(*std::move(fresh));
    return current_;
  }
  if (!current_) return fresh.status();
  refresh_at_ = absl::Now() + kRetryRefresh;
  return current_;
}

void CredentialCache::Reject(const std::shared_ptr<const Credentials>& credentials) {
  const std::lock_guard lock(mutex_);
  if (current_ == credentials) current_.reset();
}

}  // namespace cardroom::kubeapi
