"""Carrying a plan out while requests fail, watches break and programs restart."""

import json
import time

import pytest

from harness import objects
from harness.api import BUDGETS, PODS, Api, Json, ignoring
from harness.gangs import POLICY_CRD, policy
from harness.live import HOLD, Live, deletion, hold_of, resident, urgent
from harness.objects import card_id, condition, hami_node, holds, plain_node, pod
from harness.programs import by_pod, ctl
from harness.proxy import Proxy
from harness.waiting import wait_for

HARD_BUDGETS = {"preemption": {"hardBudgets": True}}


def two_cards() -> list[Json]:
    """a is the cheaper victim."""
    return [hami_node("n1"), resident("a", 10), resident("b", 20, card=1)]


def test_nobody_is_evicted_until_the_hold_is_written(live: Live) -> None:
    tap = live.tap()
    storing = tap.fail(f"^PATCH .*{HOLD}", 500)
    live.kubelet.termination_delay = None
    live.start(*two_cards(), urgent())
    storing.wait_until_hit(3)
    to_the_victim = r"^\S+ \S+/pods/a(?!.*cardroom.io/Allocation)"
    assert tap.written(to_the_victim) == []
    storing.lift()
    live.wait_until_terminating("a")
    record = hold_of(live.pod("p"))
    assert (record["version"], record["node"], record["cards"][0]["id"]) == (1, "n1", card_id("n1", 0))
    assert [victim["uid"] for victim in record["victims"]] == [live.pod("a")["metadata"]["uid"]]
    assert [line.split()[0] for line in tap.written(to_the_victim)] == ["PATCH", "DELETE"]
    live.kubelet.end("a")
    live.check(evicted=["a"])


@pytest.mark.parametrize("moment", ["before the eviction", "while the victim exits", "after its exit"])
def test_hold_survives_a_crash(live: Live, moment: str) -> None:
    """After the crash there is a cheaper victim, and a rival for the room that asks first."""
    live.kubelet.termination_delay = None
    deleting = live.tap().fail(deletion(), 500)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    deleting.wait_until_hit()
    if moment != "before the eviction":
        deleting.lift()
        live.wait_until_terminating("a")
    live.scheduler.kill()
    live.server.process.kill()
    deleting.lift()
    live.add(hami_node("n2", 1), resident("cheaper", 5, node="n2"), pod("rival", mib=16000, priority=5))
    if moment == "after its exit":
        live.kubelet.end("a")
    live.restart_server()
    assert not live.filter("rival", "n1")
    live.kubelet.termination_delay = 0
    live.start_scheduler()
    assert live.node_of("p") == "n1"
    live.check(evicted=["a"], pending=["rival"])


def test_restored_hold_has_its_cost_and_proof(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1), resident("a", 10, mib=8000), resident("b", 20, mib=8000), urgent())
    live.wait_until_terminating("a", "b")
    (before,) = live.server.reservations()
    live.kubelet.end("a")
    live.restart_server()
    (after,) = live.server.reservations()
    for field in ("victim_count", "highest_priority", "gpu_share_millis"):
        assert after["cost"][field] == before["cost"][field]
    assert "no cheaper plan exists" in after["reason"]
    assert "beats" not in live.ctl("explain", "p").out


def test_stored_hold_is_checked_when_it_is_read_back(live: Live) -> None:
    """It is moved to a pod that may not evict its victim."""
    deleting = live.tap().fail("^PATCH .*DisruptionTarget", 500)
    live.start(hami_node("n1", 1), resident("a", 10), urgent(), pod("q", mib=16000, priority=10))
    deleting.wait_until_hit()
    live.server.process.kill()
    live.tap().wait_until_answered()
    deleting.lift()
    stored = condition(live.pod("p"), HOLD) or {}
    record = json.loads(stored["message"]) | {"uid": live.pod("q")["metadata"]["uid"]}
    forged = {"status": {"conditions": [stored | {"message": json.dumps(record)}]}}
    live.delete("p")
    live.api.patch(PODS, "q", forged, subresource="status", strategic=True)
    live.restart_server()
    live.wait_for_log("its stored hold was not taken up")
    live.check(pending=["q"])


@pytest.mark.parametrize("config", [{}, HARD_BUDGETS], ids=["delete", "eviction"])
def test_pod_that_takes_the_victims_name_is_not_evicted(live: Live, config: Json) -> None:
    evicting = live.tap().delay(r"^DELETE |/eviction")
    live.start(hami_node("n1", 1), plain_node("n2"), resident("a", 10), config=config)
    live.add(urgent())
    evicting.wait_until_hit()
    live.delete("a")
    live.add(resident("a", 10, node="n2", mib=0))
    evicting.lift()
    live.tap().wait_until_answered()
    live.check()


