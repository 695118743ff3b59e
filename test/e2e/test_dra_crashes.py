"""Writing a pod's claims while requests fail or come late, and while the server crashes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import dra, objects
from harness.api import Json
from harness.api_tap import Rule
from harness.dra_live import DraLive
from harness.gangs import SPELLINGS
from harness.live import hold_of, resident, urgent
from harness.objects import GPU, hami_node, plain_node
from harness.processes import Processes
from harness.replicas import Replicas
from harness.waiting import wait_for
from test_released_formats import restore

# Those of one bind, in order, as patterns for the tap. {0} is the name of the pod.
WRITES = [
    r"^PATCH \S+/resourceclaims/{0}-nic\?",
    r"^PATCH \S+/resourceclaims/{0}-nic/status\?.*results",
    r"^PATCH \S+/resourceclaims/{0}-share\?",
    r"^PATCH \S+/resourceclaims/{0}-share/status\?.*results",
    r"^POST \S+/resourceclaims\?.*{0}-extended",
    r"^PATCH \S+/resourceclaims/{0}-extended\S+/status\?.*results",
    r"^PATCH \S+/pods/{0}/status.*requestMappings",
    r"^POST \S+/pods/{0}/binding",
]
CLEARING = r'^PATCH \S+/resourceclaims/p/status.*"allocation":null'


def spend(rule: Rule) -> None:
    """What the rule has delayed keeps waiting, and later requests pass."""
    rule.chance = 0


def allocated(live: DraLive) -> list[str]:
    return sorted(claim["metadata"]["name"] for claim in live.api.list(dra.CLAIMS) if dra.results_of(claim))


def wait_until_allocated(live: DraLive, *names: str) -> None:
    wait_for(
        f"exactly {names} to be allocated",
        lambda: allocated(live) == [*names],
        describe=lambda: allocated(live),
    )


def one_card(live: DraLive, *given: Json) -> None:
    """Starts the server with a pending p, and no scheduler."""
    live.add(
        *dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1), *dra.claiming("p", dra.request()), *given
    )
    live.start_server()


def crash_before_each_write(live: DraLive) -> list[Rule]:
    """Pod p<i> has node n<i>, and its write i is still on its way when the server is killed.

    The node's other card has a bystander, which a pod that finds its own card taken would evict.
    """
    live.add(*dra.classes(GPU))
    rules = []
    for index, write in enumerate(WRITES):
        name, node = f"p{index}", f"n{index}"
        live.add(plain_node(node), dra.gpu_slice(node, 2), dra.nic_slice(node), dra.shared_slice(node))
        live.add(*dra.resident(f"bystander{index}", 1, node, dra.request(), [dra.result(node, "gpu-1")]))
        live.add(
            dra.claim(f"{name}-nic", dra.request(dra.NIC)),
            dra.claim(f"{name}-share", dra.share_request("20Gi")),
        )
        pod = objects.pod(name, gpus=1, priority=100, spec={"nodeSelector": {"kubernetes.io/hostname": node}})
        live.add(dra.with_claims(pod, [f"{name}-nic", f"{name}-share"]))
        rules.append(live.tap().delay(write.format(name)))
    live.start_server()
    with ThreadPoolExecutor(len(WRITES)) as binds:
        for index, rule in enumerate(rules):
            assert live.filter(f"p{index}", f"n{index}")
            binds.submit(live.bind, f"p{index}", f"n{index}")
            rule.wait_until_hit()
            spend(rule)
        live.server.process.kill()
    return rules


def check_all_start(live: DraLive) -> None:
    for index in range(len(WRITES)):
        expected = [f"n{index}/{device}" for device in ("nic-0", "hami-gpu-0", "gpu-0")]
        assert live.devices_of(f"p{index}") == expected
    live.check()
    wait_for("the spare claims to go", lambda: len(live.api.list(dra.CLAIMS)) == 4 * len(WRITES))


@pytest.mark.parametrize("undone", [True, False])
def test_pods_start_after_a_crash_before_each_write_which_then_arrives(
    dra_live: DraLive, undone: bool
) -> None:
    """The scheduler asks as soon as the new server is ready, which it is even if it cannot undo anything."""
    late = crash_before_each_write(dra_live)
    refusal = dra_live.tap().fail(r"^(PATCH|DELETE) \S+/resourceclaims/", 500, chance=not undone)
    dra_live.start_scheduler()
    dra_live.restart_server()
    refusal.lift()
    assert ("cannot undo what an earlier server wrote" in dra_live.server.process.output()) != undone
    check_all_start(dra_live)
    for rule in late:
        rule.lift()
    dra_live.tap().wait_until_answered()
    check_all_start(dra_live)


@pytest.mark.parametrize("arrives", ["before the restart", "after the sweep"])
def test_crash_before_each_write_leaks_no_device(dra_live: DraLive, arrives: str) -> None:
    """No scheduler runs meanwhile. The last pod's Binding takes effect only if it is not voided first."""
    live, late = dra_live, crash_before_each_write(dra_live)
    bystanders = [f"bystander{index}" for index in range(len(WRITES))]
    if arrives == "after the sweep":
        live.restart_server()
        wait_until_allocated(live, *bystanders)
    for rule in late:
        rule.lift()
    live.tap().wait_until_answered()
    bound = []
    if arrives == "before the restart":
        live.restart_server()
        live.node_of("p7")
        bound = sorted(dra.claim_names_of(live.pod("p7")))
    wait_until_allocated(live, *bystanders, *bound)
    live.check(pending=[f"p{index}" for index in range(len(WRITES) - bool(bound))])
    live.start_scheduler()
    check_all_start(live)


