// The tight policy, and how it learns.
#include "core/packing/room_value.h"

#include "absl/strings/str_cat.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

class TightTest : public Scene {
 protected:
  // Pending pods teach the mix, and take no room.
  void Teach(int count, int64_t mib) {
    for (int i = 0; i < count; ++i)
      Add(PodBuilder(absl::StrCat("mix-", mib, "-", i), 0).Wanting(mib).Build());
  }
};

TEST_F(TightTest, LeavesRemaindersThatTheMixCanUse) {
  Add(SharedNode("n1", 2), PodBuilder("a", 10).On("n1").Holding(0, 6400).Build(),
      PodBuilder("b", 10).On("n1").Holding(1, 4800).Build());
  Teach(50, 9600);
  Teach(10, 1600);
  // Binpack would take g0, and leave a remainder there that the common size no longer fits.
  EXPECT_EQ(Plan(PodBuilder("p", 10).Wanting(1600)), "PLACE n1:g1");
  EXPECT_EQ(Plan(PodBuilder("p", 10).Wanting(1600).Requesting(
                [](GpuRequest& request) { request.preference.policy = CardPolicy::kBinpack; })),
            "PLACE n1:g0");
}

TEST_F(TightTest, SparesAModelThatOthersAreTiedTo) {
  Node scarce = SharedNode("n1", 2);
  for (Card& card : scarce.gpus.cards) card.model = "scarce";
  Add(scarce, SharedNode("n2", 2));
  const Pod pod = PodBuilder("p", 10).Wanting(16000);
  EXPECT_EQ(Plan(pod), "PLACE n1:g0");
  for (int i = 0; i < 5; ++i) {
    Add(PodBuilder(absl::StrCat("tied-", i), 0)
            .Wanting(16000)
            .Requesting([](GpuRequest& request) { request.filter.models = {"scarce"}; })
            .Build());
  }
  EXPECT_EQ(Plan(pod), "PLACE n2:g0");
}

TEST_F(TightTest, ForgetsPodsThatAreGone) {
  Add(SharedNode("n1", 2));
  Teach(3, 4000);
  const auto mix = [&] { return cluster_.Publish(now_)->room_values->Of(0).table->mix; };
  const WorkloadMix before = mix();
  Teach(20, 9600);
  EXPECT_NE(mix(), before);
  for (int i = 0; i < 20; ++i) cluster_.RemovePod("ns", absl::StrCat("mix-9600-", i));
  EXPECT_EQ(mix(), before);
}

}  // namespace
}  // namespace cardroom::testing
