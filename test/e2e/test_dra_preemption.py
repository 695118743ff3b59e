"""On random full clusters with claims, urgent pods and gangs start with the cheapest victims.

CARDROOM_CASES sets how many pods there are, and as many gangs. CARDROOM_SEED is the seed of the first.
`scripts/bench claims` plays 100 of each, and the same under kube-scheduler alone.
"""

import copy
import os

import pytest

from harness import dra, objects
from harness.api import Json
from harness.dra_audit import Ledger, problems_at_rest
from harness.dra_contest import Contest, audited
from harness.dra_live import DraLive
from harness.random_claim_cases import random_case
from harness.waiting import TIMEOUT

CASES = int(os.environ.get("CARDROOM_CASES", 4))
FIRST_SEED = int(os.environ.get("CARDROOM_SEED", 0))


@pytest.mark.parametrize("scheduler", ["kube-scheduler", "koord-scheduler"])
def test_urgent_pods_and_gangs_start_with_the_cheapest_victims(dra_live: DraLive, scheduler: str) -> None:
    koord = scheduler == "koord-scheduler"
    seeds = range(FIRST_SEED + koord * CASES, FIRST_SEED + (1 + koord) * CASES)
    contest = Contest(dra_live, [random_case(seed, gang=gang) for seed in seeds for gang in (False, True)])
    if koord:
        dra_live.start_koord(*contest.given)
    else:
        dra_live.start(*contest.given)
    with audited(dra_live.api) as problems:
        contest.submit()
        contest.wait(patience=TIMEOUT)
    assert problems == []
    evicted = contest.evicted()
    assert {name: verdict for name, verdict in contest.verdicts().items() if verdict} == {}
    dra_live.check(evicted=evicted)


SLICES = [dra.gpu_slice("whole"), dra.shared_slice("shared"), *dra.mig_slices("mig")]


def holder(name: str, result: Json) -> list[Json]:
    """A claim, and then its pod."""
    bodies = dra.resident(name, 0, result["pool"], dra.request(), [result])
    bodies[1]["metadata"]["uid"] = f"claim-{name}"
    return bodies[::-1]


def with_status(claim: Json, **fields: object) -> Json:
    return claim | {"status": claim["status"] | fields}


CLAIM, POD = holder("a", dra.result("whole", "gpu-0"))
OTHER_CLAIM = holder("b", dra.result("whole", "gpu-0"))[0]
SHARE = holder("a", dra.share_result("shared", "16Gi"))
PART = holder("a", dra.result("mig", dra.mig_name("3g.20gb", 0)))
FINISHED = POD | {"status": {"phase": "Failed"}}
FREED = with_status(CLAIM, allocation=None, reservedFor=None)


@pytest.mark.parametrize(
    "history, problem",
    [
        ([CLAIM, POD, FINISHED, FREED, OTHER_CLAIM], ""),
        ([CLAIM, OTHER_CLAIM, FREED], "gpu-0 is given out 2 times"),
        ([CLAIM, POD, FREED, OTHER_CLAIM], "a on whole has the claim a, which is not allocated"),
        ([POD, CLAIM], "which is not allocated"),
        ([with_status(CLAIM, reservedFor=[]), POD], "is not reserved for it"),
        ([CLAIM, objects.running(dra.pod("a", ["a"]), "mig")], "is allocated on {'whole'}"),
        ([*SHARE, *holder("b", dra.share_result("shared", "8Gi"))], ""),
        ([*SHARE, *holder("b", dra.share_result("shared", "9Gi"))], "16Gi + 9Gi of 24Gi memory"),
        ([*PART, *holder("b", dra.result("mig", dra.mig_name("1g.5gb", 4)))], ""),
        ([*PART, *holder("b", dra.result("mig", dra.mig_name("1g.5gb", 3)))], "memory-slice-3 is exceeded"),
    ],
)
def test_the_audit_judges_a_history(history: list[Json], problem: str) -> None:
    ledger = Ledger(SLICES)
    for version, body in reversed(list(enumerate(copy.deepcopy(body) for body in history))):
        body["metadata"]["resourceVersion"] = str(version)
        ledger.see("MODIFIED", body)
    assert [problem in found for found in ledger.problems()] == [True] * bool(problem)


def test_the_audit_finds_a_leak() -> None:
    assert problems_at_rest(SLICES, [CLAIM], [POD]) == []
    assert problems_at_rest(SLICES, [CLAIM], [FINISHED]) == ["a is allocated for no bound pod"]
