"""Resource claims in snapshots, in anonymized snapshots and in manifests."""

import contextlib
import copy
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from harness import dra, manifests, objects
from harness.api import Json
from harness.api_tap import ApiTap
from harness.control_plane import ControlPlane
from harness.manifests import Planner
from harness.processes import ROOT
from harness.programs import Ran, as_list, by_pod, ctl, ctl_on, plan, victims_of
from harness.replay import check_replay

CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
DRIVER = "gpu.acme.test"
OF_DRIVER = f"device.attributes['{DRIVER}']"
CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"password": "hunter2"}}}]


def private_device(node: str, index: int) -> Json:
    attributes: Json = {
        "acmeSerial": f"acme-{node}-{index}",
        "acme.test/acmeSwitch": f"acme-switch-{index // 2}",
        "acmeFirmware": {"version": f"1.{index}.0-acme"},
        "productName": "Rocket 9",
        **({"acmeCooled": True} if index < 3 else {}),
    }
    return dra.device(f"acme-{index}", attributes, {"acmeLanes": "8"})


def private_cluster() -> list[Json]:
    """Every name has "acme". Each pending pod turns on another kind of name, and has a node to itself."""
    of_class = dra.device_class("acme-class", f"device.driver == '{DRIVER}'", extended="acme.test/acme-card")
    of_class["spec"]["config"] = CONFIG
    bodies = [of_class]

    def ask(count: int = 1, *where: str, **fields: object) -> Json:
        return dra.request("acme-class", count, name="acme-req", where=where, capacity={}, **fields)

    def scene(name: str, *pending: Json) -> None:
        node = f"acme-node-{name}"
        devices = [private_device(node, index) for index in range(4)]
        bodies.extend([objects.plain_node(node), dra.resource_slice(node, DRIVER, devices), *pending])
        pending[-1]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
        for index, priority in enumerate((10, 40, 20, 30)):
            results = [dra.result(node, f"acme-{index}", DRIVER, "acme-req")]
            pod, claim = dra.resident(f"acme-{name}-{index}", priority, node, ask(), results)
            claim["spec"]["devices"]["config"] = claim["status"]["allocation"]["devices"]["config"] = CONFIG
            bodies.extend([objects.owned_by(pod, "StatefulSet"), claim])

    def claiming(name: str, request: Json, *constraints: Json) -> None:
        scene(name, *dra.claiming(f"acme-{name}", request, priority=100, constraints=constraints))

    claiming("serial", ask(1, f"{OF_DRIVER}.acmeSerial.endsWith('acme-node-serial-3')"))
    claiming("version", ask(1, f"{OF_DRIVER}.acmeFirmware.isGreaterThan(semver('1.0.5'))"))
    claiming("switch", ask(2), {"requests": ["acme-req"], "matchAttribute": "acme.test/acmeSwitch"})
    claiming("lanes", dra.request("acme-class", name="acme-req", capacity={"acmeLanes": "8"}))
    claiming("taint", ask(1, tolerations=[{"key": "acme.test/hot", "value": "acme-yes"}]))
    for device, value in (("acme-0", "acme-no"), ("acme-2", "acme-yes")):
        spec = {
            "deviceSelector": {"driver": DRIVER, "pool": "acme-node-taint", "device": device},
            "taint": {"key": "acme.test/hot", "value": value, "effect": "NoSchedule"},
        }
        bodies.append(manifests.body("resource.k8s.io/v1alpha3", "DeviceTaintRule", device, **spec))
    for name, resource in (("named", "acme.test/acme-card"), ("implied", CLASS_RESOURCE + "acme-class")):
        pod = dra.pod(f"acme-{name}", priority=100)
        pod["spec"]["containers"][0]["resources"]["limits"] = {resource: "1"}
        scene(name, pod)
    scene(
        "template",
        dra.template("acme-template", dra.first_available(ask(5), ask(2) | {"name": "acme-two"})),
        dra.pod("acme-template", templates=["acme-template"], priority=100),
    )
    return bodies


