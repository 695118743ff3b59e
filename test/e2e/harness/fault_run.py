"""Pods and gangs come and go while programs are killed or paused and API calls fail.

Cardroom and kube-scheduler use one API server, which suffers. The pods' owners, the kubelets and the checker
use a second on the same etcd, which does not, so that the checker misses no event. The seed fixes the jobs
and the faults, but not how they interleave.
"""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .api import CONNECTION_ERRORS, NODES, PODS, Api, ApiError, ignoring
from .api_tap import ApiTap, Rule
from .checker import Checker
from .history import History
from .koordinator import annotated_gang
from .live import Live
from .objects import hami_node, pod
from .processes import Process, Processes
from .replicas import Replicas, metrics
from .waiting import wait_for

LEASE_SECONDS = 4
SETTLING_SECONDS = 120
FIRST_EVICTION_SECONDS = 300
CONFIG = {"kubernetes": {"leaseTime": f"{LEASE_SECONDS}s", "lockWait": "2s"}, "preemption": {"backoff": "0s"}}
WRITES = "^(PATCH|POST|DELETE) "
CALL_FAULTS = (
    "calls fail",
    "calls conflict",
    "calls time out after taking effect",
    "calls are late",
    "calls take effect after failing",
)
ALL_FAULTS = (
    *CALL_FAULTS,
    *(f"{who} is {what}" for who in ("leader", "shim", "API server") for what in ("killed", "paused")),
    "leader is stopped",
    "leader is cut off",
)


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    pods: int = 0
    binds: int = 0
    evictions: int = 0
    # Seconds into the run, and the leader's resident MiB.
    memory: list[tuple[float, float]] = field(default_factory=list)


class Owners:
    """They ask for about half as much again as the cluster has.

    A job lasts for a number of steps. By the clock, a busy machine would take too few to fill the cluster.
    """

    def __init__(self, live: Live, seed: int) -> None:
        self.pods = 0
        self._live = live
        self._dice = random.Random(seed)
        self._steps = 0
        self._ends: dict[str, tuple[int, list[str]]] = {}

    def step(self) -> None:
        self._steps += 1
        for job, (end, names) in list(self._ends.items()):
            if end <= self._steps:
                del self._ends[job]
                for name in names:
                    with ignoring(404):
                        self._live.api.delete(PODS, name, grace=0)
        dice, job = self._dice, f"job{self.pods}"
        size, mib = dice.choice([1, 1, 1, 2, 3]), dice.choice([4000, 8000, 8000, 16000])
        priority = dice.choice([10, 10, 50, 100])
        members = [pod(f"{job}-{index}", mib=mib, priority=priority) for index in range(size)]
        if size > 1:
            annotated_gang(job, size, members)
        self._live.add(*members)
        self.pods += size
        self._ends[job] = self._steps + dice.randint(2, 40), [m["metadata"]["name"] for m in members]


