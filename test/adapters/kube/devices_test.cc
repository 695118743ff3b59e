// The objects of Dynamic Resource Allocation, and what pods ask of it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/dialects/dialects.h"
#include "adapters/kube/field.h"

namespace cardroom::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kGibInThousandths = int64_t{1000} << 30;

Conversion ConvertDra(const std::string& yaml, bool claims = true) {
  static const Converter with = dialects::MakeConverter().value().WithReplacements();
  static const Converter without = dialects::MakeConverter({.kube = {.claims = false}}).value();
  return (claims ? with : without).ConvertText(yaml).value().at(0);
}

template <typename T>
T ReadDra(const std::string& yaml, bool warns = false) {
  const Conversion conversion = ConvertDra(yaml);
  EXPECT_EQ(!conversion.warnings.empty(), warns) << yaml << testing::PrintToString(conversion.warnings);
  if constexpr (std::is_same_v<T, Pod>) {
    return std::get<Pod>(conversion.value);
  } else {
    return std::get<T>(std::get<DeviceObject>(conversion.value));
  }
}

// The arguments of these are the insides of flow mappings and lists.
std::string DraYaml(const std::string& kind, const std::string& spec, const std::string& status = "",
                    const std::string& metadata = "") {
  return "kind: " + kind + "\nmetadata: {name: x, " + metadata + "}\nspec: {" + spec + "}\nstatus: {" +
         status + "}";
}

std::string SliceYaml(const std::string& devices, const std::string& more = "nodeName: n") {
  return DraYaml("ResourceSlice",
                 "driver: gpu.example.com, pool: {name: p}, devices: [" + devices + "], " + more);
}

std::string RequestsYaml(const std::string& requests, const std::string& constraints = "") {
  return "devices: {requests: [" + requests + "], constraints: [" + constraints + "]}";
}

std::string ResultYaml(const std::string& more = "") {
  return "allocation: {devices: {results: [{request: a, driver: d, pool: p, device: g, " + more + "}]}}";
}

constexpr const char* kOneRequest = "{name: a, exactly: {deviceClassName: c}}";
constexpr const char* kTemplateRef = "resourceClaims: [{name: a, resourceClaimTemplateName: t}], ";
constexpr const char* kWholeGpu = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}], ";

TEST(DeviceSlices, AttributesHaveDomainsAndExactValues) {
  const auto slice = ReadDra<DeviceSlice>(SliceYaml(R"({name: g, attributes: {
      type: {string: bare}, gpu.example.com/type: {string: qualified}, a.io/serial: {int: 9007199254740993},
      ecc: {bool: false}, driver: {version: 1.2.3-rc.1}}})"));
  EXPECT_TRUE(slice.cards && slice.generation == 0 && slice.slice_count == 1 && slice.problem.empty());
  const std::string driver = "gpu.example.com";
  EXPECT_THAT(slice.devices,
              ElementsAre(PublishedDevice{.driver = driver,
                                          .name = "g",
                                          .node = "n",
                                          .attributes = {{"a.io", "serial", int64_t{9007199254740993}},
                                                         {driver, "driver", DeviceVersion{"1.2.3-rc.1"}},
                                                         {driver, "ecc", false},
                                                         {driver, "type", std::string("qualified")}}}));
}

TEST(DeviceSlices, AmountsReachBeyondThoseOfNodes) {
  const auto slice = ReadDra<DeviceSlice>(
      SliceYaml(R"({name: g, allowMultipleAllocations: true, capacity: {
        memory: {value: 4Ti, requestPolicy: {default: 1Gi, validRange: {min: 1Gi, max: 1Ei, step: 1500u}}},
        a.io/lanes: {value: 1Ei, requestPolicy: {default: 2, validValues: [4, 2]}}},
      consumesCounters: [{counterSet: s, counters: {z: {value: 1Ei}, a: {value: 500m}}}]})",
                "nodeName: n, sharedCounters: [{name: s, counters: {z: {value: 1Ei}}}]"));
  const PublishedDevice& device = slice.devices.at(0);
  EXPECT_TRUE(device.shareable);
  EXPECT_THAT(
      device.capacity,
      ElementsAre(DeviceCapacity{"a.io/lanes", "a.io", "lanes", "1Ei", kMaxDeviceAmount, 2000, {2000, 4000}},
                  DeviceCapacity{"memory",
                                 "gpu.example.com",
                                 "memory",
                                 "4Ti",
                                 4096 * kGibInThousandths,
                                 kGibInThousandths,
                                 {},
                                 kGibInThousandths,
                                 kMaxDeviceAmount,
                                 2}));
  EXPECT_THAT(device.consumes,
              ElementsAre(SetCounter{"s", "a", 500}, SetCounter{"s", "z", kMaxDeviceAmount + 1}));
  EXPECT_THAT(slice.counters, ElementsAre(SetCounter{"s", "z", kMaxDeviceAmount}));
}

