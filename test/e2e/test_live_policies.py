"""PreemptionPolicies and approvals on a real API server, under a stock kube-scheduler."""

import json
import time
from datetime import datetime, timedelta

import pytest

from harness.api import PODS, Api, ApiError, Json
from harness.gangs import POLICIES, POLICY_CRD, policy
from harness.koordinator import annotated_gang
from harness.live import HOLD, Live, deletion, resident, urgent
from harness.objects import card_id, condition, hami_node, holds, pod
from harness.processes import Processes, built
from harness.waiting import wait_for


def start(live: Live, *policies: Json) -> None:
    """a is the cheapest victim, then b, then c."""
    live.cluster.install_crds(POLICY_CRD)
    victims = [resident(name, 10 + card, card=card) for card, name in enumerate("abc")]
    live.start(hami_node("n1", 3), *victims, *policies)


def test_never_evicts_nobody_until_it_becomes_automatic(live: Live) -> None:
    start(live, policy(mode="Never"), policy("lenient", mode="Automatic"))
    live.add(urgent())
    live.wait_until_refused("p", "PreemptionPolicy rules")
    live.check(pending=["p"])
    live.api.patch(POLICIES, "rules", {"spec": {"mode": "Automatic"}})
    live.check(evicted=["a"])


def test_pod_is_woken_once_it_has_waited_long_enough(live: Live) -> None:
    live.kubelet.termination_delay = None
    start(live, policy(minWait="3s"))
    live.add(urgent())
    live.wait_until_terminating("a")
    created = live.pod("p")["metadata"]["creationTimestamp"]
    evicted = (condition(live.pod("a"), "DisruptionTarget") or {})["lastTransitionTime"]
    assert datetime.fromisoformat(evicted) - datetime.fromisoformat(created) >= timedelta(seconds=3)
    live.kubelet.end("a")
    live.check(evicted=["a"])


def test_gang_evicts_nobody_until_it_is_approved(live: Live, processes: Processes) -> None:
    start(live, policy(mode="OnApproval"))
    watch = processes.start("watch", [built("cardroomctl"), "watch", "--server", live.server.address])
    members = [urgent("g0"), urgent("g1")]
    annotated_gang("g", 2, members)
    live.add(*members)
    plan = live.plan_for("a", "b")
    for name in ("g0", "g1"):
        live.wait_until_refused(name, f"plan {plan} awaits approval")
    live.check(pending=["g0", "g1"])

    watch.wait_for_output("Z  proposed")
    live.restart_server()
    assert live.plan_for("a", "b") == plan
    live.kubelet.termination_delay = None
    watch = processes.start("watch", [built("cardroomctl"), "watch", "--server", live.server.address])
    assert live.ctl("approve", plan).code == 0
    watch.wait_for_output(r"(?s)Z  approved.*Z  evicted.*Z  evicted")
    live.kubelet.termination_delay = 0
    live.check(evicted=["a", "b"])
    watch.wait_for_output(r"(?s)Z  evicted.*gang default/g is scheduled")
    assert live.ctl("plans", "-o", "json").json()["plans"] == []


@pytest.mark.parametrize("order", ["all", "backwards"])
def test_like_replicas_list_plans_that_can_all_be_approved(live: Live, order: str) -> None:
    start(live, policy(mode="OnApproval"))
    live.add(*(urgent(f"p{i}") for i in range(3)))

    def listed() -> list[str]:
        plans = live.ctl("plans", "-o", "json").json()["plans"]
        victims = [victim["pod"] for plan in plans for victim in plan["decision"]["victims"]]
        return [plan["id"] for plan in plans] if victims == ["default/a", "default/b", "default/c"] else []

    ids = wait_for("three plans", listed, describe=lambda: live.ctl("plans"))
    live.restart_server()
    assert wait_for("three plans", listed) == ids
    if order == "all":
        assert [plan["id"] for plan in live.ctl("approve", "--all", "-o", "json").json()["plans"]] == ids
    else:
        assert [live.ctl("approve", plan).err for plan in reversed(ids)] == ["", "", ""]
    live.check(evicted=["a", "b", "c"])
    assert live.ctl("approve", "--all").out == "No plan awaits approval.\n"
    assert live.ctl("approve").code == 2 and live.ctl("approve", "--all", ids[0]).code == 2


def test_replicas_that_share_cards_all_start_after_one_round_of_approval(live: Live) -> None:
    start(live, policy(mode="OnApproval"))
    live.add(*(urgent(f"p{i}", mib=8000) for i in range(4)))
    for name in ("p1", "p3"):
        live.wait_until_refused(name, "part of another plan")
    wait_for("two plans", lambda: len(live.ctl("plans", "-o", "json").json()["plans"]) == 2)
    assert live.ctl("approve", "--all").err == ""
    live.check(evicted=["a", "b"])


def test_approval_is_refused_once_the_victims_have_changed(live: Live) -> None:
    start(live, policy(mode="OnApproval"))
    live.add(urgent())
    shown = live.plan_for("a")
    live.api.patch(PODS, "a", {"metadata": {"annotations": {"volcano.sh/preemptable": "false"}}})
    current = live.plan_for("b")
    refused = live.ctl("approve", shown)
    assert refused.code == 1 and "changed" in refused.err
    live.wait_until_refused("p", f"plan {current} awaits approval")
    live.check(pending=["p"])
    assert live.ctl("approve", current).code == 0
    live.check(evicted=["b"])


