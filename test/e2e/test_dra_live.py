"""Pods with ResourceClaims under kube-scheduler with its own DRA plugin off, from the call to the Binding."""

import base64
import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytest

from harness import dra, objects
from harness.api import PODS, QUOTAS, ApiError, Json, ignoring
from harness.dra_live import STOCK, DraLive
from harness.gangs import SPELLINGS
from harness.live import Live, hold_of, resident, urgent
from harness.objects import GPU, hami_node, plain_node
from harness.processes import Processes
from harness.programs import Ran, Shim, ctl
from harness.waiting import wait_for


def on(node: str, body: Json) -> Json:
    body["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
    return body


def on_gpu(name: str, priority: int, node: str, card: int = 0) -> list[Json]:
    return dra.resident(name, priority, node, dra.request(), [dra.result(node, f"gpu-{card}")])


def on_share(name: str, priority: int, memory: str) -> list[Json]:
    return dra.resident(
        name, priority, "shared", dra.share_request(memory), [dra.share_result("shared", memory)]
    )


def on_part(name: str, priority: int, profile: str, start: int) -> list[Json]:
    return dra.resident(
        name, priority, "mig", dra.mig_request(profile), [dra.result("mig", dra.mig_name(profile, start))]
    )


def on_device(name: str, priority: int, node: str, driver: str, device: str) -> list[Json]:
    return dra.resident(name, priority, node, dra.request(driver), [dra.result(node, device, driver)])


@dataclass
class Case:
    """The urgent pod and its rival ask for one claim from each of `wanted`, and keep to the node."""

    node: str
    given: Sequence[Json]
    wanted: Sequence[Sequence[Json]]
    victims: Sequence[str]
    devices: Sequence[str]
    constraints: Sequence[Json] = ()
    cpu: str = ""

    def templates(self) -> list[Json]:
        return [
            dra.template(f"{self.node}-{index}", *requests, constraints=self.constraints)
            for index, requests in enumerate(self.wanted)
        ]

    def pod(self, role: str, priority: int) -> Json:
        names = [body["metadata"]["name"] for body in self.templates()]
        return on(self.node, dra.pod(f"{role}-{self.node}", templates=names, priority=priority, cpu=self.cpu))


def cases() -> list[Case]:
    busy = on_gpu("busy", 10, "cpu")
    busy[0]["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "60"}
    pair = [objects.running(dra.pod(f"pair-{n}", ["pair"], priority=n), "pair") for n in (5, 500)]
    pair.append(dra.allocated(dra.claim("pair", dra.request()), "pair", [dra.result("pair", "gpu-0")], pair))
    nic, channel = dra.request(dra.NIC, name="nic"), dra.request(dra.CHANNEL, name="channel")
    return [
        Case(
            "whole",
            [dra.gpu_slice("whole"), *on_gpu("dear", 20, "whole"), *on_gpu("cheap", 10, "whole", 1)],
            [[dra.request()]],
            ["cheap"],
            ["gpu-1"],
        ),
        Case("cpu", [dra.gpu_slice("cpu", 1), *busy], [[dra.request()]], ["busy"], ["gpu-0"], cpu="8"),
        Case(
            "pair",
            [dra.gpu_slice("pair"), *pair, *on_gpu("single", 20, "pair", 1)],
            [[dra.request()]],
            ["single"],
            ["gpu-1"],
        ),
        Case(
            "shared",
            [
                dra.shared_slice("shared"),
                *on_share("tiny", 6, "2Gi"),
                *on_share("large", 10, "12Gi"),
                *on_share("kept", 500, "8Gi"),
            ],
            [[dra.share_request("12Gi")]],
            ["large"],
            ["hami-gpu-0"],
        ),
        Case(
            "mig",
            [
                *dra.mig_slices("mig"),
                *on_part("first", 500, "1g.5gb", 1),
                *on_part("fourth", 10, "2g.10gb", 4),
                *on_part("sixth", 10, "1g.5gb", 6),
            ],
            [[dra.mig_request("3g.20gb")]],
            ["fourth", "sixth"],
            [dra.mig_name("3g.20gb", 4)],
        ),
        Case(
            "three",
            [
                dra.gpu_slice("three", 1),
                dra.nic_slice("three"),
                dra.channel_slice("three"),
                *on_device("tuned", 10, "three", dra.CHANNEL, "channel-0"),
            ],
            [[dra.request()], [nic], [channel]],
            ["tuned"],
            ["channel-0", "gpu-0", "nic-0"],
        ),
        Case(
            "near",
            [dra.gpu_slice("near"), dra.nic_slice("near", [1]), *on_gpu("beside", 10, "near", 1)],
            [[dra.request(), nic]],
            ["beside"],
            ["gpu-1", "nic-0"],
            constraints=[{"matchAttribute": dra.PCIE_ROOT}],
        ),
    ]


@pytest.mark.parametrize("scheduler", ["kube-scheduler", "koord-scheduler"])
def test_urgent_pods_evict_the_cheapest_and_keep_the_room_from_rivals(
    dra_live: DraLive, scheduler: str
) -> None:
    """The claims keep their devices until the controller goes on, which is after the victims have gone."""
    live, everyone = dra_live, cases()
    live.kubelet.termination_delay = None
    given = [body for case in everyone for body in (plain_node(case.node), *case.given, *case.templates())]
    rivals = [case.pod("rival", 1) for case in everyone]
    if scheduler == "koord-scheduler":
        live.start_koord(*dra.classes(), *given, *rivals)
    else:
        live.start(*dra.classes(), *given, *rivals)
    for case in everyone:
        live.wait_until_refused(f"rival-{case.node}")
        live.add(case.pod("urgent", 100))
    victims = [name for case in everyone for name in case.victims]
    live.wait_until_terminating(*victims)
    for case in everyone:
        held = hold_of(live.pod(f"urgent-{case.node}"))["claims"]
        assert sorted(name for c in held for run in c["devices"] for name in run["names"]) == case.devices
        assert not any(map(dra.results_of, live.claims_of(f"urgent-{case.node}"))), "a hold writes no claim"

    live.controller.pause()
    for name in victims:
        live.kubelet.end(name)
    time.sleep(1)
    assert not any(live.filter(f"urgent-{case.node}", case.node) for case in everyone)
    live.controller.resume()
    for case in everyone:
        assert sorted(live.devices_of(f"urgent-{case.node}")) == [f"{case.node}/{d}" for d in case.devices]
    live.check(evicted=victims, pending=[f"rival-{case.node}" for case in everyone])


def opaque(text: str, *requests: str) -> Json:
    """Its parameters reach the API server with spaces and unsorted keys."""
    parameters = {"kind": "GpuConfig", "apiVersion": "example.com/v1", "note": f"<{text}>"}
    return {"opaque": {"driver": dra.NVIDIA, "parameters": parameters}} | (
        {"requests": requests} if requests else {}
    )


def elaborate_claim(name: str) -> Json:
    tolerant = dra.request(name="whole", tolerations=[{"key": "hot", "operator": "Exists"}])
    body = dra.claim(
        name,
        dra.first_available(dra.request(dra.NIC, name="none"), tolerant),
        dra.share_request("1536Mi", name="share"),
        dra.request(dra.CHANNEL, name="watch", adminAccess=True),
        namespace=dra.ADMIN_NAMESPACE,
    )
    body["metadata"]["finalizers"] = ["example.com/keep"]
    body["spec"]["devices"]["config"] = [
        opaque("all"),
        opaque("not chosen", "gpu/none"),
        opaque("chosen", "gpu/whole"),
        opaque("parent", "gpu"),
    ]
    return body


@pytest.fixture
def spaced_claims(dra_live: DraLive) -> Iterator[list[Json]]:
    """No patch can remove their finalizers afterwards, but a PUT with the same bytes can."""
    claims = [elaborate_claim("ours"), elaborate_claim("theirs")]
    yield claims
    for body in claims:
        body["metadata"]["finalizers"] = []
        with ignoring(404):
            dra_live.api.call("PUT", dra.CLAIMS.path(dra.ADMIN_NAMESPACE, body["metadata"]["name"]), body)


def allocation_of(live: DraLive, name: str) -> Json:
    """Without what differs from one node or share to the next."""
    node = live.node_of(name)
    (claim,) = live.claims_of(name)
    assert claim["metadata"]["finalizers"] == ["example.com/keep", dra.FINALIZER]
    allocation: Json = json.loads(json.dumps(claim["status"]["allocation"]).replace(node, "NODE"))
    allocation.pop("allocationTimestamp", None)
    for result in allocation["devices"]["results"]:
        result["shareID"] = "shareID" in result
    return allocation


def test_claim_with_spaced_parameters_is_written_as_kube_scheduler_writes_it(
    dra_live: DraLive, spaced_claims: list[Json]
) -> None:
    """No JSON request can add its finalizer, or add a pod to the allocation that kube-scheduler wrote."""
    live, tap = dra_live, dra_live.tap()
    classes = dra.classes()
    classes[0]["spec"]["config"] = [opaque("class")]
    live.add(*classes)
    for node in ("n1", "n2"):
        cards = dra.gpu_slice(node, 1)
        cards["spec"]["devices"][0]["taints"] = [{"key": "hot", "effect": "NoSchedule"}]
        live.add(plain_node(node), cards, dra.shared_slice(node), dra.channel_slice(node))
    live.start(*spaced_claims)
    live.start_stock()

    def user(name: str, claim: str) -> Json:
        return dra.pod(name, [claim], namespace=dra.ADMIN_NAMESPACE)

    stock = on("n2", user("stock", "theirs"))
    stock["spec"]["schedulerName"] = STOCK
    live.add(stock, on("n1", user("p", "ours")))
    ours, theirs = allocation_of(live, "p"), allocation_of(live, "stock")
    # The eviction controller reads them there. kube-scheduler copies them only from 1.35 on.
    theirs["devices"]["results"][0]["tolerations"] = [{"key": "hot", "operator": "Exists"}]
    assert ours == theirs
    assert tap.written(r"^PUT \S+/resourceclaims/ours\?")
    live.add(user("joins-theirs", "theirs"), user("joins-ours", "ours"))
    assert (live.node_of("joins-ours"), live.node_of("joins-theirs")) == ("n1", "n2")
    assert tap.written(r"^PUT \S+/resourceclaims/theirs/status\?")
    live.check()

    before = live.claims_of("stock")[0]["status"]
    tap.fail(r"^POST \S+/pods/fails/binding", 403)
    unasked = user("fails", "theirs")
    unasked["spec"]["schedulerName"] = "nobody"
    live.add(unasked)
    assert live.filter("fails", "n2") and "403" in live.bind("fails", "n2")
    assert live.claims_of("stock")[0]["status"] == before


def test_pod_waits_for_its_claim_its_class_and_its_slice(dra_live: DraLive) -> None:
    """The scheduler's only call is preempt, which comes before any of them exists, and it makes no other."""
    live = dra_live
    busy = objects.running(objects.pod("busy", cpu="60", priority=10), "n1")
    live.start(plain_node("n1"), busy, dra.pod("p", templates=["one"], priority=100, cpu="8"))
    live.wait_for_log("default/p.*refused")
    live.add(dra.template("one", dra.request()))
    live.wait_until("p", "given its claim", dra.claim_names_of)
    live.add(*dra.classes())
    assert "deletionTimestamp" not in live.pod("busy")["metadata"]
    live.add(dra.gpu_slice("n1", 1))
    assert live.devices_of("p") == ["n1/gpu-0"]
    live.check(evicted=["busy"])


def test_pods_that_name_one_claim_evict_once_and_free_it_when_both_have_finished(dra_live: DraLive) -> None:
    """They also have a claim that asks for nothing, which a kubelet needs allocated all the same."""
    live = dra_live
    live.kubelet.termination_delay = None
    live.start(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1"), *on_gpu("a", 10, "n1"))
    live.add(*on_gpu("b", 20, "n1", 1), dra.claim("both", dra.request()), dra.claim("empty"))
    live.add(dra.pod("p", ["both", "empty"], priority=100))
    live.wait_until_terminating("a")
    live.add(dra.pod("q", ["both", "empty"], priority=100))
    live.wait_until_refused("q")
    live.kubelet.end("a")
    assert live.devices_of("p") == live.devices_of("q") == ["n1/gpu-0"]
    assert "allocation" in live.claims_of("p")[1]["status"]

    live.add(*dra.claiming("next", dra.request(), priority=5))
    live.kubelet.finish("p")
    wait_for("p to leave the claim", lambda: len(live.claims_of("q")[0]["status"]["reservedFor"]) == 1)
    assert not live.filter("next", "n1")
    live.kubelet.finish("q")
    assert live.devices_of("next") == ["n1/gpu-0"]
    live.check(evicted=["a"])


def test_replacement_of_a_victim_does_not_join_its_claim(dra_live: DraLive) -> None:
    """A Deployment's pods name one claim, so the next of them would keep the device for ever."""
    live = dra_live
    live.kubelet.termination_delay = None
    live.start(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1), *on_gpu("a", 10, "n1"))
    live.add(*dra.claiming("p", dra.request(), priority=100))
    live.wait_until_terminating("a")
    live.add(dra.pod("next", ["a"], priority=10))
    live.wait_until_refused("next")
    live.add(plain_node("n2"), dra.gpu_slice("n2", 1))
    live.kubelet.end("a")
    assert sorted(live.devices_of("p") + live.devices_of("next")) == ["n1/gpu-0", "n2/gpu-0"]
    live.check(evicted=["a"])


def test_nobody_is_evicted_where_a_claim_that_is_about_to_be_freed_ties_a_pod(dra_live: DraLive) -> None:
    """The pod that has the claim is terminating. After that, the claim can have the free node."""
    live = dra_live
    live.kubelet.termination_delay = None
    busy = objects.running(objects.pod("busy", cpu="60", priority=10), "n1")
    live.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1), *on_gpu("old", 100, "n1"), busy)
    live.add(plain_node("n2"), dra.gpu_slice("n2", 1))
    live.delete("old", grace=30)
    live.start(dra.pod("new", ["old"], priority=100, cpu="8"))
    live.wait_until_refused("new")
    live.kubelet.end("old")
    assert "deletionTimestamp" not in live.pod("busy")["metadata"]
    assert live.devices_of("new") == ["n2/gpu-0"]
    live.check()


