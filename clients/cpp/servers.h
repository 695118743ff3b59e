// Internal: the servers that a client knows, and which of them gets a call.
//
// A single address gets every call. Of several, the leader is the one whose gRPC health is SERVING. It is
// asked again after a failed call, and before a call once its last answer is a second old, so a leader that
// hangs is left as soon as another serves. While none serves, a server that answers gets the call, and
// gives its own reason.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "adapters/access/tls_files.h"
#include "cardroom/v1/admission.grpc.pb.h"
#include "cardroom/v1/cluster.grpc.pb.h"
#include "cardroom/v1/scheduler.grpc.pb.h"
#include "cardroom/v1/session.grpc.pb.h"

namespace cardroom::client {

// A channel to one server.
struct Link {
  Link(std::string where, const std::shared_ptr<grpc::Channel>& shared);

  const std::string address;
  const std::shared_ptr<grpc::Channel> channel;
  v1::Scheduler::Stub scheduler;
  v1::Cluster::Stub cluster;
  v1::Session::Stub session;
  v1::Admission::Stub admission;
};

using LinkPtr = std::shared_ptr<Link>;

struct Security {
  std::shared_ptr<access::TlsFiles> files;
  std::string server_name;
  std::shared_ptr<grpc::ChannelCredentials> credentials;  // If there are no files. Null means plain text.
};

// InvalidArgument for an empty address in the list, or a dns:/// name without a port.
absl::Status CheckAddresses(const std::string& list);

// Thread-safe.
class Servers {
 public:
  explicit Servers(const std::shared_ptr<grpc::Channel>& channel);
  Servers(const std::string& list, Security security);

  // Unavailable or DeadlineExceeded if there are several and none answers.
  absl::StatusOr<LinkPtr> Pick(absl::Time deadline);

  // A call found its server unavailable, or got no answer.
  void Doubt();

  // Before another attempt: waits until then, or until the only server is connected again.
  void Await(absl::Time until);

 private:
  using Found = absl::StatusOr<std::vector<std::string>>;

  // A dns:/// name.
  struct Name {
    std::future<Found> pending;
    Found last = absl::UnavailableError("the name has not been looked up yet");
  };

  struct Target {
    std::string address;
    std::string host_name;  // What the certificate must be for, if `address` was looked up.
  };

  void FollowFiles();
  absl::StatusOr<std::vector<Target>> Targets(absl::Time deadline);
  Found LookUp(const std::string& host, absl::Time deadline);
  std::vector<LinkPtr> LinksTo(const std::vector<Target>& targets);
  LinkPtr Open(const Target& target) const;  // Needs mutex_.

  const absl::Status valid_;
  const std::vector<std::string> addresses_;  // Empty for a channel that was given.
  const bool single_ = true;
  const Security security_;

  std::mutex mutex_;  // Guards the next four.
  std::shared_ptr<const access::TlsMaterial> material_;
  std::map<std::string, LinkPtr> links_;  // By address.
  LinkPtr leader_;                        // Or the only server.
  absl::Time confirmed_ = absl::InfinitePast();

  std::timed_mutex names_mutex_;
  std::map<std::string, Name> names_;  // Guarded by names_mutex_.
};

}  // namespace cardroom::client
