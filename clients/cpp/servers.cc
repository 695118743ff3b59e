#include "clients/cpp/servers.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "adapters/access/addresses.h"
#include "clients/cpp/client.h"

namespace cardroom::client {
namespace {

constexpr std::string_view kDnsScheme = "dns:///";
constexpr absl::Duration kTrustTime = absl::Seconds(1);
// For the leader before the others are asked too, and for a name that has been looked up before.
constexpr absl::Duration kShortWait = absl::Milliseconds(250);
// For a silent server, once another has said that it does not serve.
constexpr absl::Duration kLongWait = absl::Seconds(1);

std::vector<std::string> SplitList(const std::string& list) {
  std::vector<std::string> addresses = absl::StrSplit(list, ',');
  for (std::string& address : addresses) absl::StripAsciiWhitespace(&address);
  return addresses;
}

// Leaves at least half of the time for what follows.
absl::Time Within(absl::Duration wait, absl::Time deadline) {
  const absl::Time now = absl::Now();
  return now + std::min(wait, (deadline - now) / 2);
}

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // Pings end the calls to a server that hangs, before its Lease runs out. The timeout must exceed the 5 s
  // for which gRPC leaves a connection unread while no thread waits on it.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 7000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The server is on loopback or in the cluster, where an http_proxy for the internet does not lead.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A new channel must not inherit an old one's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

// One call of grpc.health.v1.Health/Check, whose generated code Debian does not ship.
struct Probe {
  LinkPtr link;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
  grpc::ByteBuffer reply;
  grpc::Status status;

  void Start(grpc::CompletionQueue& queue, absl::Time deadline) {
    if (deadline != absl::InfiniteFuture()) context.set_deadline(absl::ToChronoTime(deadline));
    const grpc::Slice whole_server;
    call = grpc::GenericStub(link->channel)
               .PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", {&whole_server, 1}, &queue);
    call->StartCall();
    call->Finish(&reply, &status, this);
  }