def test_claim_that_is_made_again_under_its_name_gets_what_it_asks_for_now(dra_live: DraLive) -> None:
    live = dra_live
    live.kubelet.termination_delay = None
    live.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1"), dra.nic_slice("n1"))
    live.start(
        *on_gpu("a", 20, "n1"), *on_gpu("b", 30, "n1", 1), *dra.claiming("p", dra.request(), priority=100)
    )
    live.wait_until_terminating("a")
    live.api.delete(dra.CLAIMS, "p")
    live.add(dra.claim("p", dra.request(), dra.request(dra.NIC, name="nic")))
    live.kubelet.end("a")
    assert live.devices_of("p") == ["n1/gpu-0", "n1/nic-0"]
    live.check(evicted=["a"])


@pytest.mark.parametrize("comes_back", ["whole", "whole, after a restart", "without the device"])
def test_nobody_else_is_evicted_while_a_held_pool_is_published_anew(
    dra_live: DraLive, comes_back: str
) -> None:
    live = dra_live
    live.kubelet.termination_delay = None
    held, other = (dra.resource_slice("n1", dra.NVIDIA, [dra.gpu("n1", i)], i, 2) for i in range(2))
    live.add(
        *dra.classes(), plain_node("n1"), held, other, *on_gpu("a", 10, "n1"), *on_gpu("b", 500, "n1", 1)
    )
    live.add(plain_node("n2"), dra.gpu_slice("n2", 1), *on_gpu("c", 20, "n2"))
    live.start(*dra.claiming("p", dra.request(), priority=100))
    live.wait_until_terminating("a")

    def publish(body: Json, **spec: object) -> None:
        live.api.patch(dra.SLICES, body["metadata"]["name"], {"spec": {"pool": {"generation": 2}, **spec}})

    if "restart" in comes_back:
        live.server.process.kill()
    publish(other)
    if "restart" in comes_back:
        live.restart_server()
    live.wait_for_log("default/p: refused.*the pool gpu.nvidia.com/n1, which may be published again")
    live.kubelet.termination_delay = 0
    live.kubelet.end("a")
    whole = comes_back.startswith("whole")
    if whole:
        publish(held)
    else:
        publish(held, devices=[dra.device("spare", {"type": "spare"})])
    assert live.devices_of("p") == ["n1/gpu-0" if whole else "n2/gpu-0"]
    live.check(evicted=["a"] if whole else ["a", "c"])


