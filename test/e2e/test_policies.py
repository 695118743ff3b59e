"""PreemptionPolicy: its schema on a real API server, and each field through `cardroomctl plan`."""

import subprocess
from pathlib import Path

import pytest

from harness.api import ApiError, Json
from harness.control_plane import ControlPlane
from harness.dialects import HAMI, terminating
from harness.gangs import POLICIES, POLICY_CRD, policy
from harness.processes import ROOT, tool
from harness.programs import as_list, by_pod, ctl, plan, victims_of

EXAMPLE = ROOT / "examples" / "preemption-policy.yaml"


def situation() -> list[Json]:
    """For p, which has waited ten minutes, a and b go, or else c, or else d. All have run five minutes."""
    a, b = (HAMI.running(name, 8000, 10) for name in "ab")
    c, d = HAMI.running("c", 16000, 20, card=1), HAMI.running("d", 16000, 30, card=2)
    a["metadata"]["namespace"] = c["metadata"]["namespace"] = "lab"
    b["spec"]["terminationGracePeriodSeconds"] = 300
    marked = HAMI.running("marked", 16000, 1, card=3)
    marked["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
    p = HAMI.pending("p", 16000, 100)
    p["metadata"]["labels"]["team"] = "vision"
    return [*HAMI.node("n1", 4), a, b, c, d, marked, p]


CHEAPEST = ["b", "lab/a"]


@pytest.mark.parametrize(
    ("specs", "victims"),
    [
        ([{}], CHEAPEST),
        ([{"mode": "Never"}], []),
        ([{"mode": "Never", "preemptors": {"namespaces": ["lab"]}}], CHEAPEST),
        ([{"mode": "Never", "preemptors": {"selector": {"matchLabels": {"team": "speech"}}}}], CHEAPEST),
        (
            [
                {
                    "mode": "Never",
                    "preemptors": {
                        "namespaces": ["default"],
                        "selector": {"matchLabels": {"team": "vision"}},
                    },
                }
            ],
            [],
        ),
        ([{"minWait": "5m"}], CHEAPEST),
        ([{"minWait": "1h"}], []),
        ([{"maxVictims": 1}], ["lab/c"]),
        ([{"maxVictims": 0}], []),
        ([{"minVictimRuntime": "1m"}], CHEAPEST),
        ([{"minVictimRuntime": "1h"}], []),
        ([{"allowCrossNamespace": False}], ["d"]),
        ([{"protectedPods": [{"selector": {"matchLabels": {"app": "b"}}}]}], ["lab/c"]),
        ([{"protectedPods": [{"namespaces": ["lab"]}]}], ["d"]),
        ([{"doNotPreemptNamespaces": ["default"]}], CHEAPEST),
        ([{"doNotPreemptNamespaces": ["lab"]}], ["marked"]),
        ([{"doNotPreemptNamespaces": []}], ["marked"]),
        ([{"maxExitTime": "1m"}], ["lab/c"]),
        ([{"maxVictims": 5}, {"maxVictims": 1}], ["lab/c"]),
        ([{"mode": "Never"}, {"mode": "Automatic"}], []),
        ([{"doNotPreemptNamespaces": []}, {}], CHEAPEST),
    ],
    ids=str,
)
def test_field(specs: list[Json], victims: list[str]) -> None:
    policies = [policy(f"policy-{index}", **spec) for index, spec in enumerate(specs)]
    decision = plan(*situation(), *policies)["default/p"]
    assert (decision["outcome"], victims_of(decision)) == ("PREEMPT" if victims else "UNSCHEDULABLE", victims)
    assert decision["needsApproval"] is False


def test_plan_on_approval_shows_its_victims() -> None:
    decision = plan(*situation(), policy(mode="OnApproval"))["default/p"]
    assert (decision["needsApproval"], victims_of(decision)) == (True, CHEAPEST)


def test_long_exit_is_not_waited_for() -> None:
    bodies = [
        *HAMI.node("n1", 2),
        terminating(HAMI.running("slow", 16000)),
        HAMI.running("a", 16000, 10, card=1),
        HAMI.pending("p", 16000, 100),
    ]
    assert plan(*bodies)["default/p"]["outcome"] == "WAIT"
    assert victims_of(plan(*bodies, policy(maxExitTime="10m"))["default/p"]) == ["a"]


@pytest.mark.parametrize(("namespace", "victims"), [("default", []), ("lab", CHEAPEST)])
def test_broken_policy_stops_what_it_selects(namespace: str, victims: list[str]) -> None:
    broken = policy(preemptors={"namespaces": [namespace]}, maxVictim=1)
    ran = ctl("plan", "--snapshot", "-", "-o", "json", stdin=as_list([*situation(), broken]))
    decision = by_pod(ran)["default/p"]
    assert "PreemptionPolicy rules: spec.maxVictim: unknown field" in ran.err
    assert victims_of(decision) == victims
    assert victims or "PreemptionPolicy rules is broken: spec.maxVictim" in decision["reason"]


def test_crd_on_a_real_api_server(cluster: ControlPlane, tmp_path: Path) -> None:
    def kubectl(*arguments: str | Path) -> str:
        command = [
            tool("kubectl"),
            f"--kubeconfig={cluster.kubeconfig}",
            f"--cache-dir={tmp_path}",
            *arguments,
        ]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    cluster.install_crds(POLICY_CRD)
    kubectl("create", "-f", EXAMPLE)
    status = {"conditions": [{"type": "Valid", "status": "True"}]}
    assert "status" not in cluster.api.patch(POLICIES, "research", {"status": status})
    cluster.api.patch(POLICIES, "research", {"status": status}, subresource="status")
    header, row = (line.split() for line in kubectl("get", "preemptionpolicies").splitlines())
    assert header == ["NAME", "MODE", "MIN-WAIT", "MAX-VICTIMS", "VALID", "AGE"]
    assert row[:5] == ["research", "OnApproval", "5m", "16", "True"]

    # What the API server adds and keeps is all that the strict reader knows.
    cluster.api.create(policy(maxVictims=1))
    stored = kubectl("get", "preemptionpolicies", "-o", "yaml")
    ran = ctl("plan", "--snapshot", "-", "-o", "json", stdin=f"{stored}---\n{as_list(situation())}")
    assert (ran.err, victims_of(by_pod(ran)["default/p"])) == ("", ["lab/c"])

    for field, value in [
        ("mode", "Sometimes"),
        ("minWait", "5 minutes"),
        ("minVictimRuntime", "-1m"),
        ("maxExitTime", 30),
        ("maxVictims", -1),
        ("doNotPreemptNamespaces", ["Not A Name"]),
        ("protectedPods", [{"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}]),
        ("maxVictim", 1),
    ]:
        with pytest.raises(ApiError, match=rf"spec\.{field}\b"):
            cluster.api.call(
                "POST", f"{POLICIES.path()}?fieldValidation=Strict", policy("bad", **{field: value})
            )