PRIVATE_VICTIMS = {
    "serial": [3],
    "version": [2],
    "switch": [2, 3],
    "lanes": [0],
    "taint": [2],
    "named": [0],
    "implied": [0],
    "template": [0, 2],
}


def test_every_kind_of_name_replays_anonymized() -> None:
    answers = check_replay(["--snapshot=-"], stdin=as_list(private_cluster()))
    found = {decision["pod"]: sorted(victims_of(decision)) for decision in answers["plan"]["decisions"]}
    assert found == {
        f"default/acme-{name}": [f"acme-{name}-{index}" for index in victims]
        for name, victims in PRIVATE_VICTIMS.items()
    }


def test_a_dump_with_shares_and_partitions_replays_anonymized() -> None:
    dump = ROOT / "test" / "data" / "known-answers" / "dra-three-urgent-pods.yaml"
    answers = check_replay(["--snapshot", dump], now="2026-12-29T11:00:00Z")
    assert {decision["pod"]: decision["cards"] for decision in answers["plan"]["decisions"]} == {
        "default/urgent-whole": [f"{dra.NVIDIA}/whole-1/gpu-1"],
        "default/urgent-share": [f"{dra.HAMI}/share-2/hami-gpu-0"],
        "default/urgent-mig": [f"{dra.NVIDIA}/mig-1/gpu-0-mig-3g20gb-9-4"],
    }
    assert answers["cards"]["nodes"][0]["cards"][0]["sliceCount"] == 8


def test_no_name_and_no_config_is_left() -> None:
    quota = manifests.body("v1", "ResourceQuota", "q", hard={"acme.deviceclass.resource.k8s.io/devices": "9"})
    quota["spec"]["hard"][f"requests.{CLASS_RESOURCE}acme-class"] = "9"
    claim = dra.claim("acme-broken", dra.request(where=["acme("], capacity={"acme": "acme"}))
    claim["metadata"]["finalizers"] = ["acme.test/keep"]
    claim["status"] = {"reservedFor": [{"apiGroup": "acme.test", "resource": "acmes", "uid": "acme"}]}
    bodies = [*private_cluster(), quota, claim]
    plain, anonymized = ctl_on(bodies, "snapshot").out, ctl_on(bodies, "snapshot", "--anonymize").out
    assert "acmeSerial.endsWith" in plain and "hunter2" not in plain
    assert "Rocket 9" in anonymized and not re.findall(r"(?i).{0,40}(?:acme|hunter2|\btest\b)", anonymized)


@pytest.mark.parametrize("selector", ["acmeCooled", "acmeNowhere", "acmeCooled.split('')"])
def test_a_selector_that_fails_does_so_anonymized(selector: str) -> None:
    """On one device, on all of them, and when it is compiled. Without it the pod would be placed."""
    devices = [private_device("n1", index) for index in range(4)]
    bodies = [objects.plain_node("n1"), dra.resource_slice("n1", DRIVER, devices), dra.device_class("all")]
    bodies += dra.claiming("p", dra.request("all", where=[f"{OF_DRIVER}.{selector}"]))
    texts = as_list(bodies), ctl_on(bodies, "snapshot", "--anonymize").out
    plans = [by_pod(ctl("plan", "--snapshot=-", "-o", "json", stdin=text)) for text in texts]
    before, after = (decision["outcome"] for found in plans for decision in found.values())
    assert before == after != "PLACE"


@pytest.mark.parametrize("drivers, cards", [(["gpu"], 1), ([DRIVER], 1), (["gpu.ac*"], 1), (["tpu"], 0)])
def test_cards_stay_cards_anonymized(tmp_path: Path, drivers: list[str], cards: int) -> None:
    (tmp_path / "config.yaml").write_text(json.dumps({"kubernetes": {"cardDrivers": drivers}}))
    flags = ["--config", str(tmp_path / "config.yaml")]
    bodies = [objects.plain_node("n1"), dra.resource_slice("n1", DRIVER, [dra.device("a")])]
    saved = ctl_on(bodies, "snapshot", "--anonymize", *flags).out
    nodes = ctl("cards", "--snapshot=-", "-o", "json", *flags, stdin=saved).json()["nodes"]
    assert sum(len(node["cards"]) for node in nodes) == cards


