#include "server/live/election/election.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kubeapi/resource.h"
#include "core/base/status.h"
#include "server/journal/log.h"
#include "server/live/records/record_json.h"

namespace cardroom::server {
namespace {

constexpr const char* kEvictionsAnnotation = "cardroom.io/evictions";
constexpr absl::Duration kLongestPoll = absl::Milliseconds(500);
constexpr absl::Duration kReleaseTime = absl::Seconds(1);  // For each of its calls.
constexpr int kRenewalsPerLease = 8;
constexpr int kReleaseAttempts = 3;

kubeapi::Resource Leases() { return {"coordination.k8s.io", "v1", "leases"}; }

// A restarted process is another candidate.
std::string NewIdentity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return absl::StrCat(host.data(), "_", absl::Hex(uint64_t{random()} << 32 | random(), absl::kZeroPad16));
}

int64_t WholeSeconds(absl::Duration time) { return absl::ToInt64Seconds(absl::Ceil(time, absl::Seconds(1))); }

template <typename T>
T Field(const Json& object, const std::string& pointer, T fallback) {
  try {
    return object.at(Json::json_pointer(pointer)).get<T>();
  } catch (const Json::exception&) {
    return fallback;
  }
}

int64_t EvictionsOf(const Json& lease) {
  const Json annotations = Field(lease, "/metadata/annotations", Json());
  if (!annotations.contains(kEvictionsAnnotation)) return 0;
  const Json& text = annotations[kEvictionsAnnotation];
  const absl::StatusOr<Json> record = ParseRecord(text.is_string() ? text.get<std::string>() : "", "");
  constexpr int64_t kUnknown = std::numeric_limits<int32_t>::max();
  return record.ok() ? Field(*record, "/count", kUnknown) : kUnknown;
}

}  // namespace

absl::Duration Uptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::DurationFromTimespec(now);
}

struct Election::Lease {
  Json object;
  std::string version;  // Empty if there is no Lease.
  std::string holder;
};

Election::Election(std::unique_ptr<kubeapi::Client> client, ElectionOptions options, Hooks hooks)
    : client_(std::move(client)),
      options_(std::move(options)),
      hooks_(std::move(hooks)),
      identity_(NewIdentity()) {}

void Election::Start() {
  Log(Severity::kInfo, absl::StrCat("standing for the Lease ", options_.lease_namespace, "/",
                                    options_.lease_name, " as ", identity_));
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

absl::Duration Election::Remaining() const {
  const MutexLock lock(mutex_);
  return role_ == Role::kLeader ? std::max(valid_until_ - Uptime(), absl::ZeroDuration())
                                : absl::ZeroDuration();
}

std::string Election::WhyStandby() const {
  const MutexLock lock(mutex_);
  if (role_ == Role::kLeader && Uptime() < valid_until_) return "";
  if (role_ != Role::kStandby) return "this replica no longer leads";
  return absl::StrCat("this replica is a standby; ", !problem_.empty() ? problem_
                                                     : holder_.empty()
                                                         ? "nobody leads yet"
                                                         : "the leader is " + documents::Printable(holder_));
}

int64_t Election::inherited_evictions() const {
  const MutexLock lock(mutex_);
  return inherited_evictions_;
}

bool Election::CoverEvictions(int64_t count) {
  const MutexLock lock(mutex_);
  evictions_ = count;
  if (count > covered_evictions_) hurried_.notify_all();
  return count <= covered_evictions_;
}

void Election::Run(const std::stop_token& stop) {
  const absl::Duration renewal_period = options_.lease_time / kRenewalsPerLease;
  const absl::Duration poll = std::min(renewal_period, kLongestPoll);
  while (!stop.stop_requested()) {
    const absl::Duration remaining = Remaining();
    const absl::Duration timeout = options_.lease_time / 3;
    const absl::Status status = Contend(
        {.timeout = remaining > absl::ZeroDuration() ? std::min(timeout, remaining) : timeout, .stop = stop});
    if (stop.stop_requested()) return;
    const bool overtaken = absl::IsAborted(status) || absl::IsAlreadyExists(status);
    const std::string problem =
        status.ok() || overtaken ? "" : absl::StrCat("the Lease cannot be reached: ", status.message());

    mutex_.lock();
    if (role_ == Role::kLeader && valid_until_ <= Uptime()) {
      role_ = Role::kEnded;
      mutex_.unlock();
      Log(Severity::kError, "lost the Lease" + (problem.empty() ? "" : "; " + problem));
      return hooks_.on_lost();
    }
    const bool news = std::exchange(problem_, problem).empty() && !problem.empty();
    const bool renewed = role_ == Role::kLeader && status.ok();
    hurried_.wait_for(
        mutex_, stop, absl::ToChronoNanoseconds(renewed ? renewal_period : poll),
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return renewed && evictions_ > covered_evictions_; });
    mutex_.unlock();
    if (news) Log(Severity::kWarning, problem);
  }
}