def test_hard_budgets_use_the_eviction_api(live: Live) -> None:
    tap = live.tap()
    live.kubelet.termination_delay = None
    served = [resident(f"s{card}", 10 + card, card=card, app="s") for card in range(2)]
    live.start(hami_node("n1"), *served, objects.budget("s", {"app": "s"}, 1, pods=2), config=HARD_BUDGETS)
    live.add(urgent("p"), urgent("q"))
    live.wait_until_terminating("s0")
    assert holds(live.pod("s0"), "DisruptionTarget")
    assert live.api.get(BUDGETS, "s")["status"]["disruptionsAllowed"] == 0
    live.kubelet.end("s0")
    live.wait_until_refused("q", "budget")
    live.check(evicted=["s0"], pending=["q"])
    assert (len(tap.written("/eviction")), tap.written(deletion())) == (1, [])


def test_budget_that_closed_unseen_refuses_and_another_victim_goes(live: Live) -> None:
    lag = live.tap().delay(r"^EVENT \S+/poddisruptionbudgets.*MODIFIED")
    live.start(*two_cards(), objects.budget("a", {"app": "a"}, 1), config=HARD_BUDGETS)
    live.api.patch(BUDGETS, "a", {"status": {"disruptionsAllowed": 0}}, subresource="status")
    lag.wait_until_hit()
    live.add(urgent())
    live.check(evicted=["b"])


@pytest.mark.parametrize("takes_effect", [False, True], ids=["request lost", "reply lost"])
def test_failed_eviction_is_retried(live: Live, takes_effect: bool) -> None:
    deleting = live.tap().fail(deletion(), 503, takes_effect=takes_effect)
    live.start(*two_cards(), urgent())
    deleting.wait_until_hit(1 if takes_effect else 3)
    deleting.lift()
    live.check(evicted=["a"])


def test_refused_eviction_leads_to_a_new_plan(live: Live) -> None:
    live.tap().fail(deletion("a"), 403)
    live.start(*two_cards(), urgent())
    live.check(evicted=["b"])


@pytest.mark.parametrize("config", [{}, HARD_BUDGETS], ids=["delete", "eviction"])
def test_nobody_goes_in_vain_beside_a_victim_that_cannot_be_evicted(live: Live, config: Json) -> None:
    """Both halves of the card must go. Admission protects one of them."""
    about = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "keep"}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["*"],
        "operations": ["DELETE", "CREATE"],
        "resources": ["pods", "pods/eviction"],
    }
    by_others = "!request.userInfo.username.endsWith(':cardroom-server') || request.name != 'stuck'"
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": by_others}]}
    live.add({**about, "kind": "ValidatingAdmissionPolicy", "spec": spec})
    live.add(
        {
            **about,
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": "keep", "validationActions": ["Deny"]},
        }
    )
    live.add(hami_node("n1", 1), resident("stuck", 10, mib=8000), resident("a", 10, mib=8000))

    def protected() -> bool:
        with ignoring(422):
            as_server.call("DELETE", PODS.path("default", "stuck"), {"dryRun": ["All"]})
            return False
        return True

    as_server = Api(live.cluster.port, live.cluster.ca, live.token)
    wait_for("the admission policy to take effect", protected)
    live.start(urgent(), config=config)
    live.wait_for_log("dropped: cannot evict default/stuck")
    live.wait_until_refused("p", "would not make room")
    live.check(pending=["p"])


def test_deleted_preemptor_stops_its_remaining_evictions(live: Live) -> None:
    deleting = live.tap().fail(deletion("b"), 503)
    live.start(hami_node("n1", 1), resident("a", 10, mib=8000), resident("b", 10, mib=8000), urgent())
    deleting.wait_until_hit()
    live.api.wait_until_gone(PODS, "a")
    live.delete("p")
    live.wait_until("b", "no longer a victim", lambda b: not holds(b, "DisruptionTarget"))
    deleting.lift()
    live.add(pod("a2", mib=8000, priority=10))
    live.check(evicted=["a"])


def test_stale_server_is_not_ready_and_evicts_nobody(live: Live, proxy: Proxy) -> None:
    live.add(*two_cards())
    live.start_server(config={"kubernetes": {"staleAfter": "3s"}}, url=f"https://127.0.0.1:{proxy.port}")
    live.add(urgent())
    proxy.black_hole()
    live.shim.process.wait_until("not being ready", lambda: live.shim.request("GET", "/readyz")[0] == 503)
    live.start_scheduler()
    live.wait_until_refused("p", "out of date")
    # By the old picture a would go.
    live.delete("b")
    proxy.heal()
    proxy.cut()
    live.check()