def full_node() -> list[Json]:
    """Its two cards are taken by `low` and `high`."""
    return [
        *dra.classes(objects.GPU),
        objects.plain_node("n1"),
        dra.gpu_slice("n1"),
        *dra.resident("low", 10, "n1", dra.request(), [dra.result("n1", "gpu-0")]),
        *dra.resident("high", 500, "n1", dra.request(), [dra.result("n1", "gpu-1")]),
    ]


def test_a_pod_with_a_claim_for_its_extended_resource_replays() -> None:
    bodies = full_node()
    low = next(body for body in bodies if body["kind"] == "Pod")
    del low["spec"]["resourceClaims"]
    low["spec"]["containers"][0]["resources"] = {"limits": {objects.GPU: "1"}}
    mapping = {"containerName": "main", "resourceName": objects.GPU, "requestName": "gpu"}
    low["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": "low", "requestMappings": [mapping]}
    bodies += dra.claiming("p", dra.request(), priority=100)
    (decision,) = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan"]["decisions"]
    assert victims_of(decision) == ["low"]


@pytest.mark.parametrize("kind", ["ResourceSlice", "ResourceClaim"])
def test_an_older_version_frees_no_device(kind: str) -> None:
    older = [b | {"apiVersion": "resource.k8s.io/v1beta1"} if b["kind"] == kind else b for b in full_node()]
    ran = ctl_on([*older, *dra.claiming("p", dra.request())], "plan", "-o", "json")
    assert by_pod(ran)["default/p"]["outcome"] == "UNSCHEDULABLE"
    assert f"{kind} " in ran.err and "apiVersion: only resource.k8s.io/v1 is read" in ran.err


def test_under_volcano_a_pod_is_told_the_way_out() -> None:
    claim, pod = dra.claiming("p", dra.request(), priority=100)
    pod["spec"]["schedulerName"] = "volcano"
    decision = plan(*full_node(), claim, pod)["default/p"]
    assert (decision["outcome"], decision["victims"]) == ("UNSCHEDULABLE", [])
    assert "under Volcano; set its schedulerName" in decision["reason"]


def using(*claims: str, templates: tuple[str, ...] = (), **spec: Any) -> Json:
    return dra.with_claims(manifests.template(0, **spec), claims, templates)


def with_counted_gpu(name: str, claims: Sequence[str] = (), templates: Sequence[str] = ()) -> Json:
    return dra.with_claims(objects.pod(name, gpus=1), claims, templates)


def assert_unchecked(decision: Json, claim: str) -> None:
    assert (decision["outcome"], decision["node"], decision["claims"]) == ("PLACE", "counted", [])
    assert f"resource claim {claim}" in decision["reason"]


