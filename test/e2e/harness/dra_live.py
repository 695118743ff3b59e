"""`Live` in a cluster that has claims. `dra` has the builders and an example."""

from collections.abc import Sequence

import yaml

from . import dra, koord_scheduler, objects
from .api import PODS, Json, ignoring
from .control_plane import DRA_GATES, ControlPlane
from .controllers import start_only
from .dra_audit import problems_at_rest
from .kubelet import Kubelet
from .live import Live
from .processes import ROOT, Process, Processes
from .scheduler import start_scheduler
from .waiting import wait_for

STOCK = "default-scheduler"
GATES_FLAG = f"--feature-gates={DRA_GATES}"


def by_the_recipe(config: Json) -> Json:
    """koord-scheduler's config with the example for claims merged in, as its comments say."""
    example: Json = yaml.safe_load((ROOT / "examples" / "dra" / "koord-scheduler.yaml").read_text())
    (profile,), (changes,) = config["profiles"], example["profiles"]
    arguments = {plugin["name"]: plugin["args"] for plugin in profile["pluginConfig"]}
    for plugin in changes["pluginConfig"]:
        arguments[plugin["name"]] = arguments.get(plugin["name"], {}) | plugin["args"]
    merged = profile | {
        "plugins": profile["plugins"] | changes["plugins"],
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
    }
    extender = example["extenders"][0] | {"urlPrefix": config["extenders"][0]["urlPrefix"]}
    return config | example | {"profiles": [merged], "extenders": [extender]}


class DraLive(Live):
    """The resourceclaim controller runs from the start, as `controller`. Then start one of these:

    start        the server with `kubernetes.dra`, the shim, and kube-scheduler without its own DRA plugin
    start_koord  the same under koord-scheduler
    start_stock  kube-scheduler as it comes, with every DRA gate on

    A pod that names no scheduler is for the first that was started. So for a rival, call `start_stock` after
    `start`, and give its pods the scheduler name `STOCK`. No garbage collector runs, so the claims of a pod
    that is gone stay, without their allocation. The rights and the profile are the chart's, but its
    guard is not installed.
    """

    serves_claims = True

    def __init__(self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet | None) -> None:
        super().__init__(processes, cluster, kubelet)
        self.scheduler_name = ""
        self.scheduler_flags = [GATES_FLAG]
        with ignoring(409):
            self.api.create(dra.admin_namespace())
        self.controller = start_only(processes, cluster, ["resourceclaim"], GATES_FLAG)

    def start_server(self, *flags: str, config: Json = {}, url: str = "", ready: bool = True) -> None:
        config = config | {"kubernetes": {"dra": True, **config.get("kubernetes", {})}}
        super().start_server(*flags, config=config, url=url, ready=ready)

    def start_scheduler(self, extender: Json = {}, url: str = "", **overrides: object) -> None:
        self.scheduler_name = (
            self.scheduler_name or self.rights.scheduler_config["profiles"][0]["schedulerName"]
        )
        super().start_scheduler(extender, url, **overrides)

    def start_koord(self, *given: Json, config: Json = {}) -> None:
        koord_scheduler.install(self.cluster)
        self.scheduler_name = self.scheduler_name or koord_scheduler.NAME
        self.add(*given)
        self.start_server(config=config)
        self.scheduler = koord_scheduler.start(
            self._processes, self.cluster, self.shim.url, flags=[GATES_FLAG], amend=by_the_recipe
        )

    def start_stock(self, *given: Json) -> Process:
        self.scheduler_name = self.scheduler_name or STOCK
        self.add(*given)
        return start_scheduler(self._processes, self.cluster, flags=[GATES_FLAG], podMaxBackoffSeconds=1)

    def add(self, *bodies: Json) -> None:
        """A claim is reserved for the pods that were last added with the names that it has."""
        for body in bodies:
            if self.scheduler_name:
                objects.pod_spec_of(body).setdefault("schedulerName", self.scheduler_name)
            for user in body.get("status", {}).get("reservedFor", []):
                user["uid"] = self._uids.get(user["name"], user["uid"])
            # The API server gives the UID, and a later patch must not name another.
            about = {key: value for key, value in body["metadata"].items() if key != "uid"}
            super().add(body | {"metadata": about})

    def claims_of(self, name: str) -> list[Json]:
        pod = self.pod(name)
        return [self.api.get(dra.CLAIMS, c, pod["metadata"]["namespace"]) for c in dra.claim_names_of(pod)]

    def devices_of(self, name: str) -> list[str]:
        """Once the pod runs, the devices of all its claims as "pool/device"."""
        self.node_of(name)
        return [f"{r['pool']}/{r['device']}" for claim in self.claims_of(name) for r in dra.results_of(claim)]

    def claim_problems(self) -> list[str]:
        return problems_at_rest(self.api.list(dra.SLICES), self.api.list(dra.CLAIMS), self.api.list(PODS))

    def check(self, *, evicted: Sequence[str] = (), pending: Sequence[str] = ()) -> None:
        """Also: no device is given out twice, every bound pod has its claims, and no other is allocated."""
        super().check(evicted=evicted, pending=pending)
        wait_for("the claims to be right", lambda: not self.claim_problems(), describe=self.claim_problems)
