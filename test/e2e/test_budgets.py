"""Disruption budgets count as the real Eviction API counts them."""

import itertools
import json
from pathlib import Path

from harness.api import BUDGETS, NODES, PODS, ApiError, Json
from harness.control_plane import ControlPlane
from harness.live import resident
from harness.objects import budget, condition, hami_node, pod
from harness.programs import as_list, by_pod, ctl

STATES = ["ready", "unready", "silent", "pending"]
POLICIES = [None, "IfHealthyBudget", "AlwaysAllow"]
# How many are allowed, healthy and desired.
STATUSES = [(1, 3, 2), (0, 2, 2), (0, 1, 2), (0, 0, 0)]


def victim_in(state: str, name: str) -> Json:
    body = resident(name, 0, node=name)
    if state == "unready":
        (condition(body, "Ready") or {})["status"] = "False"
    if state in ("silent", "pending"):
        body["status"] |= {"conditions": [], "phase": "Pending" if state == "pending" else "Running"}
    return body


def api_allows(cluster: ControlPlane, name: str) -> bool:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        cluster.api.call("POST", PODS.path("default", name, "eviction") + "?dryRun=All", eviction)
    except ApiError as error:
        assert "disruption budget" in str(error) or "PodDisruptionBudget" in str(error), error
        return False
    return True


def test_hard_budgets_allow_what_the_api_server_allows(cluster: ControlPlane, tmp_path: Path) -> None:
    cases = {f"c{i}": case for i, case in enumerate(itertools.product(STATES, POLICIES, STATUSES, [1, 2]))}
    asking = []
    for name, (state, policy, (allowed, healthy, desired), copies) in cases.items():
        cluster.add(hami_node(name, 1), victim_in(state, name))
        for copy in range(copies):
            body = budget(f"{name}-{copy}", {"app": name}, allowed)
            body["spec"]["unhealthyPodEvictionPolicy"] = policy
            body["status"] |= {"currentHealthy": healthy, "desiredHealthy": desired}
            cluster.add(body)
        spec = {"priority": 100, "nodeSelector": {"kubernetes.io/hostname": name}}
        asking.append(pod(f"for-{name}", mib=16000, spec=spec))

    bodies = [
        {"apiVersion": kind.api_version, "kind": name, **body}
        for kind, name in ((NODES, "Node"), (PODS, "Pod"), (BUDGETS, "PodDisruptionBudget"))
        for body in cluster.api.list(kind)
    ]
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"preemption": {"hardBudgets": True}}))
    decisions = by_pod(
        ctl("plan", "--snapshot", "-", "--config", config, "-o", "json", stdin=as_list(bodies + asking))
    )
    ours = {case: decisions[f"default/for-{name}"]["outcome"] == "PREEMPT" for name, case in cases.items()}
    assert ours == {case: api_allows(cluster, name) for name, case in cases.items()}
    assert 20 < sum(ours.values()) < len(cases) - 20
