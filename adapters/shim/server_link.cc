#include "adapters/shim/server_link.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "absl/strings/match.h"
#include "adapters/documents/printable.h"

namespace cardroom::shim {
namespace {

constexpr auto kPollWhileReady = std::chrono::seconds(2);
constexpr auto kPollWhileDown = std::chrono::milliseconds(250);
// Below the 1 s that a kubelet gives a probe.
constexpr absl::Duration kStatusTimeout = absl::Milliseconds(900);

bool Matches(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

}  // namespace

ServerLink::ServerLink(client::Client client, std::string address, Need need)
    : client_(std::move(client)),
      address_(std::move(address)),
      need_(need),
      poller_([this](const std::stop_token& stop) { Poll(stop); }) {}

absl::Status ServerLink::CheckReady() {
  const absl::StatusOr<v1::GetStatusResponse> reply = client_.WithTimeout(kStatusTimeout).GetStatus();
  absl::Status status = reply.status();
  if (reply.ok() && need_ == Need::kReady && !reply->ready()) {
    status = absl::UnavailableError(reply->not_ready_reason());
  }
  bool changed = false;
  {
    const std::lock_guard lock(mutex_);
    if (reply.ok()) {
      gpu_resources_.emplace(reply->gpu_resource_names().begin(), reply->gpu_resource_names().end());
      if (reply->serves_claims()) gpu_resources_->emplace_back(kAnyClaim);
    }
    changed = std::exchange(ready_, status.ok()) != status.ok();
  }
  if (changed && status.ok()) spdlog::info("cardroom-server at {} is ready", address_);
  if (changed && !status.ok()) spdlog::warn("GPU pods wait: {}", Describe(status));
  return status;
}

bool ServerLink::KnownToWantNoGpu(std::span<const std::string_view> extended_resources) const {
  const std::lock_guard lock(mutex_);
  return gpu_resources_.has_value() && std::ranges::none_of(extended_resources, [&](std::string_view name) {
           return std::ranges::any_of(*gpu_resources_, [&](const auto& gpu) { return Matches(gpu, name); });
         });
}

std::string ServerLink::Describe(const absl::Status& failure) const {
  const std::string message = documents::Printable(std::string(failure.message()), 1000);
  if (absl::IsUnavailable(failure)) return "cardroom-server at " + address_ + " is unavailable: " + message;
  // Any other message than gRPC's says who is late, which may be the API server.
  if (absl::IsDeadlineExceeded(failure) && absl::StartsWithIgnoreCase(message, "deadline"))
    return "cardroom-server at " + address_ + " did not answer in time";
  return "cardroom: " + (message.empty() ? absl::StatusCodeToString(failure.code()) : message);
}

void ServerLink::Poll(const std::stop_token& stop) {
  std::condition_variable_any never_notified;
  while (!stop.stop_requested()) {
    const std::chrono::milliseconds pause = CheckReady().ok() ? kPollWhileReady : kPollWhileDown;
    std::unique_lock lock(mutex_);
    never_notified.wait_for(lock, stop, pause, [] { return false; });
  }
}

void AddHealthRoutes(http::Routes& routes, ServerLink& link) {
  routes.Get("/healthz", [](const http::Request&) { return http::PlainReply(200, "ok"); });
  routes.Get("/readyz", [&link](const http::Request&) {
    const absl::Status status = link.CheckReady();
    return status.ok() ? http::PlainReply(200, "ok") : http::PlainReply(503, link.Describe(status));
  });
}

}  // namespace cardroom::shim