TEST(DeviceSlices, OnlyPlainLocalDevicesAreServed) {
  const auto slice = ReadDra<DeviceSlice>(SliceYaml(R"({name: a, nodeName: n}, {name: b, allNodes: true},
      {name: c, nodeSelector: {}}, {name: d, nodeName: n, bindingConditions: [Attached]},
      {name: e, nodeName: n, nodeAllocatableResources: {cpu: {}}})",
                                                    "perDeviceNodeSelection: true"));
  std::vector<std::string> found;
  for (const PublishedDevice& device : slice.devices) found.push_back(device.node + ":" + device.unserved);
  EXPECT_THAT(found, ElementsAre("n:", ":is not local to one node", ":is not local to one node",
                                 "n:has binding conditions", "n:takes some of its node's CPU or memory"));
  EXPECT_EQ(ReadDra<DeviceSlice>(SliceYaml("{name: a}", "allNodes: true")).devices.at(0).unserved,
            "is not local to one node");
}

TEST(DeviceSlices, TaintsWithoutEffectAreDropped) {
  const std::string spec =
      "driver: d, pool: {name: p}, nodeName: n, devices: [{name: g, taints: [{key: a, effect: None}, "
      "{key: b, effect: Later}, {key: c, value: v, effect: NoExecute}, {key: d}]}]";
  const auto served = ReadDra<DeviceSlice>(DraYaml("ResourceSlice", spec, "", "resourceVersion: '1'"));
  EXPECT_THAT(served.devices.at(0).taints, ElementsAre(Taint{"c", "v", TaintEffect::kNoExecute},
                                                       Taint{"d", "", TaintEffect::kNoSchedule}));
  EXPECT_THAT(ReadDra<DeviceSlice>(DraYaml("ResourceSlice", spec), /*warns=*/true).problem,
              HasSubstr("taints[1].effect: expected one of NoSchedule"));
}

TEST(DeviceSlices, AFaultNamesItsField) {
  for (const auto& [yaml, problem] : std::vector<std::pair<std::string, std::string>>{
           {SliceYaml("{name: g}", "allNodes: false"), "spec: expected exactly one of nodeName"},
           {SliceYaml("{name: g}", "perDeviceNodeSelection: true"), "spec.devices[0]: expected exactly one"},
           {SliceYaml("{name: g, nodeName: m}"), "spec.devices[0]: it may name its nodes only under"},
           {SliceYaml("{name: g}, {name: g}"), "spec.devices[1].name: an earlier device"},
           {SliceYaml("{}"), "spec.devices[0].name: expected a name"},
           {SliceYaml("{name: g, basic: {}}"), "spec.devices[0].basic: "},
           {SliceYaml("{name: g, attributes: {a: {ints: [1]}}}"),
            "attributes.a.ints: Cardroom does not read"},
           {SliceYaml("{name: g, attributes: {a: {int: 1, bool: true}}}"),
            "attributes.a: expected exactly one"},
           {SliceYaml("{name: g, attributes: {a: {int: 1k}}}"), "attributes.a.int: expected a whole number"},
           {SliceYaml("{name: g, attributes: {a: {version: v8.0}}}"),
            "attributes.a.version: expected a version"},
           {SliceYaml("{name: g, capacity: {m: 1Gi}}"), "capacity.m: expected a mapping"},
           {SliceYaml("{name: g, capacity: {m: {value: -1}}}"), "capacity.m.value: expected a quantity"},
           {SliceYaml("{name: g, consumesCounters: [{counterSet: s, counters: {a: {}}}]}"),
            "counters.a.value: "},
           {SliceYaml("{name: g, consumesCounters: [{counterSet: s, compatibilityGroups: [a]}]}"),
            "consumesCounters[0].compatibilityGroups: "},
           {DraYaml("ResourceSlice", "driver: d, nodeName: n"), "spec.pool.name: expected a name"}})
    EXPECT_THAT(ReadDra<DeviceSlice>(yaml, /*warns=*/true).problem, HasSubstr(problem));
}