def test_a_user_who_cannot_list_claims_plans_without_them(cluster: ControlPlane, tmp_path: Path) -> None:
    def served(pod: Json) -> Json:
        pod["spec"].pop("priority", None)
        pod["metadata"].pop("uid", None)
        return pod

    taken = dra.allocated(dra.claim("taken", dra.request()), "n1", [dra.result("n1", "gpu-0")])
    cluster.add(*dra.classes(), objects.plain_node("n1"), dra.gpu_slice("n1"), taken)
    cluster.add(objects.plain_node("counted", 4), dra.claim("c", dra.request()))
    manifest = tmp_path / "pod.json"
    manifest.write_text(json.dumps(manifests.bare_pod(dra.with_claims(manifests.template(1), ["c"]))))
    tap = ApiTap(cluster, cluster.token)
    source = ["--kubeconfig", str(cluster.write_kubeconfig(cluster={"server": tap.url}))]

    def plans(*flags: str | Path) -> list[Ran]:
        """Of the cluster, and of its snapshot."""
        saved = ctl("snapshot", *source)
        direct = ctl("plan", *flags, *source, "-o", "json")
        assert saved.err == direct.err or flags
        return [direct, ctl("plan", *flags, "--snapshot=-", "-o", "json", stdin=saved.out)]

    with contextlib.closing(tap):
        rule = tap.fail(r"^GET /apis/resource.k8s.io/v1/resourceslices\b", 403)
        assert [(ran.code, ran.err) for ran in plans()] == [(0, "")] * 2
        for ran in plans("-f", manifest):
            assert_unchecked(by_pod(ran)["default/w"], "c")
        cluster.add(served(dra.pod("only", ["c"])), served(with_counted_gpu("both", ["c"])))
        forbidden = plans()
        rule.lift()
        for ran in plans():
            assert by_pod(ran)["default/only"]["cards"] == [f"{dra.NVIDIA}/n1/gpu-1"]
        tap.fail("^GET /apis/resource.k8s.io/", 404)
        absent = plans()
    assert "no right to list all of resourceclaims, resourceslices and" in forbidden[0].err
    assert "the cluster does not serve resource.k8s.io/v1" in absent[0].err
    for ran in (*forbidden, *absent):
        assert ran.err.count("planning without claims") == 1 and list(by_pod(ran)) == ["default/both"]
        assert_unchecked(by_pod(ran)["default/both"], "c")


def test_a_snapshot_without_claims_leaves_them_unchecked() -> None:
    """An entry may have only one of its names there."""
    short = objects.pod("short", gpus=1)
    short["spec"]["resourceClaims"] = [{"name": "a"}, {"resourceClaimName": "b"}]
    running = objects.owned_by(objects.running(with_counted_gpu("runs", ["c"]), "old"), "ReplicaSet")
    nodes = objects.plain_node("counted", 4), objects.plain_node("old", 1)
    bodies = [*nodes, running, short, with_counted_gpu("whole", templates=["t"]), dra.pod("only", ["c"])]
    ran = ctl_on(bodies, "plan", "-o", "json")
    assert ran.err.count("warning") == 1 and "the snapshot has no resourceclaims" in ran.err
    assert sorted(by_pod(ran)) == ["default/short", "default/whole"]
    assert_unchecked(by_pod(ran)["default/short"], "a")
    assert_unchecked(by_pod(ran)["default/whole"], "t")
    drain = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan --drain"]
    assert_unchecked(drain["decisions"][0], "c")


def test_without_classes_a_claim_gets_what_others_got_from_its_class() -> None:
    """The device of n2 has the same driver, but other attributes. Nothing tells of the class of `nic`."""
    bodies = [body for body in full_node() if body["kind"] != "DeviceClass"]
    instance = dra.device("mig-0", {"type": "mig", "profile": "1g.5gb"})
    bodies += [objects.plain_node("n2"), dra.resource_slice("n2", dra.NVIDIA, [instance])]
    bodies += [*dra.claiming("p", dra.request(), priority=100), *dra.claiming("nic", dra.request(dra.NIC))]
    gpu, nic = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan"]["decisions"]
    assert victims_of(gpu) == ["low"] and f"the DeviceClass {dra.NIC} of " in nic["reason"]
    assert f"no deviceclasses, so the DeviceClass {dra.NVIDIA} is taken to" in ctl_on(bodies, "plan").err
    assert "does not exist" in plan(*bodies, dra.device_class("other"))["default/p"]["reason"]