  bool Serving() const {
    constexpr std::string_view kServing = "\x08\x01";  // Field 1 is SERVING.
    grpc::Slice bytes;
    return status.ok() && reply.DumpToSingleSlice(&bytes).ok() &&
           std::string_view(reinterpret_cast<const char*>(bytes.begin()), bytes.size()) == kServing;
  }
};

struct Choice {
  LinkPtr link;
  bool serving = false;
};

// Asks all at once. Gives the first that serves, or else the first in the list that answers.
absl::StatusOr<Choice> Choose(const std::vector<LinkPtr>& links, absl::Time deadline) {
  grpc::CompletionQueue queue;
  std::vector<Probe> probes(links.size());
  for (size_t i = 0; i < links.size(); ++i) {
    probes[i].link = links[i];
    probes[i].Start(queue, deadline);
  }
  queue.Shutdown();
  const absl::Time patience = Within(kLongWait, deadline);
  const Probe* best = nullptr;
  void* tag = nullptr;
  bool ok = false;
  while (best == nullptr ? queue.Next(&tag, &ok)
                         : !best->Serving() && queue.AsyncNext(&tag, &ok, absl::ToChronoTime(patience)) ==
                                                   grpc::CompletionQueue::GOT_EVENT) {
    const auto* done = static_cast<const Probe*>(tag);
    if (done->status.ok() && (best == nullptr || done->Serving() || done < best)) best = done;
  }
  for (Probe& probe : probes) probe.context.TryCancel();
  while (queue.Next(&tag, &ok)) {
  }
  if (best != nullptr) return Choice{best->link, best->Serving()};
  std::string message = "no server answers";
  for (const Probe& probe : probes) {
    absl::StrAppend(&message, "; ", probe.link->address, ": ", probe.status.error_message());
  }
  return absl::Now() >= deadline ? absl::DeadlineExceededError(message) : absl::UnavailableError(message);
}

}  // namespace

Link::Link(std::string where, const std::shared_ptr<grpc::Channel>& shared)
    : address(std::move(where)),
      channel(shared),
      scheduler(shared),
      cluster(shared),
      session(shared),
      admission(shared) {}

absl::Status CheckAddresses(const std::string& list) {
  for (const std::string& address : SplitList(list)) {
    if (address.empty()) return absl::InvalidArgumentError("a server's address is empty");
    if (!address.starts_with(kDnsScheme)) continue;
    const auto name = access::SplitAddress(address.substr(kDnsScheme.size()));
    if (!name || name->host.empty()) {
      return absl::InvalidArgumentError("expected dns:///NAME:PORT, found " + address);
    }
  }
  return absl::OkStatus();
}

Servers::Servers(const std::shared_ptr<grpc::Channel>& channel)
    : leader_(std::make_shared<Link>("", channel)) {}

Servers::Servers(const std::string& list, Security security)
    : valid_(CheckAddresses(list)),
      addresses_(SplitList(list)),
      single_(addresses_.size() == 1 && !addresses_.front().starts_with(kDnsScheme)),
      security_(std::move(security)) {}

absl::StatusOr<LinkPtr> Servers::Pick(absl::Time deadline) {
  if (!valid_.ok()) return valid_;
  FollowFiles();
  LinkPtr leader;
  {
    const std::lock_guard lock(mutex_);
    if (single_ && !leader_) leader_ = Open({addresses_.front()});
    if (leader_ && (single_ || absl::AbsDuration(absl::Now() - confirmed_) < kTrustTime)) return leader_;
    leader = leader_;
  }
  // The leader first, so that a client stays with one server even where two serve.
  absl::StatusOr<Choice> choice = Choice{};
  if (leader) choice = Choose({leader}, Within(kShortWait, deadline));
  if (!choice.ok() || !choice->serving) {
    const absl::StatusOr<std::vector<Target>> targets = Targets(deadline);
    choice = targets.ok() ? Choose(LinksTo(*targets), deadline) : targets.status();
  }
  const std::lock_guard lock(mutex_);
  leader_ = nullptr;
  if (!choice.ok()) return choice.status();
  // Not a link that new certificates have replaced meanwhile.
  const auto known = links_.find(choice->link->address);
  if (choice->serving && known != links_.end()) leader_ = known->second;
  confirmed_ = absl::Now();
  return choice->link;
}

void Servers::Doubt() {
  const std::lock_guard lock(mutex_);
  confirmed_ = absl::InfinitePast();
}

// A channel that lost its server fails every call until its own back-off has passed, and reconnects only
// while some thread waits on it.
void Servers::Await(absl::Time until) {
  LinkPtr only;
  if (single_) {
    const std::lock_guard lock(mutex_);
    only = leader_;
  }
  if (!only || only->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    absl::SleepFor(until - absl::Now());
    return;
  }
  grpc::experimental::ChannelResetConnectionBackoff(only->channel.get());
  only->channel->WaitForConnected(absl::ToChronoTime(until));
}

// Calls that are under way keep their old connections.
void Servers::FollowFiles() {
  if (!security_.files) return;
  const std::shared_ptr<const access::TlsMaterial> current = security_.files->Current();
  const std::lock_guard lock(mutex_);
  if (std::exchange(material_, current) == current) return;
  links_.clear();
  leader_ = nullptr;
}

absl::StatusOr<std::vector<Servers::Target>> Servers::Targets(absl::Time deadline) {
  std::vector<Target> targets;
  absl::Status problem;
  for (const std::string& address : addresses_) {
    if (!address.starts_with(kDnsScheme)) {
      targets.push_back({address});
      continue;
    }
    const access::HostPort name = *access::SplitAddress(address.substr(kDnsScheme.size()));
    const Found found = LookUp(name.host, deadline);
    problem.Update(found.status());
    if (!found.ok()) continue;
    for (const std::string& ip : *found) {
      targets.push_back({access::HostPort{ip, name.port}.ToString(), name.host});
    }
  }
  if (targets.empty()) return problem;
  return targets;
}

// The system's resolver takes no deadline, so it gets a thread. While it fails, its last answer stands.
Servers::Found Servers::LookUp(const std::string& host, absl::Time deadline) {
  const auto limit = [&](absl::Duration wait) { return absl::ToChronoTime(Within(wait, deadline)); };
  constexpr absl::Duration kFirstWait = absl::Minutes(1);
  const std::unique_lock lock(names_mutex_, limit(kFirstWait));
  if (!lock) return absl::UnavailableError("looking up " + host + " takes too long");
  Name& name = names_[host];
  if (!name.pending.valid()) {
    std::packaged_task<Found()> task([host] { return access::LookUp(host); });
    name.pending = task.get_future();
    std::thread(std::move(task)).detach();
  }
  if (name.pending.wait_until(limit(name.last.ok() ? kShortWait : kFirstWait)) == std::future_status::ready) {
    Found found = name.pending.get();
    if (found.ok() || !name.last.ok()) name.last = std::move(found);
  } else if (!name.last.ok()) {
    return absl::UnavailableError("looking up " + host + " takes too long");
  }
  return name.last;
}

// A channel that has failed to connect is replaced, since it would not try again in time.
std::vector<LinkPtr> Servers::LinksTo(const std::vector<Target>& targets) {
  std::map<std::string, LinkPtr> before;
  std::vector<LinkPtr> links;
  const std::lock_guard lock(mutex_);
  before.swap(links_);
  for (const Target& target : targets) {
    if (links_.contains(target.address)) continue;
    LinkPtr link = before[target.address];
    if (!link || link->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      link = Open(target);
    }
    links_[target.address] = links.emplace_back(std::move(link));
  }
  return links;
}

LinkPtr Servers::Open(const Target& target) const {
  grpc::ChannelArguments arguments = ChannelArguments();
  std::shared_ptr<grpc::ChannelCredentials> credentials = security_.credentials;
  if (material_) {
    const access::PemSet& pem = material_->pem;
    credentials = grpc::SslCredentials({pem.ca, pem.key, pem.certificate});
  }
  const std::string& name = security_.server_name.empty() ? target.host_name : security_.server_name;
  if (credentials && !name.empty()) arguments.SetSslTargetNameOverride(name);
  if (!credentials) credentials = grpc::InsecureChannelCredentials();
  return std::make_shared<Link>(target.address,
                                grpc::CreateCustomChannel(target.address, credentials, arguments));
}

}  // namespace cardroom::client