TEST(DeviceSlices, CardsAreToldByTheirDriver) {
  for (const char* driver :
       {"gpu.nvidia.com", "hami-core-gpu.project-hami.io", "gpu.amd.com", "gpu.intel.com", "gaudi.intel.com",
        "tpu.google.com", "neuron.aws.com", "npu.huawei.com", "ascend.project-hami.io", "example.gpu"})
    EXPECT_TRUE(IsCardDriver({}, driver)) << driver;
  for (const char* driver :
       {"compute-domain.nvidia.com", "dra.net", "dra.cpu", "qat.intel.com", "gpudirect.io", ""})
    EXPECT_FALSE(IsCardDriver({}, driver)) << driver;
  const Options own{.card_drivers = {"a.io", "b.*"}};
  EXPECT_TRUE(IsCardDriver(own, "a.io") && IsCardDriver(own, "b.io"));
  EXPECT_FALSE(IsCardDriver(own, "x.a.io") || IsCardDriver(own, "gpu.nvidia.com"));
}

TEST(DeviceTaintRules, AreReadInEveryVersion) {
  const std::string taint = "taint: {key: k, effect: NoSchedule}, ";
  for (const std::string version : {"v1", "v1beta2", "v1alpha3"}) {
    EXPECT_EQ(ReadDra<DeviceTaintRule>("apiVersion: resource.k8s.io/" + version + "\n" +
                                       DraYaml("DeviceTaintRule", taint + "deviceSelector: {pool: p}")),
              (DeviceTaintRule{.name = "x", .pool = "p", .taint = {.key = "k"}}));
  }
  const DeviceTaintRule of_nothing{.name = "x", .driver = ""};
  EXPECT_EQ(ReadDra<DeviceTaintRule>(DraYaml("DeviceTaintRule", taint)), of_nothing);
  EXPECT_EQ(ReadDra<DeviceTaintRule>(
                DraYaml("DeviceTaintRule", "taint: {key: k, effect: None}, deviceSelector: {}")),
            of_nothing);
  EXPECT_EQ(ReadDra<DeviceTaintRule>(
                DraYaml("DeviceTaintRule", taint + "deviceSelector: {deviceClassName: c}"), /*warns=*/true),
            (DeviceTaintRule{.name = "x", .taint = {.key = "k"}}));
}

TEST(DeviceClasses, CompileTheirSelectors) {
  const auto read = ReadDra<DeviceClass>(
      DraYaml("DeviceClass",
              "extendedResourceName: a.io/gpu, selectors: [{cel: {expression: \"device.driver == 'd'\"}}]",
              "", "creationTimestamp: 1970-01-01T00:00:07Z"));
  EXPECT_TRUE(read.extended_resource == "a.io/gpu" && read.created == absl::FromUnixSeconds(7));
  EXPECT_TRUE(read.selectors.at(0)->Matches({.driver = "d"}).value());
  EXPECT_THAT(
      ReadDra<DeviceClass>(DraYaml("DeviceClass", "selectors: [{cel: {expression: 'a ('}}]"), /*warns=*/true)
          .problem,
      HasSubstr("spec.selectors[0].cel.expression: "));
}

TEST(DeviceClaims, RequestsGetTheirDefaults) {
  const std::string spec = RequestsYaml(
      R"({name: a, exactly: {deviceClassName: c, adminAccess: true, allocationMode: All}},
         {name: b, firstAvailable: [{name: big, deviceClassName: c, capacity: {requests: {z: 1Ei, m: 2}}},
           {name: two, deviceClassName: d, count: 2, tolerations: [{key: k, operator: Exists}, {key: j, effect: None}]}]})",
      "{matchAttribute: a.io/numa}, {requests: [a, b/two], distinctAttribute: a.io/id}");
  const DeviceClaimSpec expected{
      .requests =
          {{{.name = "a", .device_class = "c", .all = true, .admin = true}},
           {{.name = "b/big", .device_class = "c", .capacity = {{"m", 2000}, {"z", kMaxDeviceAmount + 1}}},
            {.name = "b/two",
             .device_class = "d",
             .count = 2,
             .tolerations = {{.key = "k", .op = Toleration::Op::kExists}}}}},
      .constraints = {{{}, "a.io", "numa"}, {{"a", "b/two"}, "a.io", "id", true}}};
  const auto claim = ReadDra<DeviceClaim>(DraYaml("ResourceClaim", spec));
  EXPECT_EQ(*claim.spec, expected);
  EXPECT_TRUE(claim.uid == "default/x" && claim.finalizer && !claim.allocated);
  const auto from = ReadDra<DeviceClaimTemplate>(DraYaml("ResourceClaimTemplate", "spec: {" + spec + "}"));
  EXPECT_EQ(&*from.spec, &*claim.spec);
}