def test_pod_is_told_what_is_wrong_with_its_claim(dra_live: DraLive) -> None:
    live = dra_live
    fabric = dra.resource_slice("fabric", dra.NIC, [dra.device("nic-0")])
    fabric["spec"] |= {"nodeName": None, "allNodes": True}
    live.start(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1), fabric)
    wrong = {
        "classless": (dra.request("none"), "the DeviceClass none of ResourceClaim default/classless"),
        "failing": (dra.request(where=[f"device.attributes['{dra.NVIDIA}'].index == 0"]), "index"),
        "networked": (dra.request(dra.NIC), "not local to one node"),
        "all-networked": (dra.request(dra.NIC, None), "not local to one node"),
    }
    for name, (request, reason) in wrong.items():
        live.add(*dra.claiming(name, request))
        live.wait_until_refused(name, reason)
    live.check(pending=list(wrong))


def test_members_of_a_gang_share_one_claim_and_have_one_each(dra_live: DraLive) -> None:
    """All of them write the shared claim at once."""
    live = dra_live
    names = [f"w{index}" for index in range(4)]
    members = [dra.pod(name, ["domain"], templates=["one"], priority=100) for name in names]
    SPELLINGS["kueue"]("workers", len(members), members)
    live.add(
        *dra.classes(), dra.template("one", dra.request()), dra.claim("domain", dra.request(dra.CHANNEL))
    )
    for node, priority in (("n1", 20), ("n2", 10)):
        live.add(plain_node(node), dra.gpu_slice(node, 4), dra.channel_slice(node))
        live.add(*on_gpu(f"on-{node}", priority, node))
    writing = live.tap().delay(r"^PATCH \S+/resourceclaims/domain\?")
    live.start(*members)
    writing.wait_until_hit(len(members))
    writing.lift()
    given = {device for name in names for device in live.devices_of(name)}
    assert given == {"n2/channel-0", *(f"n2/gpu-{card}" for card in range(4))}
    live.check(evicted=["on-n2"])


