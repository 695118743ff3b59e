"""A stock kube-scheduler that listens on no port."""

import json
from collections.abc import Sequence

from .api import Json
from .control_plane import ControlPlane
from .objects import GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENTAGE
from .processes import Process, Processes, tool


def extender(url_prefix: str, **overrides: object) -> Json:
    """An extender entry for NVIDIA resources. Override fields by their name in the scheduler's config."""
    resources = (GPU, GPU_MEMORY, GPU_MEMORY_PERCENTAGE, GPU_CORES)
    return {
        "urlPrefix": url_prefix,
        **{f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")},
        "weight": 1,
        "nodeCacheCapable": True,
        "httpTimeout": "30s",
        "managedResources": [{"name": name, "ignoredByScheduler": True} for name in resources],
        **overrides,
    }


def start_scheduler(
    processes: Processes,
    cluster: ControlPlane,
    extenders: Sequence[Json] = (),
    flags: Sequence[str] = (),
    program: object = None,
    **overrides: object,
) -> Process:
    """Returns once it has read the cluster. `overrides` are fields of KubeSchedulerConfiguration."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "extenders": list(extenders),
        **overrides,
    }
    path = processes.folder / f"scheduler-{len(processes.all)}.json"
    path.write_text(json.dumps(config, indent=2))
    command = [
        str(program or tool("kube-scheduler")),
        f"--config={path}",
        "--secure-port=0",
        "--v=2",
        "--vmodule=server=3",
    ]
    scheduler = processes.start("kube-scheduler", [*command, *flags])
    scheduler.wait_for_output("Handlers synced", timeout=120)
    return scheduler
