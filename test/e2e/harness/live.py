"""The server, the shim and a stock kube-scheduler, with the rights and the config that the chart renders."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import objects
from .api import NODES, PODS, Json, ignoring
from .api_tap import ApiTap
from .control_plane import ControlPlane
from .hami_plugin import over_committed
from .kubelet import Kubelet
from .processes import Processes
from .programs import Ran, Server, Shim, ctl
from .rights import Rights
from .scheduler import start_scheduler
from .waiting import wait_for

HOLD = "cardroom.io/Hold"


def resident(
    name: str,
    priority: int,
    *,
    node: str = "n1",
    card: int = 0,
    mib: int = 16000,
    cpu: str = "",
    app: str = "",
) -> Json:
    """A pod that already runs on a HAMi node."""
    body = objects.pod(name, mib=mib, priority=priority, cpu=cpu, labels={"app": app or name})
    return objects.running(body, node, [card] if mib else [])


def urgent(name: str = "p", *, mib: int = 16000, cpu: str = "", **spec: object) -> Json:
    """A pending pod of priority 100."""
    return objects.pod(name, mib=mib, cpu=cpu, priority=100, spec=spec)


def apart_from(app: str, key: str) -> Json:
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def deletion(name: str = r"\S+") -> str:
    """A pattern for the tap: the request that evicts the pod, and not its dry run."""
    return rf"^DELETE \S+/pods/{name} (?!.*dryRun)"


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def hold_of(pod: Json) -> Json:
    """Its stored record. Empty if it has none."""
    return dict(json.loads((objects.condition(pod, HOLD) or {}).get("message", "{}")))


def refusal_of(pod: Json) -> str:
    """What `kubectl describe pod` gives as the reason why it is pending."""
    return str((objects.condition(pod, "PodScheduled") or {}).get("message", ""))


class Live:
    """Add what runs already, then `start`, then add pending pods. End a test with `check`.

    Pods are known by their name alone. `kubelet` is None if the nodes have real ones.
    """

    serves_claims = False

    def __init__(self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet | None) -> None:
        self.cluster = cluster
        self.api = cluster.api
        self._stand_in = kubelet
        self._processes = processes
        self._tap: ApiTap | None = None
        self._added: dict[str, Json] = {}  # By UID: the pods that only an eviction removes.
        self._namespaces: dict[str, str] = {}
        self._uids: dict[str, str] = {}
        self.scheduler_flags: list[str] = []
        self.rights = Rights(cluster, self.serves_claims)
        self.token = self.rights.server_token

    @property
    def kubelet(self) -> Kubelet:
        assert self._stand_in, "the nodes have real kubelets"
        return self._stand_in

    def close(self) -> None:
        if self._tap:
            self._tap.close()

    def tap(self) -> ApiTap:
        """Call it before `start`, and the server reaches the API server through it."""
        self._tap = self._tap or ApiTap(self.cluster, self.token)
        return self._tap

    def start(self, *given: Json, config: Json = {}, scheduler: Json = {}) -> None:
        """`scheduler` overrides fields of the chart's config."""
        self.add(*given)
        self.start_server(config=config)
        self.start_scheduler(**scheduler)

    def start_server(self, *flags: str, config: Json = {}, url: str = "", ready: bool = True) -> None:
        """And the shim. `url` replaces the API server's."""
        if config.get("preemption", {}).get("hardBudgets"):
            self.rights.use_hard_budgets()
        if config.get("teams", {}).get("quotas") == "ElasticQuota":
            self.rights.use_teams()
        url = url or (self._tap.url if self._tap else self.cluster.url)
        self.kubeconfig = self.cluster.write_kubeconfig({"token": self.token}, {"server": url})
        path = self._processes.folder / "cardroom.json"
        path.write_text(json.dumps(config))
        self.server = Server(self._processes, "--kubeconfig", self.kubeconfig, "--config", path, *flags)
        self.shim = Shim(self._processes, self.server.address)
        if ready:
            self.shim.wait_until_ready()

    def start_scheduler(self, extender: Json = {}, url: str = "", **overrides: object) -> None:
        """`url` replaces the API server's. With a `urlPrefix` in `extender`, it needs no server or shim."""
        user = {"token": self.rights.scheduler_token}
        kubeconfig = self.cluster.write_kubeconfig(user, {"server": url or self.cluster.url})
        fields: Json = {
            **self.rights.scheduler_config,
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }
        prefix = extender.get("urlPrefix") or f"{self.shim.url}/extender"
        entry = {**fields.pop("extenders")[0], **extender, "urlPrefix": prefix}
        self.scheduler = start_scheduler(
            self._processes, self.cluster, [entry], self.scheduler_flags, **(fields | overrides)
        )

    def restart_server(self) -> None:
        """As after a crash."""
        self.server.process.kill()
        self.server.process.start()
        self.shim.wait_until_ready()

    def add(self, *bodies: Json) -> None:
        for body in bodies:
            scheduler = self.rights.scheduler_config["profiles"][0]["schedulerName"]
            objects.pod_spec_of(body).setdefault("schedulerName", scheduler)
            metadata = self.cluster.add(body)[0]["metadata"]
            if body["kind"] == "Pod":
                self._added[metadata["uid"]] = metadata
                self._namespaces[metadata["name"]] = metadata["namespace"]
                self._uids[metadata["name"]] = metadata["uid"]

    def uid_of(self, name: str) -> str:
        """Of the last pod that was added with that name, even if it is gone."""
        return self._uids[name]

    def delete(self, name: str, grace: int = 0) -> None:
        """As its owner would, so it does not count as evicted."""
        del self._added[self.pod(name)["metadata"]["uid"]]
        with ignoring(404):
            self.api.delete(PODS, name, self._namespaces[name], grace)

    def annotate_node(self, name: str, key: str, value: str | None) -> None:
        self.api.patch(NODES, name, {"metadata": {"annotations": {key: value}}})

    def cordon(self, name: str) -> None:
        self.api.patch(NODES, name, {"spec": {"unschedulable": True}})

    def pod(self, name: str) -> Json:
        return self.api.get(PODS, name, self._namespaces[name])

    def wait_until(self, name: str, what: str, holds: Callable[[Json], object]) -> Json:
        return self.api.wait_for(PODS, name, what, holds, self._namespaces[name])

    def node_of(self, name: str) -> str:
        """Once it runs."""
        return str(self.api.wait_until_running(name, self._namespaces[name])["spec"]["nodeName"])

    def wait_until_terminating(self, *names: str) -> None:
        """Or gone already, where the kubelet does not wait for the test to end them."""
        lingers = self._stand_in is not None and self._stand_in.termination_delay is None

        def leaves(name: str) -> bool:
            found = self.api.find(PODS, name, self._namespaces[name])
            return is_terminating(found) if found else not lingers

        for name in names:
            wait_for(
                f"{name} to be terminating",
                lambda: leaves(name),
                describe=lambda: self.api.describe(PODS, name, self._namespaces[name]),
            )

    def wait_until_nominated(self, name: str) -> str:
        pod = self.wait_until(name, "nominated", lambda p: p["status"].get("nominatedNodeName"))
        return str(pod["status"]["nominatedNodeName"])

    def wait_until_refused(self, name: str, saying: str = "nodes are available") -> str:
        def refused(pod: Json) -> bool:
            assert not pod["spec"].get("nodeName"), f"{name} was bound"
            return saying in refusal_of(pod)

        return refusal_of(self.wait_until(name, f"refused with {saying!r}", refused))

    def wait_for_event(self, name: str, saying: str) -> str:
        def seen() -> list[str]:
            return list(self.api.events(name, self._namespaces[name]))

        what = f"an event about {name} that says {saying!r}"
        return wait_for(what, lambda: next((line for line in seen() if saying in line), None), describe=seen)

    def wait_for_log(self, pattern: str) -> None:
        self.server.process.wait_for_output(pattern)

    def filter(self, name: str, *nodes: str) -> list[str]:
        """Calls the shim as the scheduler would, and returns the nodes that pass."""
        reply = self.shim.post("/extender/filter", {"Pod": self.pod(name), "NodeNames": nodes})
        assert not reply.get("Error"), reply
        return list(reply["NodeNames"] or [])

    def bind(self, name: str, node: str) -> str:
        """Calls the shim as the scheduler would, and returns the error, if any."""
        about = self.pod(name)["metadata"]
        call = {"PodName": name, "PodNamespace": about["namespace"], "PodUID": about["uid"], "Node": node}
        return str(self.shim.post("/extender/bind", call).get("Error", ""))

    def ctl(self, *arguments: str | Path) -> Ran:
        return ctl(*arguments, "--server", self.server.address)

    def plan_for(self, *victims: str) -> str:
        """The id of the only plan that is listed, once it has these victims."""

        def listed() -> str:
            plans = self.ctl("plans", "-o", "json").json()["plans"]
            shown = [[victim["pod"] for victim in plan["decision"]["victims"]] for plan in plans]
            return str(plans[0]["id"]) if shown == [[f"default/{name}" for name in victims]] else ""

        return wait_for(f"a plan that evicts {victims}", listed, describe=lambda: self.ctl("plans"))

    def check(self, *, evicted: Sequence[str] = (), pending: Sequence[str] = ()) -> None:
        """Once every pod but the `pending` has started and no hold or lock is left: exactly the `evicted`
        were, and no card is or was over-committed. It believes only the API server and the kubelets.

        No eviction can be on its way by then, since a hold is written before the first.
        """
        wait_for(
            "the cluster to settle",
            lambda: not self._unsettled(pending),
            describe=lambda: self._unsettled(pending),
        )
        pods = self.api.list(PODS)
        left = {pod["metadata"]["uid"] for pod in pods if not is_terminating(pod)}
        gone = Counter(metadata["name"] for uid, metadata in self._added.items() if uid not in left)
        assert gone == Counter(evicted), f"evicted {sorted(gone.elements())}, not {sorted(evicted)}"
        unbound = sorted(pod["metadata"]["name"] for pod in pods if not pod["spec"].get("nodeName"))
        assert unbound == sorted(pending), f"{unbound} are pending, not {sorted(pending)}"
        problems = [problem for node in self.api.list(NODES) for problem in over_committed(node, pods)]
        problems += self._stand_in.violations if self._stand_in else []
        assert not problems, problems

    def _unsettled(self, pending: Sequence[str]) -> list[str]:
        found = []
        for pod in self.api.list(PODS):
            name, status = pod["metadata"]["name"], pod["status"]
            faults = {
                "has not started": status["phase"] == "Pending" and name not in pending,
                "has a hold": objects.condition(pod, HOLD),
                "is nominated": name in pending and status.get("nominatedNodeName"),
                "is marked as a victim": objects.holds(pod, "DisruptionTarget"),
            }
            found += [
                f"{name} {fault}" for fault, is_so in faults.items() if is_so and not is_terminating(pod)
            ]
        locked = (node for node in self.api.list(NODES) if objects.HAMI_LOCK in objects.annotations_of(node))
        return found + [f"{node['metadata']['name']} is locked" for node in locked]


@contextlib.contextmanager
def running_live(folder: Path, kind: type[Live] = Live) -> Iterator[Live]:
    """With a control plane and kubelets of its own, for use outside pytest."""
    with (
        contextlib.closing(ControlPlane(folder / "control-plane")) as cluster,
        contextlib.closing(Kubelet(cluster.api)) as kubelet,
        contextlib.closing(Processes(folder)) as processes,
        contextlib.closing(kind(processes, cluster, kubelet)) as live,
    ):
        yield live
