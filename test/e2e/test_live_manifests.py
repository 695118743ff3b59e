"""What `plan -f` predicts is what `kubectl apply` brings about, with the real controllers and schedulers.

The test of Volcano is skipped unless the harness finds it.
"""

import contextlib
import itertools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import controllers, objects, volcano, volcano_objects
from harness.api import BUDGETS, PODS, Json
from harness.control_plane import ControlPlane
from harness.hosts import Host, KubeScheduler, Volcano
from harness.kubelet import Kubelet
from harness.live import is_terminating, refusal_of, resident
from harness.manifests import annotated, as_yaml, task, volcano_job
from harness.moves import place, place_of
from harness.processes import Processes, path_from, tool
from harness.programs import by_pod, ctl
from harness.situations import Situation
from harness.waiting import TIMEOUT, wait_for

HIGH = objects.priority_class("high", 100)


class Site:
    def __init__(self, host: Host, folder: Path) -> None:
        self.host = host
        self.folder = folder
        self.evicted: list[str] = []
        self.said = ""

    def apply(self, *manifests: Json) -> list[str]:
        """Predicts, applies, and waits until the prediction has come true. Returns the predicted outcomes."""
        file, kubeconfig = self.folder / "manifest.yaml", self.host.cluster.kubeconfig
        file.write_text(as_yaml(manifests))
        ran = ctl("plan", "-f", file, "--kubeconfig", kubeconfig, "-o", "json")
        before, self.said = self.host.pods(), ran.err
        decisions = [d for pod, d in by_pod(ran).items() if pod.removeprefix("default/") not in before]
        assert "warning" not in ran.err
        victims = sorted({victim.removeprefix("default/") for d in decisions for victim in d["victims"]})
        places = sorted(place(d["node"], d["cards"]) or "refused" for d in decisions)

        flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        subprocess.run([tool("kubectl"), *flags, "apply", "-f", file], check=True, timeout=TIMEOUT)

        def seen() -> tuple[list[str], list[str]]:
            pods = {pod["metadata"]["name"]: pod for pod in self.host.api.list(PODS)}
            new = sorted(_state_of(pod) for name, pod in pods.items() if name not in before)
            return new, sorted(before.keys() - pods.keys())

        wait_for(f"{places}, without {victims}", lambda: seen() == (places, victims), describe=seen)
        self.evicted += victims
        pending = [name for name, pod in self.host.pods().items() if not pod["spec"].get("nodeName")]
        self.host.check(evicted=self.evicted, pending=pending)
        return sorted(decision["outcome"] for decision in decisions)


def _state_of(pod: Json) -> str:
    if pod["status"]["phase"] == "Running" and not is_terminating(pod):
        return place_of(pod)
    is_refused = refusal_of(pod) and not pod["status"].get("nominatedNodeName")
    return "refused" if is_refused else "on its way"


@pytest.fixture
def site(
    request: pytest.FixtureRequest,
    processes: Processes,
    cluster: ControlPlane,
    kubelet: Kubelet,
    tmp_path: Path,
) -> Iterator[Site]:
    with contextlib.closing(request.param(processes, cluster, kubelet)) as host:
        yield Site(host, tmp_path)


# Each with its node, card, MiB and age in minutes.
RESIDENTS = {
    "a": ("n1", 0, 10000, 60),
    "b": ("n1", 1, 6000, 10),
    "c": ("n1", 1, 6000, 25),
    "d": ("n2", 0, 14000, 240),
    "e": ("n2", 1, 7000, 120),
}


