#include "server/live/election/fence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/resource.h"
#include "server/live/election/election.h"

namespace cardroom::server {

absl::StatusOr<std::string> Fence::Send(const kubeapi::Request& request) {
  if (request.verb == kubeapi::Verb::kGet) return client_.Send(request);
  const absl::Duration timeout = std::min(request.options.timeout, remaining_());
  const absl::Duration deadline = Uptime() + timeout;
  {
    const MutexLock lock(mutex_);
    if (closed_ || timeout < absl::Milliseconds(1))
      return absl::UnavailableError("this replica does not lead");
    ++in_flight_;
    last_deadline_ = std::max(last_deadline_, deadline);
  }
  kubeapi::Request fenced = request;
  fenced.path =
      kubeapi::WithQuery(request.path, "timeout", absl::StrCat(absl::ToInt64Milliseconds(timeout), "ms"));
  fenced.options.timeout = timeout;
  fenced.options.in_time = [this] { return remaining_() > absl::ZeroDuration(); };
  absl::StatusOr<std::string> reply = client_.Send(fenced);

  const bool answered =
      reply.ok() || (kubeapi::HttpCode(reply.status()) && !absl::IsDeadlineExceeded(reply.status()));
  const MutexLock lock(mutex_);
  if (!answered) doubt_deadline_ = std::max(doubt_deadline_, deadline);
  --in_flight_;
  ended_.notify_all();
  return reply;
}

absl::Duration Fence::Close(absl::Duration patience) {
  const MutexLock lock(mutex_);
  closed_ = true;
  const bool quiet = ended_.wait_for(mutex_, absl::ToChronoNanoseconds(patience),
                                     [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return in_flight_ == 0; });
  return std::max((quiet ? doubt_deadline_ : last_deadline_) - Uptime(), absl::ZeroDuration());
}

}  // namespace cardroom::server