def test_hold_keeps_its_devices_across_a_crash(dra_live: DraLive) -> None:
    """After the crash there is a cheaper victim, and a rival for the room that asks first."""
    live = dra_live
    live.kubelet.termination_delay = None
    victim = dra.resident("a", 10, "n1", dra.share_request("20Gi"), [dra.share_result("n1", "20Gi")])
    live.add(*dra.classes(GPU), plain_node("n1"), dra.shared_slice("n1"), dra.gpu_slice("n1", 2), *victim)
    live.add(
        dra.claim("p", dra.share_request("16Gi")),
        dra.with_claims(objects.pod("p", gpus=2, priority=100), ["p"]),
    )
    live.start_server()
    assert not live.filter("p", "n1")
    live.wait_until_terminating("a")
    live.server.process.kill()
    cheaper = dra.resident("cheaper", 5, "n2", dra.share_request("20Gi"), [dra.share_result("n2", "20Gi")])
    live.add(plain_node("n2"), dra.shared_slice("n2"), dra.gpu_slice("n2", 2), *cheaper)
    live.add(*dra.claiming("rival", dra.share_request("16Gi"), priority=5))
    live.kubelet.end("a")
    wait_until_allocated(live, "cheaper")
    live.restart_server()
    assert not live.filter("rival", "n1")
    live.start_scheduler()
    assert live.devices_of("p") == ["n1/hami-gpu-0", "n1/gpu-0", "n1/gpu-1"]
    live.check(evicted=["a"], pending=["rival"])


def test_holds_of_the_first_release_are_taken_up_by_a_server_that_serves_claims(dra_live: DraLive) -> None:
    """A class stands for the name by which they ask for cards, and a new node has such devices free."""
    live = dra_live
    live.kubelet.termination_delay = None
    live.kubelet.hold_starts()
    pods = restore(live.cluster, "holds.json", age=10)
    live.add(*dra.classes(GPU), plain_node("free"), dra.gpu_slice("free", 8))
    live.start_server()
    holds = [hold["placement"] for reservation in live.server.reservations() for hold in reservation["holds"]]
    assert {hold["pod"]["name"].removeprefix("default/"): hold["node"] for hold in holds} == {
        name: hold_of(pods[name])["node"] for name in ("solo", "train-0", "train-1", "whole")
    }


