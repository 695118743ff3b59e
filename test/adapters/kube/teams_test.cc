#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/dialects/dialects.h"

namespace cardroom::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Value ReadQuota(const std::string& group, const std::string& metadata, const std::string& spec) {
  const std::string yaml = "{apiVersion: " + group + "/v1alpha1, kind: ElasticQuota, metadata: {" + metadata +
                           "}, spec: {" + spec + "}}";
  return dialects::MakeConverter().value().ConvertText(yaml).value().at(0).value;
}

TeamQuota OfPlugins(const std::string& spec) {
  return std::get<TeamQuota>(ReadQuota("scheduling.x-k8s.io", "name: quota, namespace: ml", spec));
}

TeamQuota OfKoordinator(const std::string& metadata, const std::string& spec = "min: {}") {
  return std::get<ElasticQuota>(ReadQuota("scheduling.sigs.k8s.io", metadata, spec)).team.value();
}

std::vector<NamedAmount> CardsIn(const std::string& list) {
  const TeamQuota quota = OfPlugins("min: {" + list + "}");
  EXPECT_EQ(quota.problem, "") << list;
  return quota.min;
}

TEST(TeamQuotaTest, SchedulerPluginsQuotaIsItsNamespacesTeam) {
  const TeamQuota quota = OfPlugins("min: {nvidia.com/gpu: 1500m, cpu: 8}, max: {nvidia.com/gpu: '4'}");
  EXPECT_EQ(quota.team, "ml");
  EXPECT_EQ(quota.object, "ml/quota");
  EXPECT_THAT(quota.namespaces, ElementsAre("ml"));
  EXPECT_THAT(quota.min, ElementsAre(NamedAmount{"nvidia.com", 1500}));
  EXPECT_THAT(quota.max, ElementsAre(NamedAmount{"nvidia.com", 4000}));
}

TEST(TeamQuotaTest, KoordinatorsQuotaHasAParentAndNamespaces) {
  const TeamQuota quota = OfKoordinator(
      "name: ml, namespace: ml, labels: {quota.scheduling.koordinator.sh/parent: research}, "
      "annotations: {quota.scheduling.koordinator.sh/namespaces: '[\"lab\"]'}");
  EXPECT_EQ(quota.parent, "research");
  EXPECT_THAT(quota.namespaces, ElementsAre("lab", "ml"));
  EXPECT_EQ(OfKoordinator("name: a, labels: {quota.scheduling.koordinator.sh/parent: koordinator-root-quota}")
                .parent,
            "");
  EXPECT_EQ(OfKoordinator("name: koordinator-default-quota").team, "");
}

TEST(TeamQuotaTest, EverySpellingOfCardsCountsForItsVendor) {
  for (const char* two :
       {"nvidia.com/gpu: 2, nvidia.com/gpumem: 9", "volcano.sh/vgpu-number: 2",
        "nvidia.com/gpu: 1, nvidia.com/mig-1g.10gb: 7",
        "koordinator.sh/gpu-memory-ratio: 200, koordinator.sh/gpu-core: 300, nvidia.com/gpu: 4",
        "deviceclass.resource.kubernetes.io/gpu.nvidia.com: 2, rdma/hca: 5"})
    EXPECT_THAT(CardsIn(two), ElementsAre(NamedAmount{"nvidia.com", 2000})) << two;
  EXPECT_THAT(CardsIn("huawei.com/Ascend910B: 1, huawei.com/Ascend310P: 2, amd.com/gpu: 4"),
              ElementsAre(NamedAmount{"amd.com", 4000}, NamedAmount{"huawei.com", 3000}));
  EXPECT_THAT(CardsIn("cpu: 4"), ::testing::IsEmpty());
}

TEST(TeamQuotaTest, ASlipIsAProblemAndNoMissingGuarantee) {
  for (const auto& [spec, problem] : std::initializer_list<std::pair<const char*, const char*>>{
           {"min: {nvidia.com/gpu: two}", "spec.min[nvidia.com/gpu]: expected"},
           {"min: {nvidia.com/gpu: -1}", "spec.min[nvidia.com/gpu]: expected"},
           {"min: {nvidia.com/gpu: null}", "spec.min[nvidia.com/gpu]: expected"},
           {"min: 2", "spec.min: expected"},
           {"minimum: {nvidia.com/gpu: 2}", "spec.minimum: unknown field"},
           {"min: {requests.nvidia.com/gpu: 2}",
            "spec.min[requests.nvidia.com/gpu]: this is no number of cards"},
           {"max: {nvidia.com/gpumem: 16000}", "spec.max[nvidia.com/gpumem]: this is no number of cards"},
           {"min: {amd.com/gpu: 1, requests.nvidia.com/gpu: 2}", "this is no number of cards"},
           {"min: {nvidia.com/gpu: 1, nvidia.com/gpu.shared: 8}", "gpu.shared]: this is no number of cards"},
           {"", "spec: it has neither min nor max"},
           {"min: {gpus: 2}", "this is no number of cards"}})
    EXPECT_THAT(OfPlugins(spec).problem, HasSubstr(problem));
  const TeamQuota listed =
      OfKoordinator("name: a, annotations: {quota.scheduling.koordinator.sh/namespaces: 'lab, ml'}");
  EXPECT_THAT(listed.problem, HasSubstr("quota.scheduling.koordinator.sh/namespaces"));
  EXPECT_THAT(listed.namespaces, ElementsAre("lab", "ml"));
}

}  // namespace
}  // namespace cardroom::kube
