"""How many urgent pods and gangs with claims start on random full clusters, and with the cheapest victims."""

import argparse
import contextlib
import sys
from collections.abc import Sequence

from figures import scratch
from harness.control_plane import ControlPlane
from harness.dra_contest import Contest, audited
from harness.dra_live import DraLive
from harness.kubelet import Kubelet
from harness.random_claim_cases import Case, random_case

SETUPS = {
    "kube": "Cardroom under kube-scheduler",
    "koord": "Cardroom under koord-scheduler",
    "stock": "kube-scheduler alone",
}


def play(live: DraLive, setup: str, cases: Sequence[Case], patience: float) -> bool:
    """False if Cardroom has failed."""
    contest = Contest(live, cases)
    if setup == "stock":
        live.start_stock(*contest.given)
    elif setup == "koord":
        live.start_koord(*contest.given)
    else:
        live.start(*contest.given)
    with audited(live.api) as problems:
        contest.submit()
        contest.wait(patience)
    evicted = contest.evicted()
    wrong = {name: verdict for name, verdict in contest.verdicts().items() if verdict}
    print(
        f"{SETUPS[setup]}, {len(cases)} {'gangs' if len(cases[0].pending) > 1 else 'pods'}: "
        f"{len(contest.started())} started, {len(cases) - len(wrong)} with the cheapest victims; "
        f"{len(evicted)} evictions, where the cheapest plans have "
        f"{sum(len(case.best_victims) for case in cases)}; the audit found {problems or 'nothing'}"
    )
    if setup == "stock":
        contest.delete_best_victims()
        contest.wait(patience)
        started = contest.started()
        stuck = [case for case in cases if case not in started]
        print(f"  once the cheapest victims were deleted for it, {len(started)} had started")
        print(f"  not started: {' '.join(case.name for case in stuck)}")
        return True
    for name, verdict in wrong.items():
        print(f"  {name}: {verdict}")
    if wrong or problems:
        return False
    live.check(evicted=evicted)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="+", choices=SETUPS)
    parser.add_argument("--cases", type=int, default=100, help="how many pods, and how many gangs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=30, help="seconds without progress that end a run")
    options = parser.parse_args()
    seeds, passed = range(options.first_seed, options.first_seed + options.cases), True
    with scratch() as outer, contextlib.closing(ControlPlane(outer.folder / "plane")) as cluster:
        for gang in (False, True):
            cases = [random_case(seed, gang=gang) for seed in seeds]
            for setup in options.setups:
                cluster.wipe()
                with (
                    contextlib.closing(Kubelet(cluster.api)) as kubelet,
                    scratch() as processes,
                    contextlib.closing(DraLive(processes, cluster, kubelet)) as live,
                ):
                    passed &= play(live, setup, cases, options.patience)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
