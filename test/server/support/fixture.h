// A real server on a loopback port, a client for it, and builders of the objects that it is fed.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "clients/cpp/client.h"
#include "server/server.h"

namespace cardroom::server {

using Names = std::vector<std::string>;

// A HAMi node whose cards have 16000 MiB, and are called "<name>-0" and so on.
std::string HamiNode(const std::string& name, int cards = 1);

struct PodText {
  std::string name;  // Its UID is "uid-<name>".
  int mib = 16000;   // 0: no GPU.
  int priority = 0;
  std::string node;  // If set, it runs on that node's card `card`.
  int card = 0;
  bool terminating = false;
  int gang_of = 0;     // If set, it is a member of the gang "g", which needs so many.
  std::string volume;  // An inline disk, which only a scheduler can check.
  std::string nominated;
  std::string hold;  // The message of its hold condition.
  std::string checkpoint;

  std::string Json() const;
};

// In the mode OnApproval.
inline constexpr char kApprovalPolicy[] =
    R"({"apiVersion": "cardroom.io/v1alpha1", "kind": "PreemptionPolicy",
  "metadata": {"name": "ask"}, "spec": {"mode": "OnApproval"}})";

template <typename T>
T Must(absl::StatusOr<T> reply) {
  EXPECT_TRUE(reply.ok()) << reply.status();
  return reply.value_or(T());
}

MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << arg.status();
  return arg.status().code() == code && std::string(arg.status().message()).find(text) != std::string::npos;
}

// Without the namespace.
Names VictimsOf(const v1::Decision& decision);

// Its clock stands still until it is advanced.
class ServerTest : public testing::Test {
 protected:
  void SetUp() override { Start(); }

  // In place of the running one.
  void Start(const std::string& config = "", ServerOptions options = {});
  void Advance(absl::Duration time) { elapsed_millis_ += absl::ToInt64Milliseconds(time); }

  void Apply(const std::string& text);
  void Add(const std::vector<PodText>& pods);
  void Delete(const std::string& pod);

  template <typename Request>
  static Request About(const std::string& pod) {
    Request request;
    request.mutable_pod()->set_name(pod);
    return request;
  }
  v1::ReserveResponse Reserve(const std::string& pod, bool preempt = true);
  // As the shim asks in filter.
  v1::ReserveResponse Offer(const PodText& pod, const Names& nodes);
  absl::StatusOr<v1::BindResponse> Bind(const std::string& pod, const std::string& node);
  std::vector<v1::WatchDecisionsResponse> Events(v1::EventKind kind);
  int64_t ReservationCount() { return Must(api().GetStatus()).reservation_count(); }

  const client::Client& api() const { return *client_; }

  std::atomic<int64_t> elapsed_millis_ = 0;
  std::unique_ptr<Server> server_;
  std::optional<client::Client> client_;
};

}  // namespace cardroom::server