@pytest.mark.parametrize("results", [None, [], [{"driver": dra.NVIDIA, "device": "gpu-1"}]])
def test_a_node_gives_out_nothing_while_a_claims_devices_are_unknown(
    results: list[Json] | None,
) -> None:
    """Without results the claim is missing, as after `kubectl get resourceclaims` without `-A`."""
    *bodies, of_high = full_node()
    of_high["status"]["allocation"]["devices"]["results"] = results
    bodies += [] if results is None else [of_high]
    bodies += [objects.plain_node("n2"), dra.gpu_slice("n2", 1)]
    bodies += [*dra.claiming("p", dra.request(), priority=1), *dra.claiming("q", dra.request())]
    ran = ctl_on(bodies, "plan", "-o", "json")
    assert [decision["cards"] for decision in by_pod(ran).values()] == [[f"{dra.NVIDIA}/n2/gpu-0"], []]
    assert "such as default/high, so no DRA device is given out on 1 node" in ran.err
    total = check_replay(["--snapshot=-"], stdin=as_list(bodies))["cards"]["summary"]["total"]
    assert (total["idleCount"], total["unusableCount"]) == (1, 2)


def lose_allocation(pod: Json, claim: Json) -> None:
    del claim["status"]


def mistype_pool(pod: Json, claim: Json) -> None:
    dra.results_of(claim)[0]["pool"] = "n-1"


def mistype_device(pod: Json, claim: Json) -> None:
    dra.results_of(claim)[0]["device"] = "gpu1"


def name_only_a_template(pod: Json, claim: Json) -> None:
    pod["spec"]["resourceClaims"] = [{"name": "high", "resourceClaimTemplateName": "t"}]
    del claim["status"]


@pytest.mark.parametrize(
    "slip, warning",
    [
        (lose_allocation, "ResourceClaim default/high: status.allocation: is missing, although default/high"),
        (mistype_pool, f"status.allocation: no ResourceSlice has {dra.NVIDIA}/n-1/gpu-1"),
        (mistype_device, f"status.allocation: no ResourceSlice has {dra.NVIDIA}/n1/gpu1"),
        (name_only_a_template, "Pod default/high: status.resourceClaimStatuses: names no claim for high"),
    ],
)
def test_a_slip_in_a_running_pods_claim_gives_its_device_to_nobody(
    slip: Callable[[Json, Json], None], warning: str
) -> None:
    bodies = full_node()
    slip(*bodies[-2:])
    bodies += dra.claiming("p", dra.request())
    assert warning in ctl_on(bodies, "plan").err
    (decision,) = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan"]["decisions"]
    assert decision["outcome"] == "UNSCHEDULABLE"


@pytest.mark.parametrize(
    "share, outcome, warning",
    [
        ({"consumedCapacity": {"memory": "4Gi"}}, "PLACE", ""),
        ({"consumedCapacity": {"memory": "5Gi"}}, "UNSCHEDULABLE", ""),
        ({"shareID": "a"}, "UNSCHEDULABLE", "/n1/hami-gpu-0 has no consumedCapacity"),
        ({"shareID": "a", "consumedCapacity": {"mem": "24Gi"}}, "UNSCHEDULABLE", "has no capacity mem"),
    ],
)
def test_a_hand_written_share(share: Json, outcome: str, warning: str) -> None:
    given = dra.result("n1", "hami-gpu-0", dra.HAMI) | share
    bodies = [*dra.classes(), objects.plain_node("n1"), dra.shared_slice("n1")]
    bodies += dra.resident("a", 10, "n1", dra.share_request("4Gi"), [given])
    bodies += dra.claiming("p", dra.share_request("20Gi"))
    said = ctl_on(bodies, "plan").err
    assert warning in said and bool(said) == bool(warning)
    (decision,) = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan"]["decisions"]
    assert decision["outcome"] == outcome


def test_what_a_cluster_really_has_closes_no_node() -> None:
    """The driver has withdrawn the card of `high`, and `stuck` skipped the scheduler."""
    bodies = [*full_node(), *dra.claiming("stuck", dra.request())]
    bodies[-1]["spec"]["nodeName"] = "n1"
    bodies[-1]["status"] = {"phase": "Pending"}
    bodies[-3]["metadata"]["uid"] = "of-high"
    dra.results_of(bodies[-3])[0]["device"] = "gpu-7"
    ran = ctl_on([*bodies, *dra.claiming("p", dra.request())], "plan", "-o", "json")
    assert by_pod(ran)["default/p"]["cards"] == [f"{dra.NVIDIA}/n1/gpu-1"]
    assert ran.err.count("warning") == 1 and "/n1/gpu-7 of ResourceClaim default/high" in ran.err


