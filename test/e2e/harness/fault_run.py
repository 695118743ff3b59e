"""Pods and gangs come and go while programs die or pause, API calls fail, and nodes and a tenant misbehave.

Cardroom and kube-scheduler use one API server, which suffers. The pods' owners, the kubelets and the checker
use a second on the same etcd, which does not, so that the checker misses no event. The seed fixes the jobs
and the faults, but not how they interleave. On a `DraLive`, further pods with claims come and go.
"""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .api import CONNECTION_ERRORS, NODES, PODS, Api, ApiError, Json
from .api_tap import ApiTap, Rule
from .checker import Checker
from .claim_checker import ClaimChecker
from .claim_owners import ClaimOwners
from .dra import CLAIMS
from .dra_live import DraLive
from .history import History
from .live import Live
from .node_faults import KUBELET_LAG_SECONDS, NODE_FAULTS, REST_SECONDS, NodeFaults
from .objects import hami_node
from .owners import Owners, Succession
from .processes import Process, Processes
from .replicas import Replicas, metrics
from .tenant import TENANT, Tenant
from .volcano_objects import minimal_crds
from .waiting import wait_for

LEASE_SECONDS = 4
SETTLING_SECONDS = 120
CHANCE_SECONDS = 300  # How long a run waits for its heirs, and for each fault of a node to hit a pod.
HEIRS = 5  # As the checker counts them. With fewer, a server that gives freed room up can go unnoticed.
NODE_NAMES = [f"n{index}" for index in range(6)]
CONFIG: Json = {
    "kubernetes": {
        "leaseTime": f"{LEASE_SECONDS}s",
        "lockWait": "2s",
        "kubeletLag": f"{KUBELET_LAG_SECONDS}s",
        "restTime": f"{REST_SECONDS}s",
    },
    "preemption": {"backoff": "0s"},
}
WRITES = r"^(PATCH |POST |DELETE |PUT \S+/resourceclaims/)"
WRITES_FOR_CLAIMS = r"^(PATCH|POST|PUT) \S+/(resourceclaims|pods/claims[\d-]+/binding)"
CRASH_IN_A_BIND = "leader is killed while it binds a pod with claims"
CLAIM_FAULTS = (CRASH_IN_A_BIND, "claim controller is paused")  # These need a `DraLive`.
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
    *CLAIM_FAULTS,
    *NODE_FAULTS,
    TENANT,
)


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    pods: int = 0
    binds: int = 0
    evictions: int = 0
    heirs: int = 0
    claim_binds: int = 0  # Those of the binds and evictions that were of pods with claims.
    claim_evictions: int = 0
    late_writes: int = 0  # Writes for claims that arrived after their server had been killed.
    started: int = 0  # Pods whose containers' variables were judged.
    lost: int = 0  # Pods that a kubelet rejected.
    # Seconds into the run, and the leader's resident MiB.
    memory: list[tuple[float, float]] = field(default_factory=list)