class FaultRun:
    def __init__(self, live: Live, processes: Processes, seed: int) -> None:
        self._live, self._seed = live, seed
        self._dice = random.Random(f"faults {seed}")
        self._over = threading.Event()
        self.history = History(processes.folder / "history.log")
        nodes = [hami_node(f"n{index}") for index in range(6)]
        live.add(*nodes)
        live.kubelet.termination_delay = 0.5
        # A request may be held up by one pause.
        self._checker = Checker(nodes, slack=3 * LEASE_SECONDS)
        self._port = processes.port().number
        self._api_server = live.cluster.start_api_server(processes, self._port)
        self._wait_for_api_server()
        self._replicas = Replicas(live, processes, CONFIG, self._port)
        live.start_scheduler(url=f"https://127.0.0.1:{self._port}")

    def run(self, seconds: float, faults: Sequence[str] = ALL_FAULTS) -> Report:
        """It lasts until each fault has struck and a pod has been evicted, if that takes longer."""
        report, api = Report(), self._live.api
        watch = api.watch(PODS, api.call("GET", PODS.path())["metadata"]["resourceVersion"])
        with ThreadPoolExecutor(3) as pool, contextlib.closing(self._replicas), contextlib.closing(watch):
            following = pool.submit(self._follow, iter(watch))
            arrivals = pool.submit(self._arrive)
            try:
                self._strike(seconds, faults, report)
            finally:
                self._over.set()
            report.pods = arrivals.result()
            left = self._settle()
            if following.done():
                raise RuntimeError("the checker's watch has ended") from following.exception()
        report.problems = self._checker.problems + left + self._live.kubelet.violations
        report.binds, report.evictions = self._checker.binds, len(self._checker.evicted)
        return report

    def _follow(self, events: Iterator[tuple[str, dict[str, object]]]) -> None:
        for change, body in events:
            self.history.see(change, body)
            self._checker.see(change, body, time.monotonic())

    def _arrive(self) -> int:
        owners = Owners(self._live, self._seed)
        while not self._over.wait(0.6):
            owners.step()
        return owners.pods

    def _strike(self, seconds: float, faults: Sequence[str], report: Report) -> None:
        began = time.monotonic()
        deck: list[str] = []

        def length() -> float:
            return seconds if self._checker.evicted else max(seconds, FIRST_EVICTION_SECONDS)

        while time.monotonic() - began < length() or len(report.faults) < len(faults):
            deck = deck or self._dice.sample(faults, len(faults))
            self._heal()
            time.sleep(self._dice.uniform(0.5, 3))
            with contextlib.suppress(RuntimeError, *CONNECTION_ERRORS):
                resident = metrics(self._replicas.all[self._leader()].server)["process_resident_memory_bytes"]
                report.memory.append((time.monotonic() - began, resident / 2**20))
            self.history.note(f"fault begins: {deck[-1]}")
            self._inflict(deck[-1], self._dice.uniform(0.5, 1.5 * LEASE_SECONDS))
            self.history.note("fault ends")
            report.faults[deck.pop()] += 1

    def _inflict(self, fault: str, seconds: float) -> None:
        leader = self._replicas.all[self._leader()]
        rules: dict[str, Callable[[ApiTap], Rule]] = {
            "calls fail": lambda tap: tap.fail(f"{WRITES}|^GET \\S+/(pods|nodes)/", 500, chance=0.3),
            "calls conflict": lambda tap: tap.fail(WRITES, 409, chance=0.3),
            "calls time out after taking effect": lambda tap: tap.fail(
                WRITES, 504, takes_effect=True, chance=0.3
            ),
            "calls are late": lambda tap: tap.delay(f"{WRITES}|^EVENT ", chance=0.1),
            "calls take effect after failing": lambda tap: tap.delay(WRITES, chance=0.3, hangs_up=True),
            "leader is cut off": lambda tap: tap.fail("", 503),
        }
        if fault in rules:
            rule = rules[fault](leader.tap)
            time.sleep(seconds)
            return rule.lift()
        who, _, what = fault.partition(" is ")
        process = {"leader": leader.server.process, "shim": self._live.shim.process}.get(
            who, self._api_server
        )
        getattr(process, {"killed": "kill", "stopped": "stop", "paused": "pause"}[what])()
        time.sleep(seconds if what == "paused" else seconds / 4)
        process.resume()

    def _restart_ended(self) -> None:
        """As a kubelet would. A server ends by itself, with 1, when it has lost its Lease."""
        servers = [replica.server.process for replica in self._replicas.all]
        processes: list[Process] = [self._api_server, self._live.shim.process, *servers]
        for process in processes:
            if not process.running:
                deposed = process.wait() == 1 and "lost the Lease" in process.output()
                assert deposed or process.wait() in (0, -9), process.tail()
                process.start()

    def _leader(self) -> int:
        def found() -> list[int]:
            self._restart_ended()
            return [index for index, replica in enumerate(self._replicas.all) if replica.serves()]

        return wait_for("a leader", found, timeout=SETTLING_SECONDS)[0]

    def _heal(self) -> None:
        self._restart_ended()
        self._wait_for_api_server()
        self._leader()

    def _wait_for_api_server(self) -> None:
        api = Api(self._port, self._live.cluster.ca, self._live.cluster.token)

        def ready() -> bool:
            with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
                return bool(api.call("GET", "/readyz"))
            return False

        self._api_server.wait_until("being ready", ready, timeout=240)

    def _settle(self) -> list[str]:
        def left() -> list[str]:
            self._restart_ended()
            return self._checker.left_over(self._live.api.list(NODES), self._live.api.list(PODS))

        with contextlib.suppress(TimeoutError):
            wait_for("the cluster to settle", lambda: not left(), SETTLING_SECONDS)
            return []
        return left()