def test_a_kind_that_was_left_out_is_named() -> None:
    pending = dra.claiming("p", dra.request())
    no_slices = [body for body in full_node() if body["kind"] != "ResourceSlice"]
    assert "the snapshot has no resourceslices" in ctl_on([*no_slices, *pending], "plan").err
    no_classes = [objects.plain_node("n1"), dra.gpu_slice("n1"), *pending]
    assert "the snapshot has no deviceclasses, so no claim" in ctl_on(no_classes, "plan").err
    assert ctl_on([*full_node(), *pending], "plan").err == ""


@pytest.mark.parametrize("consumers", [[], [{"resource": "pods", "name": "low", "uid": "made-up"}]])
def test_a_pod_without_a_uid_has_the_claims_that_it_names(consumers: list[Json]) -> None:
    bodies = full_node()
    low, claim = (body for body in bodies if body["metadata"]["name"] == "low")
    del objects.owned_by(low, "ReplicaSet")["metadata"]["uid"]
    claim["status"]["reservedFor"] = consumers
    decision = plan(*bodies, *dra.claiming("p", dra.request(), priority=100))["default/p"]
    assert (victims_of(decision), decision["awaitedPods"]) == (["low"], ["default/low"])
    bodies += [objects.plain_node("n2"), dra.gpu_slice("n2", 1)]
    (moved,) = check_replay(["--snapshot=-"], stdin=as_list(bodies))["plan --drain"]["decisions"]
    assert moved["cards"] == [f"{dra.NVIDIA}/n2/gpu-0"]


@pytest.fixture
def planner(tmp_path: Path) -> Planner:
    """On two nodes with two free cards each."""
    nodes = [body for name in ("n1", "n2") for body in (objects.plain_node(name), dra.gpu_slice(name))]
    return Planner(tmp_path, [*dra.classes(), *nodes])


def test_each_replica_gets_a_claim_of_its_own_from_a_template(planner: Planner) -> None:
    of_class = dra.device_class("own", f"device.driver == '{dra.NVIDIA}'")
    deployment = manifests.selecting("Deployment", using(templates=("t",)), 5)
    found = planner(deployment, dra.template("t", dra.request("own")), of_class).values()
    assert sorted(decision["outcome"] for decision in found) == ["PLACE"] * 4 + ["UNSCHEDULABLE"]
    assert len({card for decision in found for card in decision["cards"]}) == 4


def test_replicas_that_name_one_claim_share_it(planner: Planner) -> None:
    stale = dra.allocated(dra.claim("c", dra.request(count=2)), "gone", [dra.result("gone", "gpu-0")])
    found = list(planner(manifests.selecting("Deployment", using("c"), 3), stale).values())
    assert [decision["outcome"] for decision in found] == ["PLACE"] * 3
    assert len(found[0]["cards"]) == 2 and all(decision["cards"] == found[0]["cards"] for decision in found)


def test_a_new_pod_evicts_for_its_claim(tmp_path: Path) -> None:
    pod = manifests.bare_pod(using(templates=("t",), priorityClassName="urgent"))
    files = pod, dra.template("t", dra.request()), objects.priority_class("urgent", 100)
    assert victims_of(Planner(tmp_path, full_node())(*files)["w"]) == ["low"]


def test_a_claim_that_exists_keeps_its_spec_and_its_devices(tmp_path: Path) -> None:
    planner = Planner(tmp_path, full_node())
    decision = planner(manifests.bare_pod(using("high")), dra.claim("high", dra.request(count=2)))["w"]
    assert (decision["outcome"], decision["cards"]) == ("PLACE", [f"{dra.NVIDIA}/n1/gpu-1"])
    assert "ResourceClaim default/high: spec: the claim exists with another" in planner.said