@pytest.mark.parametrize("site", [KubeScheduler], indirect=True)
def test_kubernetes_workloads(site: Site, processes: Processes) -> None:
    host = site.host
    host.submit(objects.hami_node("n1"), objects.hami_node("n2"))
    for name, (node, card, mib, minutes) in RESIDENTS.items():
        pod = resident(name, 10, node=node, card=card, mib=mib, app="low")
        host.submit(pod | {"status": objects.running_status(pod, 60 * minutes)})
    host.begin(Situation([], [], [], []))
    controllers.start_controllers(processes, host.cluster)

    def new(name: str, mib: int, priority_class: str = "high") -> Json:
        spec = {"schedulerName": host.name, "priorityClassName": priority_class}
        return objects.pod(name, mib=mib, spec=spec)

    assert site.apply(new("probe", 2000, "")) == ["PLACE"]
    assert site.apply(HIGH, controllers.deployment(new("web", 5000), 2)) == ["PLACE", "PLACE"]
    assert site.apply(controllers.deployment(new("web", 5000), 3)) == ["PREEMPT"]
    assert "it keeps 2 pods, adds 1 pod." in site.said
    assert site.apply(controllers.deployment(new("web", 5000), 3)) == []

    database = controllers.stateful_set(new("db", 9000), 2, in_order=True)
    assert site.apply(database) == ["PREEMPT", "PREEMPT"]
    assert {"db-0", "db-1"} <= {*host.running()}
    job = controllers.job(new("batch", 14000), 2)
    assert site.apply(job) == ["PREEMPT", "UNSCHEDULABLE"]

    # Of a Deployment, of a Job and of no controller.
    limits: list[Json] = [{"minAvailable": 0}, {"minAvailable": "30%"}, {"maxUnavailable": 1}]
    cases = itertools.product(("web", "batch", "low"), limits)
    budgets = [
        controllers.kept_budget(f"b{i}", {"app": app}, **limit) for i, (app, limit) in enumerate(cases)
    ]
    assert site.apply(*budgets) == []
    predicted = [int(count) for count in re.findall(r"would allow (\d+) eviction", site.said)]
    assert predicted == [3, 2, 1, 1, 0, 0, 1, 0, 0]

    def allowed() -> list[int]:
        found = [budget["status"] for budget in host.api.list(BUDGETS)]
        return [status["disruptionsAllowed"] for status in found if status.get("conditions")]

    wait_for(f"the budgets to allow {predicted}", lambda: allowed() == predicted, describe=allowed)


@pytest.mark.parametrize("site", [Volcano], indirect=True)
def test_volcano_workloads(site: Site, processes: Processes) -> None:
    host = site.host
    path_from(volcano.CONTROLLER_MANAGER)
    volcano.install_crds(host.cluster, ["jobs", "commands"])
    host.submit(volcano_objects.vgpu_node("n1"), volcano_objects.vgpu_node("n2"))
    for name, (node, card, mib, minutes) in RESIDENTS.items():
        pod, group = volcano_objects.job(name, mib, 10, (node, card))
        host.submit(group, pod | {"status": objects.running_status(pod, 60 * minutes)})
    host.begin(Situation([], [], [], []))
    volcano.start_vc_controllers(processes, host.cluster)
    controllers.start_controllers(processes, host.cluster)
    host.cluster.add(HIGH)

    def new(name: str, mib: int) -> Json:
        pod = volcano_objects.vgpu_pod(name, "", mib, spec={"priorityClassName": "high"})
        pod["metadata"]["annotations"] = {}
        return pod

    # These are the defaults that Volcano's webhook, which does not run here, would add.
    worker = task("worker", {"spec": new("", 12000)["spec"] | {"restartPolicy": "Never"}}, 2, minAvailable=2)
    job = volcano_job(
        worker, priorityClassName="high", schedulerName="volcano", queue="default", minAvailable=2
    )
    assert site.apply(job) == ["PREEMPT", "PREEMPT"]
    assert {"w-worker-0", "w-worker-1"} <= {*host.running()}

    # Two of these would fit, but Volcano's controller gives them a group of three.
    gang = annotated(
        controllers.deployment(new("web", 15000), 3), {"scheduling.volcano.sh/group-min-member": "3"}
    )
    assert site.apply(gang) == ["UNSCHEDULABLE"] * 3
