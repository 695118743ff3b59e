#include "test/server/support/fixture.h"

#include <nlohmann/json.hpp>

#include "server/config/config.h"

namespace cardroom::server {
namespace {

constexpr absl::Time kStart = absl::FromUnixSeconds(1'767'225'600);  // 2026-01-01.

}  // namespace

std::string HamiNode(const std::string& name, int cards) {
  nlohmann::json inventory;
  for (int i = 0; i < cards; ++i) {
    inventory.push_back({{"id", name + "-" + std::to_string(i)},
                         {"index", i},
                         {"count", 10},
                         {"devmem", 16000},
                         {"devcore", 100},
                         {"type", "NVIDIA L4"},
                         {"health", true}});
  }
  nlohmann::json node = {{"kind", "Node"}};
  node["metadata"]["name"] = name;
  node["metadata"]["annotations"]["hami.io/node-nvidia-register"] = inventory.dump();
  node["status"]["allocatable"] = {
      {"cpu", "64"}, {"memory", "512Gi"}, {"pods", "110"}, {"nvidia.com/gpu", cards * 10}};
  return node.dump();
}

std::string PodText::Json() const {
  nlohmann::json pod = {{"kind", "Pod"}};
  nlohmann::json& metadata = pod["metadata"];
  metadata = {{"name", name}, {"uid", "uid-" + name}, {"creationTimestamp", "2025-12-31T00:00:00Z"}};
  pod["spec"]["priority"] = priority;
  nlohmann::json& limits = pod["spec"]["containers"][0]["resources"]["limits"];
  limits["cpu"] = "1";
  if (mib > 0) limits.update({{"nvidia.com/gpu", 1}, {"nvidia.com/gpumem", mib}});
  if (!node.empty()) {
    pod["spec"]["nodeName"] = node;
    metadata["annotations"]["hami.io/vgpu-devices-allocated"] =
        node + "-" + std::to_string(card) + ",NVIDIA," + std::to_string(mib) + ",0:;";
  }
  if (!checkpoint.empty()) metadata["annotations"]["cardroom.io/last-checkpoint"] = checkpoint;
  if (terminating) metadata["deletionTimestamp"] = "2026-01-01T00:00:30Z";
  if (gang_of > 0) {
    metadata["annotations"]["gang.scheduling.koordinator.sh/name"] = "g";
    metadata["annotations"]["gang.scheduling.koordinator.sh/min-available"] = std::to_string(gang_of);
  }
  if (!volume.empty()) pod["spec"]["volumes"][0] = {{"name", volume}, {"iscsi", {{"lun", 0}}}};
  if (!nominated.empty()) pod["status"]["nominatedNodeName"] = nominated;
  if (!hold.empty()) {
    pod["status"]["conditions"][0] = {{"type", "cardroom.io/Hold"}, {"status", "True"}, {"message", hold}};
  }
  return pod.dump();
}

Names VictimsOf(const v1::Decision& decision) {
  Names names;
  for (const v1::Victim& victim : decision.victims()) {
    names.push_back(victim.pod().name().substr(victim.pod().name().find('/') + 1));
  }
  return names;
}

void ServerTest::Start(const std::string& config, ServerOptions options) {
  client_.reset();
  options.listen = "127.0.0.1:0";
  options.clock = [this] { return kStart + absl::Milliseconds(elapsed_millis_.load()); };
  absl::StatusOr<std::unique_ptr<Server>> started = Server::Start(Must(ParseConfig(config)), options);
  ASSERT_TRUE(started.ok()) << started.status();
  server_ = *std::move(started);
  client_ = client::Client::Connect(server_->address(), {.timeout = absl::Minutes(1)});
}

void ServerTest::Apply(const std::string& text) {
  v1::ApplyObjectsRequest request;
  request.set_text(text);
  EXPECT_THAT(Must(api().ApplyObjects(request)).warnings(), testing::IsEmpty());
}

void ServerTest::Add(const std::vector<PodText>& pods) {
  std::string text;
  for (const PodText& pod : pods) text += pod.Json();
  Apply(text);
}

void ServerTest::Delete(const std::string& pod) {
  v1::DeleteObjectsRequest request;
  request.add_objects()->set_kind("Pod");
  request.mutable_objects(0)->set_name(pod);
  Must(api().DeleteObjects(request));
}

v1::ReserveResponse ServerTest::Reserve(const std::string& pod, bool preempt) {
  auto request = About<v1::ReserveRequest>(pod);
  request.set_allow_preemption(preempt);
  return Must(api().Reserve(request));
}

v1::ReserveResponse ServerTest::Offer(const PodText& pod, const Names& nodes) {
  v1::ReserveRequest request;
  request.mutable_pod()->set_json(pod.Json());
  request.mutable_filter_offer()->mutable_nodes()->Add(nodes.begin(), nodes.end());
  request.set_allow_preemption(true);
  return Must(api().Reserve(request));
}

absl::StatusOr<v1::BindResponse> ServerTest::Bind(const std::string& pod, const std::string& node) {
  v1::BindRequest request;
  request.set_pod(pod);
  request.set_node(node);
  return api().Bind(request);
}

std::vector<v1::WatchDecisionsResponse> ServerTest::Events(v1::EventKind kind) {
  v1::WatchDecisionsRequest request;
  request.set_recent_count(1000);
  request.set_recent_only(true);
  std::vector<v1::WatchDecisionsResponse> events;
  const absl::Status status = api().WatchDecisions(request, [&](const v1::WatchDecisionsResponse& event) {
    if (event.kind() == kind) events.push_back(event);
    return true;
  });
  EXPECT_TRUE(status.ok()) << status;
  return events;
}

}  // namespace cardroom::server
