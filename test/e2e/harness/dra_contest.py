"""Plays many `random_claim_cases` at once on a live cluster, and judges how each ends."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from . import dra, objects
from .api import PODS, Api, Json, Watch, ignoring
from .dra_audit import Ledger
from .dra_live import DraLive
from .live import is_terminating, refusal_of
from .random_claim_cases import Case
from .waiting import wait_for


@contextlib.contextmanager
def audited(api: Api) -> Iterator[list[str]]:
    """The list is filled at the end, with what a `Ledger` finds in all that happened within."""
    ledger, problems = Ledger(api.list(dra.SLICES)), list[str]()
    before = {kind: api.call("GET", kind.path()) for kind in (dra.CLAIMS, PODS)}
    known = {item["metadata"]["resourceVersion"] for listed in before.values() for item in listed["items"]}

    def follow(watch: Watch) -> None:
        for change, body in watch:
            ledger.see(change, body)

    with ThreadPoolExecutor(len(before)) as pool, contextlib.ExitStack() as watches:
        for kind, listed in before.items():
            watch = api.watch(kind, listed["metadata"]["resourceVersion"])
            pool.submit(follow, watches.enter_context(contextlib.closing(watch)))
        yield problems

        def caught_up() -> bool:
            latest = {item["metadata"]["resourceVersion"] for kind in before for item in api.list(kind)}
            return latest <= known | ledger.versions()

        wait_for("the audit to see every change", caught_up)
    problems += ledger.problems(*(listed["items"] for listed in before.values()))


class Contest:
    """Start a scheduler with `given`, then call `submit`, `wait` and `verdicts`."""

    def __init__(self, live: DraLive, cases: Sequence[Case]) -> None:
        self._live, self._cases = live, cases
        self.given = dra.classes(extended=objects.GPU)
        self.given += [body for case in cases for body in case.running_objects()]

    def submit(self) -> None:
        self._live.add(*(body for case in self._cases for body in case.pending_objects()))

    def wait(self, patience: float) -> None:
        """Until every urgent pod runs, or no pod has been bound or removed for so many seconds."""
        urgent = {pod.name for case in self._cases for pod in case.pending}
        last, since = None, 0.0
        while True:
            pods = self._live.api.list(PODS)
            running = {pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"}
            if running != last:
                last, since = running, time.monotonic()
            if urgent <= running or time.monotonic() - since > patience:
                return
            time.sleep(0.1 + len(pods) / 1000)

    def evicted(self) -> list[str]:
        left = self._pods()
        return [pod.name for case in self._cases for pod in case.running if pod.name not in left]

    def delete_best_victims(self) -> None:
        """Of the cases that have not started."""
        started = self.started()
        for case in self._cases:
            for name in () if case in started else case.best_victims:
                with ignoring(404):
                    self._live.api.delete(PODS, name, grace=0)

    def started(self) -> list[Case]:
        """Those whose urgent pods all run."""
        pods = self._pods()
        running = {name for name, pod in pods.items() if pod["status"]["phase"] == "Running"}
        return [case for case in self._cases if all(pod.name in running for pod in case.pending)]

    def verdicts(self) -> dict[str, str]:
        """By case, what went wrong. Empty if it started with the cheapest victims and the right devices."""
        pods = self._pods()
        claims = {claim["metadata"]["name"]: claim for claim in self._live.api.list(dra.CLAIMS)}
        return {case.name: _verdict(case, pods, claims) for case in self._cases}

    def _pods(self) -> dict[str, Json]:
        return {pod["metadata"]["name"]: pod for pod in self._live.api.list(PODS) if not is_terminating(pod)}


def _verdict(case: Case, pods: dict[str, Json], claims: dict[str, Json]) -> str:
    evicted = [pod.name for pod in case.running if pod.name not in pods]
    for urgent in case.pending:
        pod = pods.get(urgent.name)
        if not pod or pod["status"]["phase"] != "Running":
            return f"{urgent.name} has not started after evicting {evicted}: {pod and refusal_of(pod)}"
        (node,) = (node for node in case.nodes if node.name == pod["spec"]["nodeName"])
        results = [result for name in dra.claim_names_of(pod) for result in dra.results_of(claims[name])]
        if not node.allocator.allows([urgent.claim], case.held_without(node, evicted), results):
            return f"{urgent.name} asked for {urgent.claim['spec']} and was given {results}"
    paid, least = case.cost_of(evicted), case.cost_of(case.best_victims)
    return "" if paid == least else f"evicted {evicted} at {paid}, not {case.best_victims} at {least}"
