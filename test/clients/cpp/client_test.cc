// The client against a server whose failures the test chooses. test/e2e runs it against the real one.
#include "clients/cpp/client.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <gtest/gtest.h>

#include <atomic>

#include "absl/time/clock.h"
#include "cardroom/v1/cluster.grpc.pb.h"

namespace cardroom::client {
namespace {

// Fails the first `failures` calls with `code`.
class FlakyCluster : public v1::Cluster::Service {
 public:
  std::atomic<int> calls = 0;
  std::atomic<int> failures = 0;
  std::atomic<grpc::StatusCode> code = grpc::StatusCode::UNAVAILABLE;

 private:
  grpc::Status Next() { return ++calls <= failures ? grpc::Status(code, "chosen") : grpc::Status::OK; }

  grpc::Status ApplyObjects(grpc::ServerContext*, const v1::ApplyObjectsRequest* request,
                            v1::ApplyObjectsResponse* response) override {
    response->add_warnings(request->text());
    return Next();
  }
  grpc::Status ApprovePlan(grpc::ServerContext*, const v1::ApprovePlanRequest*,
                           v1::ApprovePlanResponse*) override {
    return Next();
  }
  // Never answers.
  grpc::Status ListPlans(grpc::ServerContext* context, const v1::ListPlansRequest*,
                         v1::ListPlansResponse*) override {
    while (!context->IsCancelled()) absl::SleepFor(absl::Milliseconds(1));
    return grpc::Status::CANCELLED;
  }
  // Sends `limit` messages before it ends.
  grpc::Status ListCards(grpc::ServerContext*, const v1::ListCardsRequest* request,
                         grpc::ServerWriter<v1::ListCardsResponse>* writer) override {
    for (int i = 0; i < request->limit() && writer->Write({}); ++i) {
    }
    return Next();
  }
};

class ClientTest : public testing::Test {
 protected:
  Client Start() {
    int port = 0;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                  .SetMaxReceiveMessageSize(kMaxMessageBytes)
                  .RegisterService(&cluster_)
                  .BuildAndStart();
    return Client::Connect("127.0.0.1:" + std::to_string(port),
                           {.timeout = absl::Minutes(1), .backoff = absl::Milliseconds(1)});
  }

  absl::Status Stream(int sent, bool go_on) {
    v1::ListCardsRequest request;
    request.set_limit(sent);
    return client_.ListCards(request, [&](const v1::ListCardsResponse&) { return ++visits_, go_on; });
  }

  FlakyCluster cluster_;
  std::unique_ptr<grpc::Server> server_;
  Client client_ = Start();
  int visits_ = 0;
};

TEST_F(ClientTest, TriesAgainWhileUnavailableUpToTheLimit) {
  cluster_.failures = 5;
  EXPECT_EQ(client_.ApplyObjects({}).status(), absl::UnavailableError("chosen"));
  EXPECT_EQ(cluster_.calls, 3);
  EXPECT_TRUE(client_.ApplyObjects({}).ok());
  EXPECT_EQ(cluster_.calls, 6);
}

TEST_F(ClientTest, PassesOtherErrorsOnAtOnce) {
  cluster_.failures = 1;
  cluster_.code = grpc::StatusCode::ABORTED;
  EXPECT_EQ(client_.ApplyObjects({}).status(), absl::AbortedError("chosen"));
}

TEST_F(ClientTest, NeverRepeatsAnApproval) {
  cluster_.failures = 1;
  EXPECT_EQ(client_.ApprovePlan({}).status(), absl::UnavailableError("chosen"));
}

TEST_F(ClientTest, RepeatsAStreamOnlyBeforeItsFirstMessage) {
  cluster_.failures = 1;
  EXPECT_TRUE(Stream(0, true).ok());
  cluster_.failures = 3;
  EXPECT_EQ(Stream(2, true), absl::UnavailableError("chosen"));
  EXPECT_EQ(visits_, 2);
}

TEST_F(ClientTest, VisitorEndsAStream) {
  EXPECT_TRUE(Stream(INT32_MAX, false).ok());
  EXPECT_EQ(visits_, 1);
}

TEST_F(ClientTest, GivesUpAtTheDeadline) {
  EXPECT_TRUE(absl::IsDeadlineExceeded(client_.WithTimeout(absl::Milliseconds(20)).ListPlans().status()));
}

TEST_F(ClientTest, CarriesMoreThanGrpcsDefaultLimit) {
  v1::ApplyObjectsRequest request;
  request.mutable_text()->assign(size_t{5} << 20, 'x');
  const auto response = client_.ApplyObjects(request);
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_EQ(response->warnings(0).size(), request.text().size());
}

// A standby until it is told otherwise.
struct Replica {
  Replica() {
    grpc::EnableDefaultHealthCheckService(true);
    server = grpc::ServerBuilder()
                 .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                 .RegisterService(&cluster)
                 .BuildAndStart();
    Lead(false);
  }

  void Lead(bool leads) {
    server->GetHealthCheckService()->SetServingStatus(leads);
    cluster.failures = leads ? 0 : INT32_MAX;
  }
  std::string address() const { return "127.0.0.1:" + std::to_string(port); }

  FlakyCluster cluster;
  int port = 0;
  std::unique_ptr<grpc::Server> server;
};

class LeaderTest : public testing::Test {
 protected:
  Replica first_, second_;
  const Options options_{.timeout = absl::Minutes(1), .backoff = absl::Milliseconds(1)};
  Client client_ = Client::Connect(first_.address() + ", " + second_.address(), options_);
};

TEST_F(LeaderTest, CallsOnlyTheServerThatServes) {
  second_.Lead(true);
  EXPECT_TRUE(client_.ApprovePlan({}).ok());
  EXPECT_EQ(first_.cluster.calls, 0);
}

TEST_F(LeaderTest, FollowsAChangeWithinOneCall) {
  second_.Lead(true);
  ASSERT_TRUE(client_.ApplyObjects({}).ok());
  second_.Lead(false);
  first_.Lead(true);
  EXPECT_TRUE(client_.ApplyObjects({}).ok());
  EXPECT_EQ(first_.cluster.calls, 1);
}

TEST_F(LeaderTest, StaysWithItsServerWhileThatServes) {
  second_.Lead(true);
  ASSERT_TRUE(client_.ApplyObjects({}).ok());
  first_.Lead(true);
  second_.cluster.failures = 2;
  EXPECT_TRUE(client_.ApplyObjects({}).ok());
  EXPECT_EQ(first_.cluster.calls, 0);
}

TEST_F(LeaderTest, WithoutALeaderAStandbyGivesItsReason) {
  first_.server->Shutdown();
  EXPECT_EQ(client_.ApplyObjects({}).status(), absl::UnavailableError("chosen"));
}

TEST_F(LeaderTest, LooksANameUp) {
  first_.Lead(true);
  EXPECT_TRUE(
      Client::Connect("dns:///localhost:" + std::to_string(first_.port), options_).ApprovePlan({}).ok());
}

TEST(ConnectTest, RefusesWhatCannotWork) {
  for (const char* address : {"", "127.0.0.1:1,", "dns:///localhost", "dns:///:1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect(address, {}, Tls{}).status())) << address;
  }
  // Each would otherwise fall back to plain text.
  for (const Tls& tls : {Tls{.certificate = "c", .key = "k"}, Tls{.server_name = "n"}, Tls{.ca = "absent"}}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Client::Connect("127.0.0.1:1", {}, tls).status()));
  }
}

}  // namespace
}  // namespace cardroom::client