def test_spare_members_do_not_keep_a_gang_from_starting_under_koord_scheduler(dra_live: DraLive) -> None:
    """Coscheduling tries members in any order, so one that holds nothing takes over a sibling's devices.

    Each has a claim from a template, and one for an extended resource.
    """
    live = dra_live
    victims = [body for card in range(3) for body in on_gpu(f"v{card}", 10, "n1", card)]
    devices = [dra.gpu_slice("n1", 3), dra.nic_slice("n1", range(3))]
    live.start_koord(*dra.classes(GPU), plain_node("n1"), *devices, *victims)
    names = [f"w{index:02}" for index in range(12)]
    members = [dra.with_claims(objects.pod(name, gpus=1, priority=100), templates=["nic"]) for name in names]
    groups = SPELLINGS["koordinator-podgroup"]("g", 3, members)
    live.add(dra.template("nic", dra.request(dra.NIC)), *members)
    for name in names:
        live.wait_until(name, "given its claim", dra.claim_names_of)
    live.add(*groups)

    def bound() -> list[str]:
        return [name for name in names if live.pod(name)["spec"].get("nodeName")]

    wait_for("three members", lambda: len(bound()) == 3, describe=bound)
    given = sorted(device for name in bound() for device in live.devices_of(name))
    assert given == [f"n1/{kind}-{index}" for kind in ("gpu", "nic") for index in range(3)]
    live.check(evicted=["v0", "v1", "v2"], pending=sorted({*names} - {*bound()}))