def test_approval_does_not_carry_over_to_the_next_plan(live: Live) -> None:
    live.tap().fail(deletion("a"), 403)
    start(live, policy(mode="OnApproval"))
    live.add(urgent())
    assert live.ctl("approve", live.plan_for("a")).code == 0
    live.wait_until_refused("p", f"plan {live.plan_for('b')} awaits approval")
    live.check(pending=["p"])


def test_rejected_pod_says_why_and_still_takes_free_room(live: Live) -> None:
    start(live, policy(mode="OnApproval"))
    live.add(urgent())
    assert live.ctl("reject", live.plan_for("a"), "--reason", "not before noon").code == 0
    live.wait_until_refused("p", "was rejected: not before noon")
    live.check(pending=["p"])
    live.kubelet.finish("c")
    live.check()


def test_tenant_cannot_approve_by_editing_their_pod(live: Live) -> None:
    """The tenant may do what Kubernetes' role `edit` allows on pods."""
    rbac = "rbac.authorization.k8s.io"
    about: Json = {"apiVersion": f"{rbac}/v1", "metadata": {"name": "tenant", "namespace": "default"}}
    role = {**about, "kind": "Role", "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}]}
    subjects = [{"kind": "ServiceAccount", "name": "tenant"}]
    binding = {
        **about,
        "kind": "RoleBinding",
        "roleRef": {"kind": "Role", "name": "tenant"},
        "subjects": subjects,
    }
    live.add({**about, "apiVersion": "v1", "kind": "ServiceAccount"}, role, binding)
    tenant = Api(live.cluster.port, live.cluster.ca, live.cluster.service_account_token("tenant"))
    live.kubelet.termination_delay = None
    start(live, policy(mode="OnApproval", preemptors={"namespaces": ["default"]}))
    live.add(urgent())
    plan = live.plan_for("a")

    # A record as the server would write it once the plan is approved.
    card = {"id": card_id("n1", 0), "index": 0, "container": 0, "kind": 0, "memory": 16000 << 20, "cores": 0}
    uid, victim, now = (
        live.pod("p")["metadata"]["uid"],
        live.pod("a")["metadata"]["uid"],
        int(time.time() * 1000),
    )
    record = {
        "version": 1,
        "plan": plan,
        "uid": uid,
        "gang": "",
        "members": 1,
        "created": now,
        "expires": now + 10**6,
    }
    record |= {
        "node": "n1",
        "cards": [card],
        "wholeGpus": 0,
        "awaited": [victim],
        "victims": [{"uid": victim, "group": ""}],
    }
    status = {"conditions": [{"type": HOLD, "status": "True", "message": json.dumps(record)}]}
    marks = {
        "annotations": {HOLD: json.dumps(record), "cardroom.io/wake": plan},
        "labels": {"cardroom.io/approved": plan},
    }
    tenant.patch(PODS, "p", {"metadata": marks, "status": status})
    with pytest.raises(ApiError, match="403"):
        tenant.patch(PODS, "p", {"status": status}, subresource="status")
    with pytest.raises(ApiError, match="403"):
        tenant.patch(POLICIES, "rules", {"spec": {"mode": "Automatic"}})
    live.restart_server()
    assert live.plan_for("a") == plan
    live.check(pending=["p"])


def test_broken_policy_says_so_and_stops_only_what_it_selects(live: Live) -> None:
    protected = [{"selector": {"matchLabels": {"not a key": "x"}}}]
    start(live, policy(preemptors={"namespaces": ["team"]}, protectedPods=protected))
    broken = live.api.wait_for(POLICIES, "rules", "judged", lambda body: condition(body, "Valid"))
    valid = condition(broken, "Valid") or {}
    assert valid["status"] == "False" and "spec.protectedPods[0].selector" in valid["message"]
    live.add(pod("selected", mib=16000, priority=100, namespace="team"), urgent("other"))
    live.wait_until_refused("selected", "PreemptionPolicy rules is broken")
    live.check(evicted=["a"], pending=["selected"])

    live.api.patch(POLICIES, "rules", {"spec": {"protectedPods": None}})
    live.api.wait_for(POLICIES, "rules", "valid", lambda body: holds(body, "Valid"))
    live.check(evicted=["a", "b"])


def test_policy_that_arrives_with_its_crd_after_the_start_counts(live: Live) -> None:
    live.start(hami_node("n1", 1), resident("a", 10), config={"kubernetes": {"staleAfter": "6s"}})
    live.cluster.install_crds(POLICY_CRD)
    live.add(policy(mode="Never"))
    live.api.wait_for(POLICIES, "rules", "valid", lambda body: holds(body, "Valid"))
    live.add(urgent())
    live.wait_until_refused("p", "PreemptionPolicy rules")
    live.check(pending=["p"])


def test_server_that_may_not_read_policies_evicts_nobody(live: Live) -> None:
    live.tap().fail(r"^GET /apis/cardroom\.io/", 403)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    live.wait_until_refused("p", "may not read preemptionpolicies")
    live.check(pending=["p"])