class FaultRun:
    def __init__(self, live: Live, processes: Processes, seed: int) -> None:
        self._live = live
        self._dice = random.Random(f"faults {seed}")
        self._over = threading.Event()
        self.history = History(processes.folder / "history.log")
        nodes = [*map(hami_node, NODE_NAMES), Succession.node(), *Tenant.nodes()]
        self._claim_owners = ClaimOwners(live, seed) if isinstance(live, DraLive) else None
        self._claim_checker = ClaimChecker(ClaimOwners.slices())
        self._with_claims: set[str] = set()  # The UIDs of such pods that have been bound.
        self._late_writes = 0
        config = CONFIG
        if self._claim_owners:
            nodes += ClaimOwners.nodes()
            live.add(*ClaimOwners.slices(), *ClaimOwners.definitions())
            config = CONFIG | {"kubernetes": CONFIG["kubernetes"] | {"dra": True}}
        live.add(*nodes, *minimal_crds())
        live.kubelet.termination_delay = 0.5
        # A request may be held up by one pause.
        self._checker = Checker(nodes, 3 * LEASE_SECONDS, REST_SECONDS, live.kubelet.given)
        self._checking = threading.Lock()
        self._owners = Owners(live, seed)
        self._succession = Succession(live)
        self._node_faults = NodeFaults(live, self._owners, self._checker, self.history, seed)
        self._tenant = Tenant(live, self._checker, self.history, self._over)
        self._port = processes.port().number
        self._api_server = live.cluster.start_api_server(processes, self._port)
        self._wait_for_api_server()
        self._replicas = Replicas(live, processes, config, self._port)
        live.start_scheduler(url=f"https://127.0.0.1:{self._port}")

    def run(self, seconds: float, faults: Sequence[str] = ALL_FAULTS, *, fail_fast: bool = False) -> Report:
        """It lasts until each fault has struck and the checker has seen `HEIRS` heirs, if that takes longer.

        The faults of nodes and the tenant strike beside the others, and not in turn with them.
        """
        report, api, kubelet = Report(), self._live.api, self._live.kubelet
        with ThreadPoolExecutor(6) as pool, contextlib.closing(
            self._replicas
        ), contextlib.ExitStack() as stack:
            following = []
            for kind in (PODS, NODES, CLAIMS):
                watch = api.watch(kind, api.call("GET", kind.path())["metadata"]["resourceVersion"])
                following.append(pool.submit(self._follow, stack.enter_context(contextlib.closing(watch))))
            of_nodes = [fault for fault in faults if fault in NODE_FAULTS]
            self._owners.fill(2 * len(NODE_NAMES))
            beside = [
                pool.submit(self._arrive),
                pool.submit(self._node_faults.run, of_nodes, NODE_NAMES, self._over),
                *([pool.submit(self._tenant.run)] if TENANT in faults else []),
            ]
            try:
                self._strike(seconds, faults, report, fail_fast)
            finally:
                self._over.set()
            for task in beside:
                task.result()
            left = self._settle()
            for task in following:
                if task.done():
                    raise RuntimeError("the checker's watch has ended") from task.exception()
        report.faults += self._struck_beside()
        report.problems = (
            self._checker.problems + self._claim_checker.ledger.problems() + left + kubelet.violations
        )
        report.heirs = self._checker.heirs
        report.pods = self._owners.pods + self._succession.pods + self._tenant.pods
        report.pods += self._claim_owners.pods if self._claim_owners else 0
        report.claim_binds, report.claim_evictions = len(self._with_claims), self._claim_evictions()
        report.late_writes = self._late_writes
        report.binds, report.started = self._checker.binds, len(kubelet.given)
        report.evictions, report.lost = len(self._checker.evicted), len(self._checker.lost)
        return report

    def _follow(self, events: Iterable[tuple[str, Json]]) -> None:
        for change, body in events:
            with self._checking:
                self.history.see(change, body)
                if body["kind"] == "Node":
                    self._checker.see_node(body, time.time())
                elif body["kind"] == "Pod":
                    self._checker.see(change, body, time.time())
                    if ClaimOwners.owns(body) and body["spec"].get("nodeName"):
                        self._with_claims.add(body["metadata"]["uid"])
                        self._claim_checker.ledger.see(change, body)
                else:
                    self._claim_checker.ledger.see(change, body)

    def _claim_evictions(self) -> int:
        with self._checking:
            return len(self._with_claims & self._checker.evicted)

    def _arrive(self) -> None:
        noted = 0
        while not self._over.wait(0.6):
            self._owners.step()
            self._succession.step()
            if self._claim_owners:
                self._claim_owners.step()
            for violation in self._live.kubelet.violations[noted:]:
                self.history.note(f"the kubelet has found: {violation}")
                noted += 1

    def _struck_beside(self) -> Counter[str]:
        return self._node_faults.struck + Counter({TENANT: self._tenant.rounds})

    def _strike(self, seconds: float, faults: Sequence[str], report: Report, fail_fast: bool) -> None:
        began = time.monotonic()
        own = [fault for fault in faults if fault not in (*NODE_FAULTS, TENANT)]
        deck: list[str] = []

        def length() -> float:
            all_struck = len(own) + len(self._struck_beside()) == len(faults)
            had_its_chance = all_struck and self._checker.heirs >= HEIRS
            had_its_chance &= not self._claim_owners or self._claim_evictions() > 0
            return seconds if had_its_chance else max(seconds, CHANCE_SECONDS)

        while time.monotonic() - began < length() or len(report.faults) < len(own):
            if fail_fast and (self._checker.problems or self._live.kubelet.violations):
                break
            deck = deck or self._dice.sample(own, len(own))
            if self._tenant.awaits_restart.is_set():
                self._restart_servers()
            self._heal()
            time.sleep(self._dice.uniform(0.5, 3))
            with contextlib.suppress(RuntimeError, *CONNECTION_ERRORS):
                resident = metrics(self._replicas.all[self._leader()].server)["process_resident_memory_bytes"]
                report.memory.append((time.monotonic() - began, resident / 2**20))
            self.history.note(f"fault begins: {deck[-1]}")
            self._inflict(deck[-1], self._dice.uniform(0.5, 1.5 * LEASE_SECONDS))
            self.history.note(f"fault ends: {deck[-1]}")
            report.faults[fault := deck.pop()] += 1
            if fault == "API server is killed" and report.faults[fault] % 2 == 0:
                self._restart_scheduler()

    def _restart_servers(self) -> None:
        """Both at once, so that neither remembers what the tenant's pods were like."""
        self.history.note("fault begins: both servers are stopped")
        for replica in self._replicas.all:
            replica.server.process.stop()
        self._heal()
        self._tenant.awaits_restart.clear()

    def _restart_scheduler(self) -> None:
        """Its watches back off further with each loss of the API server, until it sees no pod for minutes."""
        self._heal()
        self._live.scheduler.kill()
        self._live.scheduler.start()

    def _inflict(self, fault: str, seconds: float) -> None:
        leader = self._replicas.all[self._leader()]
        rules: dict[str, Callable[[ApiTap], Rule]] = {
            "calls fail": lambda tap: tap.fail(
                f"{WRITES}|^GET \\S+/(pods|nodes|resourceclaims)/", 500, chance=0.3
            ),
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
        if fault == CRASH_IN_A_BIND:
            return self._crash_in_a_bind(leader.tap, leader.server.process, seconds)
        programs = {
            "leader": leader.server.process,
            "shim": self._live.shim.process,
            "API server": self._api_server,
        }
        if isinstance(self._live, DraLive):
            programs["claim controller"] = self._live.controller
        who, _, what = fault.partition(" is ")
        process = programs[who]
        getattr(process, {"killed": "kill", "stopped": "stop", "paused": "pause"}[what])()
        time.sleep(seconds if what == "paused" else seconds / 4)
        process.resume()

    def _crash_in_a_bind(self, tap: ApiTap, server: Process, seconds: float) -> None:
        """The write that was on its way arrives late, at times when the next leader has begun to bind."""
        rule = tap.delay(WRITES_FOR_CLAIMS, chance=0.5)
        with contextlib.suppress(TimeoutError):
            wait_for("a write for claims", lambda: rule.hits, timeout=10)
        server.kill()
        time.sleep(2 * seconds)
        rule.lift()
        self._late_writes += rule.hits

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
            nodes, pods, claims = map(self._live.api.list, (NODES, PODS, CLAIMS))
            of_claims = self._claim_checker.left_over(claims, [*filter(ClaimOwners.owns, pods)])
            return self._checker.left_over(nodes, pods) + of_claims

        with contextlib.suppress(TimeoutError):
            wait_for("the cluster to settle", lambda: not left(), SETTLING_SECONDS)
            return []
        return left()
