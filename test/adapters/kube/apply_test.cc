#include "adapters/kube/apply.h"

#include <gtest/gtest.h>

#include "core/cluster/cluster.h"

namespace cardroom::kube {
namespace {

Pod NamedPod(const std::string& name, const std::string& uid) {
  return {.ns = "ml", .name = name, .uid = uid, .node = "n"};
}

TEST(Apply, AddsAndRemovesEachKind) {
  Cluster cluster;
  const std::vector<Value> values = {
      {}, Node{.name = "n"}, NamedPod("a", "1"), PriorityClass{.name = "c"}, Devices{.node = "n"}};
  const auto count = [&store = cluster.store()] {
    return store.nodes.size() + store.pod_count() + store.priority_classes.size() + store.devices.size();
  };
  for (const Value& value : values) ASSERT_TRUE(Apply(value, cluster).ok());
  EXPECT_EQ(count(), 4);
  for (const Value& value : values) Remove(value, cluster);
  EXPECT_EQ(count(), 0);
}

TEST(Apply, RemovesAPodByUidIfOneIsGiven) {
  Cluster cluster;
  ASSERT_TRUE(Apply(NamedPod("a", "new"), cluster).ok());
  Remove(NamedPod("a", "old"), cluster);
  EXPECT_EQ(cluster.store().pod_count(), 1);
  Remove(NamedPod("a", "ml/a"), cluster);
  EXPECT_EQ(cluster.store().pod_count(), 0);
}

TEST(Apply, KeepsTwoPodsThatShareAUid) {
  Cluster cluster;
  for (const char* name : {"a", "b", "b"}) ASSERT_TRUE(Apply(NamedPod(name, "1"), cluster).ok());
  EXPECT_EQ(cluster.store().PodsOn("n").size(), 2);
}

TEST(Apply, RefusesANodeBeyondTheLimitButStillUpdates) {
  Cluster cluster;
  for (size_t i = 0; i < kMaxNodes; ++i) ASSERT_TRUE(Apply(Node{.name = std::to_string(i)}, cluster).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Apply(Node{.name = "one-more"}, cluster)));
  EXPECT_TRUE(Apply(Node{.name = "0", .cordoned = true}, cluster).ok());
}

}  // namespace
}  // namespace cardroom::kube