TEST(DeviceClaims, AFaultOfTheSpecNamesItsFieldAndHidesNoAllocation) {
  const auto exactly = [](const std::string& more) {
    return RequestsYaml("{name: a, exactly: {deviceClassName: c, " + more + "}}");
  };
  std::string huge;
  for (size_t i = 0; i < kMaxEntries; ++i) huge += "0,";
  for (const auto& [spec, problem] : std::vector<std::pair<std::string, std::string>>{
           {exactly("allocationMode: Some"), "requests[0].exactly.allocationMode: expected one of"},
           {exactly("allocationMode: All, count: 2"), "exactly.count: cannot be set"},
           {exactly("count: -1"), "exactly.count: expected a whole number"},
           {exactly("selectors: [{}]"), "selectors[0].cel.expression: expected a CEL expression"},
           {exactly("selectors: [{cel: {expression: 'x.y('}}]"), "selectors[0].cel.expression: "},
           {exactly("capacity: {requests: {m: lots}}"), "capacity.requests.m: expected a quantity"},
           {exactly("derivedAttributes: [{}]"), "exactly.derivedAttributes: "},
           {exactly("tolerations: [" + huge + "]"), "limit of 50000 entries"},
           {RequestsYaml("{name: a, deviceClassName: c}"), "requests[0]: expected exactly one of exactly"},
           {RequestsYaml("{name: a, exactly: {}}"), "exactly.deviceClassName: expected a name"},
           {RequestsYaml(std::string(kOneRequest) + ", " + kOneRequest),
            "requests[1].name: an earlier request"},
           {RequestsYaml(kOneRequest, "{nearAttribute: a.io/x}"), "constraints[0]: expected exactly one of"},
           {RequestsYaml(kOneRequest, "{matchAttribute: numa}"),
            "matchAttribute: expected a name with a domain"},
           {RequestsYaml(kOneRequest, "{requests: [b], matchAttribute: a.io/x}"),
            "constraints[0].requests[0]: "},
           {"devices: []", "spec.devices: expected a mapping"}}) {
    const auto claim = ReadDra<DeviceClaim>(
        DraYaml("ResourceClaim", spec, ResultYaml() + ", reservedFor: [{uid: u}]"), /*warns=*/true);
    EXPECT_THAT(claim.spec->problem, HasSubstr(problem));
    EXPECT_THAT(claim.devices, ElementsAre(AllocatedDevice{"a", "d", "p", "g"}));
    EXPECT_THAT(claim.pods, ElementsAre("u"));
  }
}