def test_hold_that_has_no_devices_for_a_claim_is_planned_anew(dra_live: DraLive) -> None:
    """A server that left claims to the scheduler has stored it, and evicted for its card."""
    live = dra_live
    live.kubelet.termination_delay = None
    live.add(*dra.classes(), hami_node("n1", 1), dra.nic_slice("n1"), resident("a", 10))
    live.add(dra.claim("p", dra.request(dra.NIC)), dra.with_claims(urgent(), ["p"]))
    live.start_server(config={"kubernetes": {"dra": False}})
    assert not live.filter("p", "n1")
    live.wait_until_terminating("a")
    assert "claims" not in hold_of(live.pod("p"))
    live.server.process.kill()
    live.start()
    live.wait_until("p", "holding its NIC", lambda p: hold_of(p).get("claims"))
    live.kubelet.end("a")
    assert live.devices_of("p") == ["n1/nic-0"]
    live.check(evicted=["a"])


def test_hold_outlasts_a_write_in_doubt_until_that_is_undone(dra_live: DraLive) -> None:
    """The watch does not show the allocation, so only the hold keeps a more urgent pod off the card."""
    live, tap = dra_live, dra_live.tap()
    lag = tap.delay(r"^EVENT \S+/resourceclaims.*MODIFIED")
    writing = tap.fail(r"^PATCH \S+/resourceclaims/p/status.*results", 504, takes_effect=True)
    clearing = tap.fail(CLEARING, 500)
    one_card(live, *dra.claiming("q", dra.request(), priority=100))
    assert live.filter("p", "n1")
    assert "claim p" in live.bind("p", "n1")
    writing.lift()
    clearing.wait_until_hit(2)
    assert allocated(live) == ["p"] and not live.filter("q", "n1")
    clearing.lift()
    lag.lift()
    wait_until_allocated(live)
    live.start_scheduler()
    assert live.devices_of("q") == ["n1/gpu-0"]
    live.check(pending=["p"])


def test_write_that_arrives_after_its_bind_was_given_up_is_void(dra_live: DraLive) -> None:
    live = dra_live
    writing = live.tap().delay(r"^PATCH \S+/resourceclaims/p/status.*results", hangs_up=True)
    one_card(live, *dra.claiming("q", dra.request(), priority=100))
    assert live.filter("p", "n1") and live.bind("p", "n1")
    assert live.filter("q", "n1") and not live.bind("q", "n1")
    writing.lift()
    live.tap().wait_until_answered()
    assert allocated(live) == ["q"]


def written_for(live: DraLive, name: str, manager: str) -> None:
    """Allocates the card of n1 to the pod's claim, as that writer would just before a Binding."""
    body = dra.allocated(dra.claim(name), "n1", [dra.result("n1", "gpu-0")], [live.pod(name)])
    path = f"{dra.CLAIMS.path('default', name, 'status')}?fieldManager={manager}"
    live.api.patch(dra.CLAIMS, name, {"metadata": {"finalizers": [dra.FINALIZER]}})
    live.api.call("PATCH", path, {"status": body["status"]}, "merge-patch+json")


def test_undoing_that_arrives_after_the_pod_was_bound_is_void(dra_live: DraLive) -> None:
    live = dra_live
    clearing = live.tap().delay(CLEARING, hangs_up=True)
    one_card(live)
    written_for(live, "p", "cardroom")
    clearing.wait_until_hit()
    wait_for("the bind", lambda: live.filter("p", "n1") and not live.bind("p", "n1"))
    clearing.lift()
    live.tap().wait_until_answered()
    assert live.devices_of("p") == ["n1/gpu-0"]
    live.check()


