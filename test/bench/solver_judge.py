"""Compares Cardroom's plans for large gangs with those of OR-Tools' CP-SAT, in cost and in time.

A cost is the budget violations, the highest priority and the work lost. A star marks a plan that its side has
not proven optimal. The run fails if a plan is invalid, or if one side's plan refutes the other's claim.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import grpc

from callers import field
from figures import scratch, wait_until_idle
from harness.api import Json
from harness.programs import Server
from solver_cases import Case, generate
from solver_rules import Cost, Placement, Wrong, require, verified_cost
from solver_snapshot import CONFIG_FOR_HARD_BUDGETS, MEMBER, plan_of, snapshot


@dataclass(frozen=True)
class Answer:
    cost: Cost | None
    proven: bool
    seconds: float

    def __str__(self) -> str:
        return f"{str(self.cost or 'no plan'):>17}{' ' if self.proven else '*'} {1000 * self.seconds:7.1f} ms"


def ask_solver(case: Case, seed: int, ortools: Path, limit: float) -> Answer:
    # With -S, Python does not see the system's packages.
    command = [sys.executable, "-S", str(Path(__file__).with_name("solver_model.py")), str(seed), str(limit)]
    reply = json.loads(subprocess.check_output(command, env={"PYTHONPATH": str(ortools)}))
    placements = [Placement(*place) for place in reply["placements"]]
    require(bool(placements) or not reply["proven"], "CP-SAT denies that there is a plan")
    cost = verified_cost(case, set(reply["victims"]), placements, "CP-SAT") if placements else None
    return Answer(cost, reply["proven"], reply["seconds"])


def select_victims(case: Case) -> tuple[Json, float]:
    """A new server's decision, and the seconds that its first SelectVictims took."""
    with scratch() as processes:
        # The server's clock cannot be set, so the ages hold only for a minute.
        now = datetime.now(timezone.utc).replace(microsecond=0)
        objects, config = processes.folder / "snapshot.json", processes.folder / "config.yaml"
        objects.write_text(snapshot(case, now))
        config.write_text(CONFIG_FOR_HARD_BUDGETS if case.hard_budgets else "{}")
        server = Server(processes, "--snapshot", objects, "--config", config)
        wait_until_idle(server.process, period=0.1)
        assert "warn" not in server.process.output(), server.process.output()
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            grpc.channel_ready_future(channel).result(timeout=30)
            call = channel.unary_unary("/cardroom.v1.Scheduler/SelectVictims")
            request = field(1, field(1, MEMBER.encode()))
            began = time.perf_counter()
            call(request, timeout=60)
            seconds = time.perf_counter() - began
        # The same question gets the same answer, and grpcurl decodes it.
        decision = server.call("Scheduler/SelectVictims", {"pod": {"name": MEMBER}})["decision"]
        assert time.time() - now.timestamp() < 60, "the pods aged during the call"
        return decision, seconds


def stated(cost: Json) -> tuple[int, ...]:
    """The leading criteria that a Cost message gives. Cardroom's claims are checked on these."""
    return int(cost["budget_violation_count"]), int(cost["highest_priority"]), int(cost["lost_work"])


def ask_cardroom(case: Case, solver: Answer) -> Answer:
    decision, seconds = select_victims(case)
    proven = decision["proven_optimal"]
    if not decision["placements"]:
        require(not proven, f"Cardroom denies that there is a plan: {decision['reason']}")
        return Answer(None, proven, seconds)
    cost = verified_cost(case, *plan_of(decision), "Cardroom")
    if decision["victims"]:
        own = stated(decision["cost"])
        require(own == cost[: len(own)], f"Cardroom gives {own} as the cost of a plan of {cost!r}")
        bound = own if proven else stated(decision["lower_bound"])
        best = min(cost, solver.cost or cost)
        require(bound <= best[: len(bound)], f"Cardroom says that no plan beats {bound}, but {best!r} does")
    if solver.proven and solver.cost:
        require(solver.cost <= cost, f"Cardroom's {cost!r} beats CP-SAT's optimum, {solver.cost!r}")
    return Answer(cost, proven, seconds)


def is_worse(ours: Answer, solver: Answer) -> bool:
    """On the first two criteria, or for lack of a plan."""
    return not ours.cost or bool(solver.cost and ours.cost[:2] > solver.cost[:2])


def gap(ours: Answer, solver: Answer) -> float | None:
    """In the work lost, which counts only between plans that tie on the first two criteria."""
    if not ours.cost or not solver.cost or ours.cost[:2] != solver.cost[:2]:
        return None
    if not solver.cost.work:
        return math.inf if ours.cost.work else 0
    return ours.cost.work / solver.cost.work - 1


def summarise(pairs: Sequence[tuple[Answer, Answer]]) -> None:
    worse = sum(is_worse(*pair) for pair in pairs)
    print(
        f"Of {len(pairs)} cases, Cardroom is worse on the first two criteria or has no plan in {worse}; "
        f"it proved {sum(ours.proven for ours, _ in pairs)}, and CP-SAT {sum(s.proven for _, s in pairs)}"
    )
    if gaps := [found for pair in pairs if (found := gap(*pair)) is not None]:
        median = statistics.median(gaps)
        print(f"gap in work lost: median {median:.2%}, worst {max(gaps):.2%} ({len(gaps)} cases)")
    ratios = [solver.seconds / ours.seconds for ours, solver in pairs]
    our_total, solver_total = (sum(answer.seconds for answer in side) for side in zip(*pairs))
    print(
        f"CP-SAT's time over Cardroom's: median {statistics.median(ratios):.3g}, least {min(ratios):.3g}, "
        f"in total {solver_total / our_total:.3g} ({solver_total:.2f} s and {our_total:.2f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--ortools", type=Path, required=True, help="the folder that OR-Tools is installed in"
    )
    parser.add_argument("--cases", type=int, default=108)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=20, help="CP-SAT's seconds for each stage")
    arguments = parser.parse_args()

    print(f"seed {'Cardroom':>17} {'CP-SAT':>30} {'gap':>21}  members x cards, and the cluster")
    pairs, wrong = [], []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.cases):
        case = generate(seed)
        try:
            solver = ask_solver(case, seed, arguments.ortools, arguments.limit)
            ours = ask_cardroom(case, solver)
        except Wrong as error:
            print(f"{seed:4} WRONG: {error}; {case.shape}")
            wrong.append(seed)
            continue
        pairs.append((ours, solver))
        found = gap(ours, solver)
        verdict = f"{found:.2%}" if found is not None else "worse" if is_worse(ours, solver) else "better"
        print(f"{seed:4} {ours}  {solver} {verdict:>9}  {case.shape}")
    if pairs:
        summarise(pairs)
    if wrong:
        sys.exit(f"error: wrong plans or claims for the seeds {wrong}")


if __name__ == "__main__":
    main()