def test_extended_resource_gets_a_claim_that_ends_with_its_pod(dra_live: DraLive) -> None:
    """Neither the garbage collector runs, nor does the controller of 1.34 free such a claim."""
    live = dra_live
    live.start(*dra.classes(GPU), plain_node("n1"), dra.gpu_slice("n1", 2), plain_node("plugin", 1))
    live.add(on("n1", objects.pod("low", gpus=2, priority=10)), on("plugin", objects.pod("counted", gpus=1)))
    assert (live.devices_of("low"), live.devices_of("counted")) == (["n1/gpu-0", "n1/gpu-1"], [])
    (mapping,) = live.pod("low")["status"]["extendedResourceClaimStatus"]["requestMappings"]
    (claim,) = live.claims_of("low")
    assert (mapping["resourceName"], mapping["requestName"]) == (GPU, dra.results_of(claim)[0]["request"])
    assert claim["metadata"]["ownerReferences"][0]["uid"] == live.uid_of("low")

    by_class = objects.pod("p", priority=100)
    by_class["spec"]["containers"][0]["resources"] = {
        "limits": {f"deviceclass.resource.kubernetes.io/{dra.NVIDIA}": "1"}
    }
    live.add(by_class)
    assert len(live.devices_of("p")) == 1
    live.check(evicted=["low"])
    live.kubelet.finish("p")
    wait_for("the claims to go", lambda: not live.api.list(dra.CLAIMS), timeout=10)


