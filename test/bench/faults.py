"""The long fault run, and the time that a standby takes to serve."""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from figures import scratch
from harness.dra_live import DraLive
from harness.fault_run import ALL_FAULTS, CALL_FAULTS, CLAIM_FAULTS, FaultRun
from harness.live import Live, resident, running_live
from harness.node_faults import NODE_FAULTS, OUTAGE
from harness.objects import hami_node
from harness.processes import Processes
from harness.replicas import Replicas, http_get, metrics_port
from harness.waiting import wait_for


def takeover(rounds: int = 5) -> None:
    """From the signal until the shim is ready through the other server, with the default Lease."""
    with scratch() as processes, running_live(processes.folder / "live") as live:
        for index in range(100):
            live.add(hami_node(f"n{index}"), resident(f"v{index}", 10, node=f"n{index}"))
        with contextlib.closing(Replicas(live, processes)) as replicas:
            for end in ("stop", "kill"):
                seconds = []
                for _ in range(rounds):
                    leader = replicas.leader()
                    port = metrics_port(replicas.other(leader).server)
                    wait_for("a warm standby", lambda: http_get(port, "/readyz")[0] == 200)
                    began = time.monotonic()
                    getattr(leader.server.process, end)()
                    live.shim.wait_until_ready()
                    seconds.append(time.monotonic() - began)
                    leader.server.process.start()
                median, most = statistics.median(seconds), max(seconds)
                print(f"takeover after a {end}: median {median:.2f} s, at most {most:.2f} s")


def run(seconds: float, seed: int, faults: Sequence[str], fail_fast: bool, claims: bool) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="cardroom-faults-"))
    print(f"the logs, and run/history.log with each fault and each change, stay in {folder}")
    with (
        running_live(folder, DraLive if claims else Live) as live,
        contextlib.closing(Processes(folder / "run")) as processes,
    ):
        report = FaultRun(live, processes, seed).run(seconds, faults, fail_fast=fail_fast)
    print(f"{report.faults.total()} faults, {report.pods} pods")
    print(f"{report.binds} binds, {report.evictions} evictions")
    print(
        f"of which {report.claim_binds} binds and {report.claim_evictions} evictions were of pods with claims"
    )
    print(f"{report.late_writes} writes for claims arrived after their server had been killed")
    print(f"{report.heirs} pods were bound to room that had been freed for them")
    print(f"{report.started} pods started; {report.lost} lost to {report.faults[OUTAGE]} plugin outages")
    by_minute = {int(second // 60): mib for second, mib in report.memory}
    print("the leader's resident MiB, by minute:", *(f"{mib:.1f}" for mib in by_minute.values()))
    print(*report.problems or ["the checker found nothing"], sep="\n")
    return not report.problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["run", "takeover"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--calls-only", action="store_true", help="end no program, so that one server lives throughout"
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=ALL_FAULTS,
        metavar="FAULT",
        help="one of: %(choices)s",
    )
    parser.add_argument("--fail-fast", action="store_true", help="end at the checker's first finding")
    parser.add_argument("--no-claims", action="store_true", help="leave kubernetes.dra off")
    options = parser.parse_args()
    chosen = (*CALL_FAULTS, *NODE_FAULTS) if options.calls_only else ALL_FAULTS
    left_out = [*options.without, *(CLAIM_FAULTS if options.no_claims else ())]
    faults = [fault for fault in chosen if fault not in left_out]
    if options.what == "takeover":
        takeover()
    elif not run(options.seconds, options.seed, faults, options.fail_fast, not options.no_claims):
        sys.exit(1)