def test_late_allocation_of_a_device_in_use_is_undone_and_no_other_is(dra_live: DraLive) -> None:
    """Both pending pods have the card on which a runs. Another scheduler has written that for `foreign`."""
    live = dra_live
    one_card(live, *dra.resident("a", 200, "n1", dra.request(), [dra.result("n1", "gpu-0")]))
    live.add(*dra.claiming("foreign", dra.request()))
    written_for(live, "foreign", "kube-scheduler")
    written_for(live, "p", "cardroom")

    def undone() -> bool:
        assert not live.filter("p", "n1") or live.bind("p", "n1"), "p was bound to the card of a"
        return "p" not in allocated(live)

    wait_for("the allocation to be undone", undone)
    time.sleep(0.5)
    assert allocated(live) == ["a", "foreign"]


def test_late_allocation_is_not_bound_beside_a_pod_whose_claim_is_unseen(dra_live: DraLive) -> None:
    """The watch shows the late write for p only after q was given the card, and never shows q's own."""
    live, tap = dra_live, dra_live.tap()
    lag = tap.delay(r"^EVENT \S+/resourceclaims.*MODIFIED")
    tap.delay(r'^EVENT \S+/resourceclaims.*MODIFIED.*"name":"q"')
    one_card(live, *dra.claiming("q", dra.request()))
    written_for(live, "p", "cardroom")
    assert live.filter("q", "n1") and not live.bind("q", "n1")
    live.node_of("q")
    lag.lift()

    def undone() -> bool:
        assert not live.filter("p", "n1") or live.bind("p", "n1"), "p was bound to the card of q"
        return allocated(live) == ["q"]

    wait_for("the allocation to be undone", undone)


@pytest.mark.parametrize("gone", ["pod", "claim"])
def test_device_goes_to_the_next_pod_after_a_deletion_during_the_bind(dra_live: DraLive, gone: str) -> None:
    live = dra_live
    writing = live.tap().delay(r"^PATCH \S+/resourceclaims/p/status.*results")
    one_card(live, *dra.claiming("q", dra.request()))
    assert live.filter("p", "n1")
    with ThreadPoolExecutor(1) as binds:
        error = binds.submit(live.bind, "p", "n1")
        writing.wait_until_hit()
        if gone == "pod":
            live.delete("p")
        else:
            live.api.delete(dra.CLAIMS, "p")
        writing.lift()
        assert error.result()
    live.start_scheduler()
    assert live.devices_of("q") == ["n1/gpu-0"]
    live.check(pending=["p"] if gone == "claim" else [])


def test_device_is_given_to_nobody_while_a_write_for_a_deleted_pod_is_on_its_way(dra_live: DraLive) -> None:
    """The write outlasts the time for which the device of a deleted pod is waited for."""
    live = dra_live
    writing = live.tap().delay(r"^PATCH \S+/resourceclaims/p/status.*results")
    one_card(live, *dra.claiming("q", dra.request()))
    assert live.filter("p", "n1")
    with ThreadPoolExecutor(1) as binds:
        error = binds.submit(live.bind, "p", "n1")
        writing.wait_until_hit()
        live.delete("p")
        wait_for("room for q", lambda: live.filter("q", "n1"))
        refusal = live.bind("q", "n1")
        writing.lift()
        assert "has taken its room" in refusal and error.result()
    live.start_scheduler()
    assert live.devices_of("q") == ["n1/gpu-0"]
    live.check()


def crash_in_bind(live: DraLive, name: str, write: str) -> Rule:
    """Kills the server while that write is on its way, in a bind of the pod to n1."""
    rule = live.tap().delay(write)
    wait_for(f"room for {name}", lambda: live.filter(name, "n1"))
    with ThreadPoolExecutor(1) as binds:
        binds.submit(live.bind, name, "n1")
        rule.wait_until_hit()
        spend(rule)
        live.server.process.kill()
    return rule