def test_another_template_replaces_the_pods_and_frees_their_devices(tmp_path: Path) -> None:
    bodies = full_node()
    low = objects.owned_by(next(body for body in bodies if body["kind"] == "Pod"), "ReplicaSet")
    low["metadata"]["ownerReferences"][0]["name"] = "w-abc"
    low["spec"]["resourceClaims"] = [{"name": "t", "resourceClaimTemplateName": "t"}]
    low["status"]["resourceClaimStatuses"] = [{"name": "t", "resourceClaimName": "low"}]
    low["spec"]["containers"] = using(templates=("t",))["spec"]["containers"]
    del low["spec"]["priorityClassName"]
    owner = {"kind": "Pod", "name": "low", "uid": low["metadata"]["uid"], "controller": True}
    bodies[bodies.index(low) + 1]["metadata"]["ownerReferences"] = [owner]
    templates = dra.template("t", dra.request()), dra.template("u", dra.request())
    planner = Planner(tmp_path, [*bodies, *templates, class_quota(2)])
    assert planner(manifests.selecting("Deployment", using(templates=("t",)))) == {}
    (decision,) = planner(manifests.selecting("Deployment", using(templates=("u",)))).values()
    assert (decision["outcome"], decision["cards"]) == ("PLACE", [f"{dra.NVIDIA}/n1/gpu-0"])


def test_a_taint_rule_in_the_files_counts_until_its_effect_is_none(planner: Planner) -> None:
    taint = {"key": "k", "effect": "NoSchedule"}
    rule = manifests.body(dra.VERSION, "DeviceTaintRule", deviceSelector={}, taint=taint)
    files = manifests.bare_pod(using("c")), dra.claim("c", dra.request())
    assert planner.outcomes(*files, rule) == ["UNSCHEDULABLE"]
    planner.cluster.append(copy.deepcopy(rule))
    rule["spec"]["taint"]["effect"] = "None"
    assert planner.outcomes(*files, rule) == ["PLACE"]


def test_a_taint_rule_that_would_evict_gets_a_warning(planner: Planner) -> None:
    planner(dra.taint_rule("n1", dra.NVIDIA, "gpu-0", {"key": "k", "effect": "NoExecute"}))
    assert "leaves in place the pods that a NoExecute taint would evict" in planner.said


@pytest.mark.parametrize(
    "node, generation, warning",
    [
        ("n3", 1, 'spec.nodeName: neither the cluster nor the files have a Node "n3"'),
        ("n1", 0, "spec.pool.generation: the pool is at 1"),
        ("n1", 1, "spec.pool.resourceSliceCount: is 1, but the pool would have 2 slices"),
        ("n1", 2, ""),
        ("new", 1, ""),
    ],
)
def test_a_slice_that_adds_nothing_says_why(
    planner: Planner, node: str, generation: int, warning: str
) -> None:
    more = dra.gpu_slice(node, 4)
    more["metadata"]["name"], more["spec"]["pool"]["generation"] = "more", generation
    pod = manifests.bare_pod(using("c"))
    outcomes = planner.outcomes(more, objects.plain_node("new"), dra.claim("c", dra.request(count=4)), pod)
    assert outcomes == ["UNSCHEDULABLE" if warning else "PLACE"]
    assert warning in planner.said and ("warning" in planner.said) == bool(warning)


def test_a_pod_that_names_its_node_gets_only_devices_that_are_allocated(tmp_path: Path) -> None:
    free = [objects.plain_node("n2"), dra.gpu_slice("n2"), dra.claim("c", dra.request())]
    planner = Planner(tmp_path, [*full_node(), *free, dra.template("t", dra.request())])
    for template in using("c", nodeName="n2"), using(templates=("t",), nodeName="n2"):
        decision = planner(manifests.bare_pod(template))["w"]
        assert decision["outcome"] == "UNSCHEDULABLE" and "no scheduler allocates its" in decision["reason"]
    assert planner.outcomes(manifests.bare_pod(manifests.template(1, nodeName="n2"))) == ["UNSCHEDULABLE"]
    assert planner.outcomes(manifests.bare_pod(using("high", nodeName="n1"))) == ["PLACE"]


