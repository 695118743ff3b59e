"""The real koord-scheduler, which is no part of this project. It listens on no port.

CARDROOM_KOORD_SCHEDULER is the program, and CARDROOM_KOORD_CRDS the folder config/crd/bases of its source.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from .api import Json, ignoring
from .control_plane import ControlPlane
from .processes import ROOT, Process, Processes, path_from

NAME = "koord-scheduler"
_PROGRAM = "CARDROOM_KOORD_SCHEDULER"
_CRDS = "CARDROOM_KOORD_CRDS"


def example_config(shim_url: str) -> Json:
    """What examples/ adds to a scheduler's config, for a shim at that URL."""
    text = (ROOT / "examples" / "koordinator" / "extender.yaml").read_text()
    return dict(yaml.safe_load(text.replace("http://127.0.0.1:7601", shim_url)))


def install(cluster: ControlPlane) -> None:
    """What it needs in order to start."""
    path_from(_PROGRAM)
    cluster.install_crds(Path(path_from(_CRDS)))
    with ignoring(409):
        cluster.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "koordinator-system"}})


def _shipped_config() -> Json:
    config_map = Path(path_from(_CRDS)).parents[1] / "manager" / "scheduler-config.yaml"
    return dict(yaml.safe_load(yaml.safe_load(config_map.read_text())["data"]["koord-scheduler-config"]))


def with_quota_arguments(**arguments: object) -> Callable[[Json], Json]:
    """For `start`'s `amend`: more arguments of the ElasticQuota plugin."""

    def amend(config: Json) -> Json:
        plugins = config["profiles"][0]["pluginConfig"]
        next(plugin for plugin in plugins if plugin["name"] == "ElasticQuota")["args"] |= arguments
        return config

    return amend


def start(
    processes: Processes,
    cluster: ControlPlane,
    shim_url: str = "",
    tap_url: str = "",
    coscheduling: Json = {},
    flags: Sequence[str] = (),
    amend: Callable[[Json], Json] = dict,
) -> Process:
    """With its shipped profile. Given a shim, that takes the place of DeviceShare.

    Given a tap, it reaches the API server through that, in JSON. `coscheduling` has that plugin's arguments.
    `amend` has the last word on the config.
    """
    connection: Json = {"kubeconfig": str(cluster.kubeconfig), "qps": 1000, "burst": 1000}
    if tap_url:
        connection["kubeconfig"] = str(cluster.write_kubeconfig({}, {"server": tap_url}))
        connection |= dict.fromkeys(("contentType", "acceptContentTypes"), "application/json")
    config: Json = _shipped_config() | {
        "clientConnection": connection,
        "leaderElection": {"leaderElect": False},
    }
    if coscheduling:
        arguments = {"apiVersion": config["apiVersion"], "kind": "CoschedulingArgs", **coscheduling}
        config["profiles"][0]["pluginConfig"].append({"name": "Coscheduling", "args": arguments})
    if shim_url:
        config |= example_config(shim_url)
        for point in config["profiles"][0]["plugins"].values():
            point["enabled"] = [plugin for plugin in point["enabled"] if plugin["name"] != "DeviceShare"]
    path = processes.folder / f"{NAME}-{len(processes.all)}.json"
    path.write_text(json.dumps(amend(config), indent=2))
    command = [
        path_from(_PROGRAM),
        f"--config={path}",
        "--port=0",
        "--secure-port=0",
        "--v=2",
        "--vmodule=server=3",
        *flags,
    ]
    scheduler = processes.start(NAME, command)
    scheduler.wait_for_output("(?i)handlers synced", timeout=120)
    return scheduler