def test_write_of_a_crashed_server_cannot_allocate_a_device_that_its_successor_gave_out(
    dra_live: DraLive,
) -> None:
    """No undoing would succeed, so a second allocation of the card would stay to be seen."""
    live = dra_live
    live.tap().fail(CLEARING, 500)
    one_card(live, *dra.claiming("q", dra.request(), priority=100))
    late = crash_in_bind(live, "p", r"^PATCH \S+/resourceclaims/p/status.*results")
    live.restart_server()
    assert live.filter("q", "n1") and not live.bind("q", "n1")
    late.lift()
    live.tap().wait_until_answered()
    assert allocated(live) == ["q"]


def test_nobody_is_evicted_beside_a_device_that_a_crash_left_allocated(dra_live: DraLive) -> None:
    live = dra_live
    live.tap()
    bystander = dra.resident("bystander", 10, "n2", dra.request(), [dra.result("n2", "gpu-0")])
    one_card(live, plain_node("n2"), dra.gpu_slice("n2", 1), *bystander)
    crash_in_bind(live, "p", r"^POST \S+/pods/p/binding")
    live.add(*dra.claiming("q", dra.request(), priority=100))
    live.restart_server()
    assert live.filter("q", "n1", "n2") == ["n1"] and not live.bind("q", "n1")
    live.check(pending=["p"])


def test_hold_outlasts_the_claim_of_extended_resources_that_a_crash_left(dra_live: DraLive) -> None:
    """The rival has the same priority, so nothing but the hold keeps it from the room that p has paid for."""
    live = dra_live
    live.tap()
    victim = dra.resident("a", 10, "n1", dra.request(), [dra.result("n1", "gpu-0")])
    live.add(*dra.classes(GPU), plain_node("n1"), dra.gpu_slice("n1", 1), *victim)
    live.add(objects.pod("p", gpus=1, priority=100), *dra.claiming("rival", dra.request(), priority=100))
    live.start_server()
    crash_in_bind(live, "p", r"^POST \S+/pods/p/binding")
    live.restart_server()
    wait_for("the claim to go", lambda: len(live.api.list(dra.CLAIMS)) == 2)
    assert not live.filter("rival", "n1")
    assert live.filter("p", "n1") and not live.bind("p", "n1")
    live.check(evicted=["a"], pending=["rival"])


def test_standby_starts_the_rest_of_a_gang_whose_writes_arrive_late(
    dra_live: DraLive, processes: Processes
) -> None:
    """The leader dies with w0 bound, the Binding of w1 on its way, and the allocation of w2's own claim."""
    live, names = dra_live, ["w0", "w1", "w2"]
    live.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 4), dra.channel_slice("n1"))
    for card, name in enumerate("abcd"):
        live.add(*dra.resident(name, 10 + card, "n1", dra.request(), [dra.result("n1", f"gpu-{card}")]))
    members = [dra.pod(name, ["domain", name], priority=100) for name in names]
    SPELLINGS["kueue"]("workers", len(members), members)
    live.add(dra.claim("domain", dra.request(dra.CHANNEL)), *(dra.claim(n, dra.request()) for n in names))
    config = {"kubernetes": {"dra": True, "leaseTime": "5s"}}
    with contextlib.closing(Replicas(live, processes, config)) as replicas:
        leader = replicas.leader()
        late = [
            leader.tap.delay(r"^POST \S+/pods/w1/binding"),
            leader.tap.delay(r"^PATCH \S+/resourceclaims/w2/status.*results"),
        ]
        live.start_scheduler()
        live.add(*members)
        for rule in late:
            rule.wait_until_hit()
        live.node_of("w0")
        leader.server.process.kill()
        live.add(*dra.claiming("rival", dra.request(), priority=5))
        given = {name: live.devices_of(name) for name in names}
        assert {device for own in given.values() for device in own} == {
            f"n1/{device}" for device in ("channel-0", "gpu-0", "gpu-1", "gpu-2")
        }
        for rule in late:
            rule.lift()
        leader.tap.wait_until_answered()
        assert given == {name: live.devices_of(name) for name in names}
        live.check(evicted=["a", "b", "c"], pending=["rival"])