TEST(DeviceClaims, AResultIsAShareOnlyIfAllOfItIsReadable) {
  const auto result = [](const std::string& more, bool warns) {
    return ReadDra<DeviceClaim>(DraYaml("ResourceClaim", "", ResultYaml(more)), warns).devices.at(0);
  };
  const AllocatedDevice whole{"a", "d", "p", "g"};
  EXPECT_EQ(
      result("shareID: s, consumedCapacity: {z: 2Ti, c: 20}", false),
      (AllocatedDevice{"a", "d", "p", "g", false, true, {{"c", 20'000}, {"z", 2048 * kGibInThousandths}}}));
  EXPECT_TRUE(result("consumedCapacity: {c: 20}", false).shared);
  const std::string served =
      DraYaml("ResourceClaim", "", ResultYaml("consumedCapacity: {c: 20}"), "resourceVersion: '1'");
  EXPECT_EQ(ReadDra<DeviceClaim>(served, false).devices.at(0), whole);
  EXPECT_EQ(result("shareID: s, consumedCapacity: {c: 20, m: some}", true), whole);
  EXPECT_EQ(result("adminAccess: perhaps", true), whole);
  EXPECT_TRUE(result("adminAccess: true", false).admin);
}

TEST(DeviceClaims, SayWhoKeepsThem) {
  const auto read = [](const std::string& status, const std::string& metadata = "", bool warns = false) {
    return ReadDra<DeviceClaim>(DraYaml("ResourceClaim", RequestsYaml(kOneRequest), status, metadata), warns);
  };
  const DeviceClaim claim = read(ResultYaml() + ", reservedFor: [{resource: pods, uid: u}, {name: by-hand}]",
                                 "resourceVersion: 1, deletionTimestamp: 2026-01-01, ownerReferences: "
                                 "[{kind: Pod, uid: u, controller: true}], "
                                 "annotations: {resource.kubernetes.io/extended-resource-claim: 'true'}");
  EXPECT_THAT(claim.pods, ElementsAre("u", "default/by-hand"));
  EXPECT_TRUE(claim.allocated && claim.extended && claim.deleting && claim.owner == "u");
  EXPECT_FALSE(claim.finalizer || claim.other_consumers || !claim.unserved.empty());
  EXPECT_TRUE(
      read("", "resourceVersion: 1, finalizers: [resource.kubernetes.io/delete-protection]").finalizer);
  EXPECT_FALSE(read("", "finalizers: [a.io/other]").finalizer);
  EXPECT_TRUE(read("reservedFor: [{apiGroup: a.io, resource: pods, uid: u}]").other_consumers);
  EXPECT_TRUE(read("reservedFor: [{resource: podgroups, uid: u}]").other_consumers);
  EXPECT_TRUE(read("reservedFor: {uid: u}", "", true).other_consumers);
  EXPECT_EQ(read("allocation: {}").unserved, "its allocation has no devices");
  EXPECT_EQ(read(ResultYaml("bindingConditions: [a]")).unserved, "its allocation has binding conditions");
}

TEST(DeviceObjects, OfOlderVersionsGiveNothingOutAndKeepWhatTheyHave) {
  const std::string old = "apiVersion: resource.k8s.io/v1beta1\n";
  const auto refused = HasSubstr("apiVersion: only resource.k8s.io/v1 is read");
  const auto slice = ReadDra<DeviceSlice>(old + SliceYaml("{name: g, basic: {}}"), /*warns=*/true);
  EXPECT_THAT(slice.problem, refused);
  EXPECT_TRUE(slice.pool == "p" && slice.node == "n" && slice.devices.empty());
  EXPECT_THAT(ReadDra<DeviceClass>(old + DraYaml("DeviceClass", ""), /*warns=*/true).problem, refused);
  const auto claim = ReadDra<DeviceClaim>(old + DraYaml("ResourceClaim", "", ResultYaml()), /*warns=*/true);
  EXPECT_THAT(claim.spec->problem, refused);
  EXPECT_EQ(claim.devices.size(), 1);
}

TEST(PodClaims, FollowThePodsStatus) {
  const std::string spec =
      R"(resourceClaims: [{name: own, resourceClaimName: c}, {name: made, resourceClaimTemplateName: t},
      {name: later, resourceClaimTemplateName: t}, {name: needless, resourceClaimTemplateName: t}])";
  const std::string status =
      "resourceClaimStatuses: [{name: needless}, {name: made, resourceClaimName: x-made}]";
  const auto pod = ReadDra<Pod>(DraYaml("Pod", spec, status, "resourceVersion: 1"));
  EXPECT_THAT(pod.device_claims,
              ElementsAre(DeviceClaimRef{"own", "c"}, DeviceClaimRef{"made", "x-made", "t"},
                          DeviceClaimRef{"later", "", "t"}));
  EXPECT_TRUE(pod.pending->claims_devices && pod.pending->unmodelled.empty());
  EXPECT_THAT(ReadDra<Pod>(DraYaml("Pod", kTemplateRef)).device_claims,
              ElementsAre(DeviceClaimRef{"a", "", "t", true}));
}

TEST(PodClaims, AFaultMakesThePodInvalid) {
  for (const auto& [spec, problem] : std::vector<std::pair<std::string, std::string>>{
           {"resourceClaims: [{name: a, resourceClaimName: c, resourceClaimTemplateName: t}]",
            "spec.resourceClaims[0]: expected exactly one of"},
           {"resourceClaims: [{resourceClaimTemplateName: t}]",
            "spec.resourceClaims[0].name: expected a name"},
           {"resourceClaims: {name: a}", "spec.resourceClaims: expected a list"},
           {std::string(kTemplateRef) + "priority: high", "spec.priority: "}})
    EXPECT_THAT(ReadDra<Pod>(DraYaml("Pod", spec), /*warns=*/true).pending->invalid, HasSubstr(problem));
}

TEST(PodClaims, ExtendedResourcesComeByContainer) {
  const std::string spec = R"(
      initContainers: [{name: i, resources: {limits: {z.io/nic: 1, cpu: 1, a.kubernetes.io/own: 1}}}],
      containers: [{name: c, resources: {limits: {nvidia.com/gpu: 2, deviceclass.resource.kubernetes.io/k: 3, z.io/nic: 0}}}])";
  const auto expected =
      ElementsAre(ExtendedUse{"i", 0, ContainerKind::kInit, "z.io/nic", 1},
                  ExtendedUse{"c", 1, ContainerKind::kApp, "deviceclass.resource.kubernetes.io/k", 3},
                  ExtendedUse{"c", 1, ContainerKind::kApp, "nvidia.com/gpu", 2});
  EXPECT_THAT(ReadDra<Pod>(DraYaml("Pod", spec)).pending->extended_uses, expected);
  EXPECT_THAT(
      ReadDra<Pod>(DraYaml("Pod", spec + ", nodeName: n", "", "ownerReferences: [{kind: Job, name: j}]"))
          .replacement->extended_uses,
      expected);
}

TEST(PodClaims, WhatAClaimGivesIsNoUnknownCard) {
  const std::string status =
      "extendedResourceClaimStatus: {resourceClaimName: c, requestMappings: [{resourceName: "
      "nvidia.com/gpu}]}";
  const std::string spec = std::string(kWholeGpu) + "nodeName: n";
  const auto pod = ReadDra<Pod>(DraYaml("Pod", spec, status, "deletionGracePeriodSeconds: 30"));
  EXPECT_THAT(pod.device_claims, ElementsAre(DeviceClaimRef{.claim = "c"}));
  EXPECT_TRUE(!pod.gpu.any() && pod.hand_off.stopping);
  EXPECT_THAT(pod.requests.devices, ElementsAre(NamedAmount{"nvidia.com/gpu", 1}));
  const auto recorded = ReadDra<Pod>(
      DraYaml("Pod", spec, status, "annotations: {hami.io/vgpu-devices-allocated: 'GPU-a,NVIDIA,1000,0:;'}"));
  EXPECT_EQ(recorded.gpu.cards.at(0).card_id, "GPU-a");
  EXPECT_TRUE(std::get<Pod>(ConvertDra(DraYaml("Pod", spec, status), /*claims=*/false).value).gpu.any());
}

TEST(PodClaims, AreLeftToTheSchedulerWhereTheyAreNotServed) {
  const Pod pod = std::get<Pod>(
      ConvertDra(DraYaml("Pod", std::string(kWholeGpu) + kTemplateRef), /*claims=*/false).value);
  EXPECT_THAT(pod.pending->unmodelled, ElementsAre("resource claim a"));
  EXPECT_TRUE(pod.device_claims.empty() && pod.pending->extended_uses.empty() &&
              !pod.pending->claims_devices);
  EXPECT_TRUE(ConvertDra(SliceYaml(""), /*claims=*/false).ignored());
  EXPECT_EQ(
      std::ranges::count_if(dialects::MakeConverter({.kube = {.claims = false}})->kinds(), &Kind::of_dra), 0);
}

TEST(PodClaims, UnderVolcanoCountOnlyBesideCards) {
  const std::string spec = std::string(kTemplateRef) + "schedulerName: volcano, ";
  const auto alone = ReadDra<Pod>(DraYaml("Pod", spec));
  EXPECT_THAT(alone.pending->unsupported, HasSubstr("does not serve under Volcano; set its schedulerName"));
  const auto beside = ReadDra<Pod>(DraYaml("Pod", spec + kWholeGpu));
  EXPECT_THAT(beside.pending->unmodelled, ElementsAre("resource claim a"));
  EXPECT_THAT(beside.pending->unsupported, IsEmpty());
  for (const Pod& pod : {alone, beside})
    EXPECT_TRUE(pod.device_claims.empty() && pod.pending->extended_uses.empty() &&
                !pod.pending->claims_devices);
  EXPECT_EQ(ReadDra<Pod>(DraYaml("Pod", spec + "nodeName: n")).device_claims.size(), 1);
  EXPECT_FALSE(ReadDra<Pod>(DraYaml("Pod", "schedulerName: volcano")).pending->WantsGpu());
}

}  // namespace
}  // namespace cardroom::kube