def test_server_is_not_ready_before_its_first_list(live: Live) -> None:
    listing = live.tap().delay("^GET /apis/policy/v1/poddisruptionbudgets")
    live.add(*two_cards(), objects.budget("a", {"app": "a"}, 0), urgent())
    live.start_server(ready=False)
    live.start_scheduler()
    live.wait_until_refused("p", "poddisruptionbudgets.policy have not been listed yet")
    assert live.shim.request("GET", "/readyz")[0] == 503
    listing.lift()
    live.check(evicted=["b"])


def test_nobody_is_evicted_by_a_picture_whose_watch_is_broken(live: Live) -> None:
    watching = live.tap().fail(r"^GET /api/v1/pods\?.*watch=", 500)
    live.start(*two_cards())
    watching.wait_until_hit()
    live.delete("b")
    live.add(urgent())
    live.wait_until_refused("p", "the watch of pods is interrupted")
    watching.lift()
    live.check()


@pytest.mark.parametrize("outage", ["broken watch", "restarted API server"])
def test_delete_during_an_outage_is_not_lost(live: Live, proxy: Proxy, outage: str) -> None:
    """A restart also expires the watch's resource version. The new pod has the old one's name."""
    live.add(hami_node("n1", 1), resident("a", 200))
    live.start_server(config={"kubernetes": {"staleAfter": "10m"}}, url=f"https://127.0.0.1:{proxy.port}")
    proxy.cut(refuse_new=True)
    live.delete("a")
    live.add(pod("a", mib=16000, priority=10))
    if outage == "restarted API server":
        live.cluster.restart_api_server()
    proxy.heal()
    if outage == "restarted API server":
        live.wait_for_log("watching pods: too old resource version")
    live.start_scheduler()
    live.node_of("a")
    live.add(pod("q", mib=16000, priority=10))
    live.wait_until_refused("q")
    live.add(urgent())
    live.check(evicted=["a"], pending=["q"])


@pytest.mark.parametrize("name", ["q", "p"], ids=["gone", "its name is taken"])
def test_card_of_a_pod_that_came_and_went_unseen_is_waited_for(live: Live, name: str) -> None:
    """The server binds p while its watch of pods is down, and the next list lacks that pod."""
    tap = live.tap()
    tap.fail(r"^GET /api/v1/pods\?.*watch=", 410)
    live.add(hami_node("n1", 1), urgent())
    live.start_server()
    listing = tap.delay(r"^GET /api/v1/pods\?(?!.*watch=)")
    listing.wait_until_hit()
    assert live.filter("p", "n1") and not live.bind("p", "n1")
    live.node_of("p")
    live.delete("p")
    live.add(urgent(name))
    listed = time.monotonic()
    listing.lift()
    wait_for("the card to be free", lambda: live.filter(name, "n1"))
    assert time.monotonic() - listed >= 2, "a kubelet gives the containers of p that long"
    assert not live.bind(name, "n1")
    live.check()


def test_dry_run_and_cardroomctl_report_the_plan_and_write_nothing(live: Live) -> None:
    tap = live.tap()
    live.rights.revoke_writes()
    live.cluster.install_crds(POLICY_CRD)
    live.add(*two_cards(), hami_node("n2", 1, card_mib=8000), policy(), urgent(), pod("fits", mib=4000))
    live.start_server("--dry-run")
    live.wait_for_log("default/p.*dry run")
    live.start_scheduler()
    assert "default/a" in live.wait_until_refused("p", "dry run")
    live.wait_until_refused("fits", "dry run")
    plans = {plan["pod"]: plan for plan in live.ctl("plans", "-o", "json").json()["plans"]}
    assert plans["default/p"]["state"] == "DRY_RUN"
    assert "runs dry" in live.ctl("approve", plans["default/p"]["id"]).err
    assert "runs dry" in live.bind("fits", "n2")

    source = ("--kubeconfig", live.kubeconfig)
    planned = ctl("plan", *source, "-o", "json")
    assert (by_pod(planned)["default/p"]["victims"], planned.err) == (["default/a"], "")
    assert "default/b" in ctl("cards", *source).out
    assert "default/a" in ctl("explain", "p", *source).out
    assert live.server.process.stop() == 0
    assert tap.writes == []
    live.check(pending=["p", "fits"])