absl::StatusOr<Election::Lease> Election::Read(const kubeapi::CallOptions& call) const {
  const absl::StatusOr<std::string> body =
      client_->Get(Leases().ObjectPath(options_.lease_namespace, options_.lease_name), call);
  if (absl::IsNotFound(body.status())) {
    return Lease{.object = {{"apiVersion", Leases().ApiVersion()},
                            {"kind", "Lease"},
                            {"metadata", {{"name", options_.lease_name}}}}};
  }
  if (!body.ok()) return body.status();
  Lease lease{.object = Json::parse(*body, IsShallow, /*allow_exceptions=*/false)};
  lease.version = Field(lease.object, "/metadata/resourceVersion", std::string());
  lease.holder = Field(lease.object, "/spec/holderIdentity", std::string());
  const auto is_map = [&](const char* pointer) {
    const Json value = Field(lease.object, pointer, Json());
    return value.is_null() || value.is_object();
  };
  if (lease.version.empty() || !is_map("/spec") || !is_map("/metadata/annotations")) {
    return absl::UnavailableError("the API server's Lease is unreadable");
  }
  lease.object["metadata"].erase("managedFields");
  return lease;
}

// The resource version in the object makes this fail if anyone has written since it was read.
absl::Status Election::Write(const Lease& lease, const kubeapi::CallOptions& call) const {
  const std::string& ns = options_.lease_namespace;
  if (lease.version.empty())
    return client_->Post(Leases().CollectionPath(ns), Dump(lease.object), call).status();
  return client_->Put(Leases().ObjectPath(ns, options_.lease_name), Dump(lease.object), call).status();
}

absl::Status Election::Contend(const kubeapi::CallOptions& call) {
  CARDROOM_ASSIGN(lease, Read(call));
  return MayTake(lease) ? Claim(std::move(lease), call) : absl::OkStatus();
}

bool Election::MayTake(const Lease& lease) {
  const bool exists = !lease.version.empty();
  // Deleting a Lease does not end its holder's time.
  if (std::exchange(seen_version_, lease.version) != lease.version) {
    const int64_t seconds =
        Field(lease.object, "/spec/leaseDurationSeconds", WholeSeconds(options_.lease_time));
    const bool free = exists && (lease.holder.empty() || lease.holder == identity_);
    free_at_ = Uptime() + absl::Seconds(free ? 0 : seconds);
  }
  {
    const MutexLock lock(mutex_);
    holder_ = lease.holder;
    if (role_ == Role::kLeader && exists && lease.holder != identity_) valid_until_ = absl::ZeroDuration();
    if (role_ != Role::kStandby) return role_ == Role::kLeader && Uptime() < valid_until_;
  }
  return free_at_ <= Uptime() && hooks_.eligible();
}

absl::Status Election::Claim(Lease lease, const kubeapi::CallOptions& call) {
  const std::string now = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone());
  const int64_t transitions = Field(lease.object, "/spec/leaseTransitions", int64_t{-1});
  const int64_t found_evictions = EvictionsOf(lease.object);
  Json& spec = lease.object["spec"];
  if (lease.holder != identity_) {
    spec["acquireTime"] = now;
    spec["leaseTransitions"] = std::min<int64_t>(transitions + 1, std::numeric_limits<int32_t>::max());
  }
  spec["holderIdentity"] = identity_;
  spec["leaseDurationSeconds"] = WholeSeconds(options_.lease_time);
  spec["renewTime"] = now;

  mutex_.lock();
  claimed_ = true;
  if (role_ == Role::kStandby) evictions_ = inherited_evictions_ = found_evictions;
  const int64_t evictions = evictions_;
  covered_evictions_ = std::min(covered_evictions_, evictions);  // A write that fails may take effect.
  mutex_.unlock();
  lease.object["metadata"]["annotations"][kEvictionsAnnotation] =
      Dump({{"version", kRecordVersion}, {"count", evictions}});

  const absl::Duration until = Uptime() + options_.lease_time * 2 / 3;
  CARDROOM_RETURN_IF_ERROR(Write(lease, call));
  mutex_.lock();
  const bool elected = role_ == Role::kStandby && Uptime() < until;
  // Once its time has run out, someone may have been told so.
  if (elected || (role_ == Role::kLeader && Uptime() < valid_until_)) {
    role_ = Role::kLeader;
    valid_until_ = until;
    covered_evictions_ = evictions;
  }
  mutex_.unlock();
  if (elected) Log(Severity::kInfo, "elected as the leader");
  return absl::OkStatus();
}

void Election::Resign(absl::Duration wait) {
  thread_ = {};
  {
    const MutexLock lock(mutex_);
    role_ = Role::kEnded;
    if (!std::exchange(claimed_, false)) return;
  }
  absl::Status status = absl::AbortedError("");
  for (int i = 0; i < kReleaseAttempts && absl::IsAborted(status); ++i) status = Release(wait);
  if (!status.ok()) Log(Severity::kWarning, absl::StrCat("cannot release the Lease: ", status.message()));
}

absl::Status Election::Release(absl::Duration wait) const {
  CARDROOM_ASSIGN(lease, Read({.timeout = kReleaseTime}));
  if (lease.holder != identity_) return absl::OkStatus();
  lease.object["spec"]["leaseDurationSeconds"] = std::max<int64_t>(WholeSeconds(wait), 1);
  if (wait <= absl::ZeroDuration()) lease.object["spec"]["holderIdentity"] = "";
  return Write(lease, {.timeout = kReleaseTime});
}

}  // namespace cardroom::server