def test_nobody_is_evicted_for_an_extended_resource_whose_claim_a_quota_refuses(dra_live: DraLive) -> None:
    """The API server admits the pod, since only its claim is counted. No quota controller runs."""
    live, limit = dra_live, f"{dra.NVIDIA}.deviceclass.resource.k8s.io/devices"
    live.add(*dra.classes(GPU), plain_node("n1"), dra.gpu_slice("n1", 1), *on_gpu("a", 10, "n1"))
    about = {"name": "devices", "namespace": dra.ADMIN_NAMESPACE}
    live.add({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": about, "spec": {"hard": {limit: "0"}}})
    status = {"status": {"hard": {limit: "0"}, "used": {limit: "0"}}}
    live.api.call("PATCH", QUOTAS.path(dra.ADMIN_NAMESPACE, "devices", "status"), status, "merge-patch+json")
    live.start(objects.pod("p", gpus=1, priority=100, namespace=dra.ADMIN_NAMESPACE))
    live.wait_until_refused("p", "exceeded quota: devices")
    live.check(pending=["p"])
    live.add(objects.pod("q", gpus=1, priority=50, namespace="kube-system"))
    assert live.devices_of("q") == ["n1/gpu-0"]
    live.check(evicted=["a"], pending=["p"])


def test_each_container_is_mapped_to_one_request_for_an_extended_resource(dra_live: DraLive) -> None:
    """The API server takes no second one. So init containers share a request only if it is enough alone."""
    live = dra_live
    inits = [objects.container(gpus=count) | {"name": f"init-{count}"} for count in (1, 2, 3)]
    apps = [objects.container(gpus=1) | {"name": name} for name in ("a", "b")]
    pod = objects.pod("p", spec={"initContainers": inits, "containers": apps})
    live.start(*dra.classes(GPU), plain_node("n1"), dra.gpu_slice("n1", 8), pod)
    assert len(live.devices_of("p")) == 5
    status = live.pod("p")["status"]["extendedResourceClaimStatus"]
    sizes = Counter(result["request"] for result in dra.results_of(live.claims_of("p")[0]))
    given = {mapping["containerName"]: sizes[mapping["requestName"]] for mapping in status["requestMappings"]}
    assert given == {"init-1": 1, "init-2": 3, "init-3": 3, "a": 1, "b": 1}
    live.check()

    live.add(objects.pod("unplaced", gpus=9))
    twice = [{"containerName": "main", "resourceName": GPU, "requestName": name} for name in ("x", "y")]
    patch = {"status": {"extendedResourceClaimStatus": status | {"requestMappings": twice}}}
    with pytest.raises(ApiError, match="Duplicate value"):
        live.api.call("PATCH", PODS.path("default", "unplaced", "status"), patch, "merge-patch+json")


def test_one_pod_has_a_hami_card_and_a_claim(dra_live: DraLive) -> None:
    """While the kubelet lags, the node takes no further card, but it takes a pod that has only a claim."""
    live = dra_live
    live.add(*dra.classes(), hami_node("n1"), dra.nic_slice("n1", [0, 1]), dra.gpu_slice("n1", 1))
    live.add(resident("a", 10), resident("b", 500, card=1), dra.template("nic", dra.request(dra.NIC)))
    live.add(*on_device("c", 20, "n1", dra.NIC, "nic-0"), *on_device("d", 30, "n1", dra.NIC, "nic-1"))
    live.kubelet.hold_starts()
    live.start(dra.with_claims(urgent(), templates=["nic"]))
    live.wait_until("p", "bound", lambda p: p["spec"].get("nodeName"))
    live.add(*dra.claiming("q", dra.request()))
    live.wait_until("q", "bound", lambda q: q["spec"].get("nodeName"))
    live.kubelet.resume_starts()
    assert (live.devices_of("p"), live.devices_of("q")) == (["n1/nic-0"], ["n1/gpu-0"])
    live.check(evicted=["a", "c"])


def test_device_of_a_pod_deleted_with_force_is_waited_for(dra_live: DraLive) -> None:
    live = dra_live
    live.start(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1"))
    live.add(*dra.claiming("a", dra.request(), priority=200), *dra.claiming("b", dra.request(), priority=10))
    freed = live.devices_of("a")
    live.node_of("b")
    deleted = time.monotonic()
    live.delete("a")
    live.add(*dra.claiming("p", dra.request(), priority=100))
    assert live.devices_of("p") == freed
    assert live.kubelet.bound_at["default/p"] - deleted >= 2
    live.check()


def test_calls_about_pods_with_claims(dra_live: DraLive, processes: Processes) -> None:
    """From the API server, a scheduler that drops their claims and Volcano, and with the server down."""
    live = dra_live
    live.add(
        *dra.classes("example.com/gpu"), plain_node("n1"), dra.gpu_slice("n1", 1), *on_gpu("a", 200, "n1")
    )
    volcanic = dra.pod("v", ["p"])
    volcanic["spec"]["schedulerName"] = "volcano"
    live.add(*dra.claiming("p", dra.request()), volcanic)
    live.start_server(config={"admission": {"schedulerName": "ours", "runtimeClassName": "nvidia"}})
    webhook = Shim(processes, live.server.address, "--webhook")
    webhook.wait_until_ready()

    def admit(body: Json, **spec: str) -> Json:
        request = {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE"}
        request["object"] = body | {"spec": body["spec"] | spec}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        response: Json = webhook.post("/admission", review)["response"]
        assert response["allowed"], response
        return response

    def patch_for(body: Json, **spec: str) -> Json:
        steps = json.loads(base64.b64decode(admit(body, **spec).get("patch", "W10=")))
        return {step["path"]: step["value"] for step in steps}

    def asking(resource: str) -> Json:
        return objects.pod(
            "x", spec={"containers": [{"name": "c", "resources": {"limits": {resource: "1"}}}]}
        )

    claiming, routed = dra.pod("x", ["p"]), {"/spec/schedulerName": "ours"}
    assert patch_for(claiming) == patch_for(asking("example.com/gpu")) == routed
    assert patch_for(dra.with_claims(asking(GPU), ["p"])) == routed | {"/spec/runtimeClassName": "nvidia"}
    assert patch_for(claiming, schedulerName="other") == patch_for(claiming, nodeName="n1") == {}
    assert patch_for(asking("example.com/nic")) == {}
    assert "does not serve under Volcano" in admit(claiming, schedulerName="volcano")["warnings"][0]
    assert not admit(claiming, schedulerName="other").get("warnings")

    def passes(body: Json) -> bool:
        return bool(live.shim.post("/extender/filter", {"Pod": body, "NodeNames": ["n1"]})["NodeNames"])

    dated = live.pod("p")
    dated["spec"]["resourceClaims"] = [{"name": "p", "source": {}}]
    assert not passes(dated)
    assert "no room is held" in live.bind("p", "n1")
    answer = live.server.call("Session/CheckNode", {"pod": {"uid": live.uid_of("v")}, "node": "n1"})
    assert "does not serve under Volcano" in answer["reason"]

    live.server.process.kill()
    assert [passes(body) for body in (claiming, asking("example.com/gpu"), asking("example.com/nic"))] == [
        False,
        False,
        True,
    ]


def test_nothing_is_planned_without_the_right_to_read_devices(dra_live: DraLive) -> None:
    live = dra_live
    live.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1), *on_gpu("a", 10, "n1"))
    live.add(*dra.claiming("p", dra.request(), priority=100))
    tap = live.tap()
    rules = tap.fail("^GET .*/devicetaintrules", 403)
    slices = tap.fail("^GET .*/resourceslices", 403)
    live.start_server("--dry-run", config={"kubernetes": {"staleAfter": "3s"}}, ready=False)

    def why_not_ready() -> str:
        return str(live.server.call("Cluster/GetStatus", {})["not_ready_reason"])

    def plan() -> Ran:
        return ctl("plan", "--kubeconfig", live.kubeconfig)

    wait_for("the slices to be missed", lambda: "resourceslices" in why_not_ready(), describe=why_not_ready)
    blind = plan()
    assert "planning without claims" in blind.err and "default/a" not in blind.out
    slices.lift()
    wait_for("the rules to be missed", lambda: "devicetaintrules" in why_not_ready(), describe=why_not_ready)
    rules.lift()
    live.shim.wait_until_ready()
    assert "default/a" in plan().out


def test_server_without_the_setting_makes_no_call_about_claims(live: Live) -> None:
    """It lists, watches, evicts and binds, in a cluster that has classes, slices and claims."""
    calls = live.tap().fail(r"^\w+ /apis/resource\.k8s\.io", 403)
    live.add(*dra.classes(GPU), hami_node("n1", 1), dra.nic_slice("n1"), resident("a", 10))
    live.add(*dra.claiming("claiming", dra.request(dra.NIC)))
    live.start(urgent())
    assert live.node_of("p") == "n1"
    assert calls.hits == 0
    live.start_server("--dry-run", config={"kubernetes": {"dra": True}}, ready=False)
    calls.wait_until_hit()
