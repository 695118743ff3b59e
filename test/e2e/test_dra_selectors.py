"""For each CEL selector that the API server takes, kube-scheduler and `cardroomctl plan` agree on whether
it is true, false or an error on a device.

CARDROOM_PODS sets the number of random selectors, and CARDROOM_SEED the seed of the first.
"""

import os
from collections import Counter
from typing import NamedTuple

from harness import dra, objects
from harness.api import PODS, ApiError, Json, ignoring
from harness.control_plane import DRA_GATES, ControlPlane
from harness.live import refusal_of
from harness.processes import Processes
from harness.programs import plan
from harness.random_selectors import DRIVER, Selectors, devices
from harness.scheduler import start_scheduler
from harness.waiting import TIMEOUT

COUNT = int(os.environ.get("CARDROOM_PODS", 400))
FIRST_SEED = int(os.environ.get("CARDROOM_SEED", 0))

NODES = [device["name"] for device in devices()]

# Tried on the first device. `@` stands for the driver's attributes.
CORNERS = [
    "@.up",
    "@.index",
    "@.none || true",
    "@.none || false",
    "@.index && false",
    "!!@.index == 3",
    "@.version == '8.0.0'",
    "'8.0.0' == @.version",
    "@.version != '8.0.0'",
    "@.version in ['8.0.0']",
    "@.version in [device.driver]",
    "[@.version] == ['8.0.0']",
    "@.version in ['8.0.0'] || true",
    "true || @.version in ['8.0.0']",
    "@.version in [int('3')]",
    "cel.bind(x, @.version in ['8.0.0'], true)",
    "cel.bind(l, ['8.0.0'], @.version in l)",
    "cel.bind(t, '8.0.0', @.version in [t])",
    "@.none in []",
    "cel.bind(l, [], @.none in l)",
    "@.index in @",
    "@.version in @",
    "@[?@.index].orValue(true)",
    "@[?@.version].orValue(true)",
    "has(device.attributes[@.index].up)",
    "has(device.attributes[@.version].up)",
    "has(device.capacity[@.up].memory)",
    "has(device.attributes.none)",
    "has(device.attributes[?'none'].up)",
    "has(device.driver)",
    "'none' in device.attributes",
    "cel.bind(x, @.none, true)",
    "cel.bind(d, device, d.driver != '')",
    "cel.bind(o, @.?none, o.orValue(true))",
    "cel.bind(p, '^g', matches(@.type, p))",
    "(true ? @.?none : @.?up).orValue(true)",
    "quantity('Ki') == quantity('.')",
    "quantity('1e27').isGreaterThan(quantity('999999999999999999999999999'))",
    "int('+3') == 003 // A comment.",
    "'\\xe9\\351' == 'éé' && '''a\r\nb''' == 'a\\nb'",
]


class Case(NamedTuple):
    name: str
    node: str
    expression: str

    def claim_and_pod(self) -> list[Json]:
        """With admin access no claim takes the device from another."""
        request = dra.request(DRIVER, where=[self.expression], adminAccess=True)
        pod = dra.pod(self.name, [self.name], namespace=dra.ADMIN_NAMESPACE)
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": self.node}
        return [dra.claim(self.name, request, namespace=dra.ADMIN_NAMESPACE), pod]


def all_cases() -> list[Case]:
    corners = [corner.replace("@", f"device.attributes['{DRIVER}']") for corner in CORNERS]
    seeds = range(FIRST_SEED, FIRST_SEED + COUNT)
    return [Case(f"corner-{i}", NODES[0], corner) for i, corner in enumerate(corners)] + [
        Case(f"seed-{seed}", NODES[seed % 3 // 2], Selectors(seed).selector()) for seed in seeds
    ]


def node_with(device: Json) -> list[Json]:
    node = objects.plain_node(device["name"])
    for amounts in ("capacity", "allocatable"):
        node["status"][amounts]["pods"] = "1M"
    return [node, dra.resource_slice(device["name"], DRIVER, [device])]


def is_stored(cluster: ControlPlane, case: Case) -> bool:
    """The API server refuses lists of mixed types, and what it estimates to be too costly."""
    try:
        cluster.add(*case.claim_and_pod())
    except ApiError as error:
        assert error.code == 422 and "cel.expression" in str(error), error
        assert "expected type" in str(error) or "exceeds cost limit" in str(error), error
        return False
    return True


def by_scheduler(cluster: ControlPlane, processes: Processes) -> dict[str, str]:
    backoff = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
    scheduler = start_scheduler(processes, cluster, [], [f"--feature-gates={DRA_GATES}"], **backoff)
    scheduler.wait_until(
        "trying every pod",
        lambda: all(map(refusal_of, cluster.api.list(PODS, fieldSelector="spec.nodeName="))),
        TIMEOUT + COUNT / 10,
    )

    def outcome(pod: Json) -> str:
        if pod["spec"].get("nodeName"):
            return "true"
        if "CEL runtime error" in refusal_of(pod):
            return "error"
        return "false" if "cannot allocate all claims" in refusal_of(pod) else refusal_of(pod)

    return {pod["metadata"]["name"]: outcome(pod) for pod in cluster.api.list(PODS)}


def by_cardroom(given: list[Json], cases: list[Case]) -> dict[str, str]:
    def outcome(decision: Json) -> str:
        if any(reason["code"] == "SELECTOR_FAILS" for reason in decision["reasons"]):
            return "error"
        return {"PLACE": "true", "UNSCHEDULABLE": "false"}.get(decision["outcome"], str(decision["reason"]))

    decisions = plan(*given, *(body for case in cases for body in case.claim_and_pod()))
    return {pod.partition("/")[2]: outcome(decision) for pod, decision in decisions.items()}


def test_selectors_mean_what_they_do_in_kubernetes(cluster: ControlPlane, processes: Processes) -> None:
    with ignoring(409):
        cluster.api.create(dra.admin_namespace())
    given = [dra.device_class(DRIVER), *(body for device in devices() for body in node_with(device))]
    cluster.add(*given)
    drawn = all_cases()
    cases = [case for case in drawn if is_stored(cluster, case)]
    theirs, ours = by_scheduler(cluster, processes), by_cardroom(given, cases)

    tally = Counter(theirs.values())
    print(f"{len(drawn) - len(cases)} refused by the API server; {dict(tally)}")
    differences = [case for case in cases if theirs[case.name] != ours[case.name]]
    for case in differences:
        print(f"{case.name} on {case.node}: {theirs[case.name]}, ours {ours[case.name]}: {case.expression}")
    assert [case.name for case in differences] == [], "their details are in the captured output"
    assert cases[: len(CORNERS)] == drawn[: len(CORNERS)], "the API server takes every corner"
    assert min(tally[outcome] for outcome in ("true", "false", "error")) > len(drawn) / 10
