// The core runs selectors once for each kind of node, and asks them what tells two kinds apart.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/cel/compile.h"
#include "core/fit/claim_options.h"
#include "test/core/support/claims.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

// `g` stands for the driver's attributes, and `o` for those of another domain.
DeviceSelectorPtr SelectorOf(const std::string& body) {
  return cel::Compile("cel.bind(g, device.attributes[device.driver], cel.bind(o, device.attributes.other, " +
                      body + "))")
      .value();
}

// The devices that each request could get, the groups of each constraint, and what went wrong.
std::string Describe(const ClaimOptions& options) {
  std::string text = absl::StrCat(options.lack, "; ", options.error);
  for (const RequestOptions& request : options.requests) {
    for (const AlternativeOptions& alternative : request.alternatives) {
      absl::StrAppend(&text, "; ", alternative.alternative->name, ":");
      for (const DeviceOption& option : alternative.options) absl::StrAppend(&text, " ", option.device);
    }
  }
  for (const ClaimOptions::Constraint& constraint : options.constraints)
    absl::StrAppend(&text, "; ", absl::StrJoin(constraint.values, " "));
  return text;
}

class NodeKindsTest : public Scene {
 protected:
  // One device for each value of `id`.
  void AddNode(const std::vector<AttributeValue>& ids, const AttributeValue& other_id = std::string("z")) {
    Node node = SharedNode(absl::StrCat("n", nodes_++), 0);
    node.gpus = {};
    DeviceSlice slice = SliceOn(node.name);
    for (const AttributeValue& id : ids) {
      PublishedDevice& device = AddDevice(slice, absl::StrCat("gpu-", slice.devices.size()), "gpu");
      SetAttribute(device, "id", id);
      SetAttribute(device, "id", other_id, "other");
    }
    Add(node, slice);
  }

  Request RequestWith(const std::string& of_class, const std::string& of_request) {
    DeviceAlternative alternative = Exactly("gpu");
    alternative.selectors = {SelectorOf(of_request)};
    Add(DeviceClass{.name = "gpu", .selectors = {SelectorOf(of_class)}},
        ClaimOf("c", {.requests = {{alternative}}, .constraints = {{.domain = kGpuDriver, .name = "id"}}}));
    return RequestFor(PodBuilder("p", 0).Claiming("c"));
  }

  size_t KindsFor(const std::string& selector) {
    const Request request = RequestWith("g.type == 'gpu'", selector);
    const MemberClaims claims(request.members.front());
    std::set<const ClaimOptions*> kinds;
    for (const NodeId id : request.view->index->order) kinds.insert(&claims.On(*request.view->nodes[id]));
    return kinds.size();
  }

  int nodes_ = 0;
};

TEST_F(NodeKindsTest, OnlyTheNodesThatHaveAComparedTextStandApart) {
  for (int i = 0; i < 20; ++i) AddNode({absl::StrCat("a", i), absl::StrCat("b", i)});
  EXPECT_EQ(KindsFor("true"), 1);
  EXPECT_EQ(KindsFor("has(g.id)"), 1);
  EXPECT_EQ(KindsFor("g.id == 'none'"), 1);
  EXPECT_EQ(KindsFor("g.id != 'a3'"), 2);
  EXPECT_EQ(KindsFor("g.id in ['a3', 'b3', 'b4']"), 3);
  EXPECT_EQ(KindsFor("g.id.startsWith('a')"), 20);
}

TEST_F(NodeKindsTest, EachNodeGetsWhatItWouldGetAlone) {
  // Most are texts, so that many nodes have one layout.
  std::vector<AttributeValue> values = {int64_t{1}, int64_t{2}, DeviceVersion{"1.0.0"}};
  for (const char* text : {"", "1", "1.0.0", "a", "A", "ab", "b", "c", "id", "type"})
    values.emplace_back(std::string(text));
  std::mt19937 random(1);
  const auto draw = [&] { return values[random() % values.size()]; };
  for (int i = 0; i < 200; ++i) AddNode({draw(), draw()}, draw());

  const std::vector<std::string> selectors = {"true",
                                              "g.id == 'a'",
                                              "g.id != '1'",
                                              "g.id == '1.0.0'",
                                              "g.id in ['', 'b', 'c']",
                                              "o.id != 'a'",
                                              "g.id == 'a' ? o.id == 'b' : o.id != 'c'",
                                              "g.id != o.id",
                                              "g.id == 1",
                                              "g.id.lowerAscii() == 'a'",
                                              "int(o.id) == 1",
                                              "g.?id.orValue('') != 'ab'",
                                              "g[o.id] == 'gpu'"};
  for (const std::string& of_class : selectors) {
    for (const std::string& of_request : selectors) {
      const Request request = RequestWith(of_class, of_request);
      const Member& member = request.members.front();
      const MemberClaims together(member);
      ASSERT_EQ(request.view->index->order.size(), nodes_);
      for (const NodeId id : request.view->index->order) {
        const NodeState& node = *request.view->nodes[id];
        ASSERT_EQ(Describe(together.On(node)), Describe(MemberClaims(member).On(node)))
            << of_class << ", then " << of_request << ", on " << node.node->name;
      }
    }
  }
}

}  // namespace
}  // namespace cardroom::testing
