// What other threads can do while one changes the cluster.
#include "server/state/guarded_state.h"

#include <gtest/gtest.h>

#include <thread>

#include "absl/time/clock.h"
#include "core/plan/planner.h"
#include "test/core/support/world.h"

namespace cardroom::server {
namespace {

using testing::kNow;
using testing::PodBuilder;
using testing::SharedNode;

// Runs `between` each time that this thread releases the lock.
class GuardedStateTest : public ::testing::Test, Observer {
 protected:
  void OnEvent(const Event& /*event*/) override {}
  void OnCall(std::string_view /*method*/, absl::StatusCode /*code*/, absl::Duration /*time*/) override {}
  void OnLockHeld(absl::Duration /*time*/) override {
    if (std::this_thread::get_id() == thread_ && between_) std::jthread(between_).join();
  }

  const std::thread::id thread_ = std::this_thread::get_id();
  std::function<void()> between_;
  GuardedState guarded_{{}, [] { return kNow; }, this};
};

TEST_F(GuardedStateTest, APlanMadeWhileAViewIsBuiltCannotOverCommit) {
  ChangeLock(guarded_)->cluster().Apply(SharedNode("n", 1));
  const auto pod = std::make_shared<const Pod>(PodBuilder("p", 1).Wanting(16000));
  std::optional<Request> early;
  between_ = [&] {
    if (!early) early = StateLock(guarded_)->cluster().BuildRequest(pod, kNow);
  };
  ChangeLock(guarded_)->cluster().Apply(PodBuilder("resident", 10).On("n").Holding(0, 16000));
  between_ = nullptr;
  const Request request = early.value_or(Request());
  const Decision plan = Decide(request);
  ASSERT_EQ(plan.outcome, Outcome::kPlace) << "the lock was not released before the view was built";
  EXPECT_TRUE(absl::IsAborted(ChangeLock(guarded_)->cluster().Commit(request, plan, kNow).status()));
}

TEST_F(GuardedStateTest, ALongLoopLetsOthersInAndOutlastsWhatTheyErase) {
  std::vector<std::string> visited;
  const StateLock state(guarded_);
  for (const char* name : {"a", "b", "c"}) state->Wake(std::make_shared<const Pod>(PodBuilder(name, 1)));
  between_ = [&] { StateLock(guarded_)->wakes.erase("b"); };
  state->ForEach(state->wakes, [&](const PodPtr& pod) {
    visited.push_back(pod->name);
    absl::SleepFor(absl::Milliseconds(1));
  });
  between_ = nullptr;
  EXPECT_EQ(visited, (std::vector<std::string>{"a", "c"}));
}

}  // namespace
}  // namespace cardroom::server
