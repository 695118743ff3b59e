#include "adapters/kubeapi/reply.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/client.h"
#include "adapters/kubeapi/json.h"

namespace cardroom::kubeapi {
namespace {

constexpr char kHttpCodeKey[] = "cardroom.io/http-code";
constexpr char kRetryAfterKey[] = "cardroom.io/retry-after-ms";
constexpr size_t kMaxMessageBytes = 1024;

absl::StatusCode CodeOf(int http_code, const std::string& reason, const std::string& cause) {
  using enum absl::StatusCode;
  if (cause == "ResourceVersionTooLarge" || http_code == 410) return kOutOfRange;
  if (std::ranges::count(std::array{400, 405, 413, 415, 422}, http_code) > 0) return kInvalidArgument;
  if (http_code == 401) return kUnauthenticated;
  if (http_code == 403) return kPermissionDenied;
  if (http_code == 404) return kNotFound;
  if (http_code == 409) return reason == "AlreadyExists" ? kAlreadyExists : kAborted;
  if (http_code == 429) return kResourceExhausted;
  if (http_code == 504) return kDeadlineExceeded;
  return http_code >= 500 ? kUnavailable : kUnknown;
}

std::optional<int64_t> NumberPayload(const absl::Status& status, const char* key) {
  const auto payload = status.GetPayload(key);
  int64_t number = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &number)) return std::nullopt;
  return number;
}

}  // namespace

absl::Status StatusFromReply(int http_code, std::string_view body,
                             std::optional<absl::Duration> retry_after) {
  simdjson::dom::parser parser;
  const MaybeElement object = parser.parse(body.data(), body.size());
  std::string message = Text(object["message"]);
  if (message.empty()) message = body;
  absl::StripAsciiWhitespace(&message);

  absl::Status status(
      CodeOf(http_code, Text(object["reason"]), Text(object.at_pointer("/details/causes/0/reason"))),
      absl::StrCat(message.empty() ? "no message" : documents::Printable(message, kMaxMessageBytes),
                   " (HTTP ", http_code, ")"));
  status.SetPayload(kHttpCodeKey, absl::Cord(absl::StrCat(http_code)));

  int64_t seconds = 0;
  if (!retry_after && object["details"]["retryAfterSeconds"].get(seconds) == simdjson::SUCCESS) {
    retry_after = absl::Seconds(std::max<int64_t>(seconds, 0));
  }
  if (retry_after) {
    status.SetPayload(kRetryAfterKey, absl::Cord(absl::StrCat(absl::ToInt64Milliseconds(*retry_after))));
  }
  return status;
}

std::optional<int> HttpCode(const absl::Status& status) { return NumberPayload(status, kHttpCodeKey); }

std::optional<absl::Duration> RetryAfter(const absl::Status& status) {
  const std::optional<int64_t> milliseconds = NumberPayload(status, kRetryAfterKey);
  if (!milliseconds) return std::nullopt;
  return absl::Milliseconds(*milliseconds);
}

}  // namespace cardroom::kubeapi