def class_quota(devices: int) -> Json:
    hard = {f"{dra.NVIDIA}.deviceclass.resource.k8s.io/devices": str(devices)}
    return manifests.body("v1", "ResourceQuota", "q", hard=hard)


@pytest.mark.parametrize(
    "wanted, devices, placed",
    [
        (dra.request(), 4, 2),
        (dra.request(count=None), 33, 0),
        (dra.request(count=None), 34, 1),
        (dra.first_available(dra.request(name="one"), dra.request(count=2, name="two")), 5, 1),
    ],
)
def test_a_quota_on_a_class_limits_the_claims_of_new_pods(
    tmp_path: Path, wanted: Json, devices: int, placed: int
) -> None:
    """The namespace's claims ask for two devices already."""
    free = [objects.plain_node("n2"), dra.gpu_slice("n2", 4)]
    planner = Planner(tmp_path, [*full_node(), *free, class_quota(devices)])
    found = planner(manifests.selecting("Deployment", using(templates=("t",)), 3), dra.template("t", wanted))
    refused = [each["reason"] for each in found.values() if each["outcome"] != "PLACE"]
    assert len(refused) == 3 - placed
    assert all("would not create its claims: ResourceQuota default/q limits" in why for why in refused)


def test_nobody_is_evicted_for_a_claim_beyond_its_quota(tmp_path: Path) -> None:
    planner = Planner(tmp_path, [*full_node(), objects.priority_class("urgent", 100)])
    files = manifests.bare_pod(using("c", priorityClassName="urgent")), dra.claim("c", dra.request())
    assert planner.outcomes(*files, class_quota(3)) == ["PREEMPT"]
    assert planner.outcomes(*files, class_quota(2)) == ["UNSCHEDULABLE"]
    assert "ResourceClaim default/c: spec: the API server would not create it" in planner.said


def test_a_missing_template_is_named(planner: Planner) -> None:
    decision = planner(manifests.bare_pod(using(templates=("absent",))))["w"]
    assert decision["outcome"] != "PLACE" and "absent" in decision["reason"]


CLAIM = dra.claim("c", dra.request())
REQUEST = "ResourceClaim default/c: spec.devices.requests[0]"
ERRORS = {
    "older version": (
        CLAIM | {"apiVersion": "resource.k8s.io/v1beta1"},
        "expected resource.k8s.io/v1, found",
    ),
    "older form": (
        dra.claim("c", {"name": "a", "deviceClassName": "k"}),
        f"{REQUEST}.deviceClassName: is no field here; it belongs in a device request's exactly",
    ),
    "slip": (
        dra.claim("c", dra.request(selector=[])),
        f"{REQUEST}.exactly.selector: is no field; did you mean",
    ),
    "selector": (
        dra.claim("c", dra.request(where=["a.("])),
        f"{REQUEST}.exactly.selectors[0].cel.expression: ",
    ),
    "one spec": (CLAIM | {"kind": "ResourceClaimTemplate"}, "spec.devices: is no field here; it belongs in"),
    "no source": (
        manifests.bare_pod(manifests.template(0, resourceClaims=[{"name": "a"}])),
        "spec.resourceClaims[0]: expected exactly one of resourceClaimName and",
    ),
    "undeclared": (
        manifests.body("v1", "Pod", containers=[{"resources": {"claims": [{"name": "a"}]}}]),
        "spec.containers[0].resources.claims[0].name: expected a name from the pod's resourceClaims",
    ),
}


@pytest.mark.parametrize("manifest, message", ERRORS.values(), ids=ERRORS)
def test_a_fault_in_a_manifest_names_its_field(planner: Planner, manifest: Json, message: str) -> None:
    assert message in planner.error(manifest)
