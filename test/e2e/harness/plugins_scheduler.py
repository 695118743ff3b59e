"""The real kube-scheduler of scheduler-plugins, which is no part of this project. It listens on no port.

CARDROOM_PLUGINS_SCHEDULER is the program, and CARDROOM_PLUGINS_CRDS the config/crd/bases of its source.
"""

from pathlib import Path

from .control_plane import ControlPlane
from .live import Live
from .processes import Process, Processes, path_from
from .scheduler import start_scheduler

_PROGRAM = "CARDROOM_PLUGINS_SCHEDULER"


def install(cluster: ControlPlane) -> None:
    path_from(_PROGRAM)
    cluster.install_crds(Path(path_from("CARDROOM_PLUGINS_CRDS")))


def start(processes: Processes, live: Live) -> Process:
    """With the chart's config, and CapacityScheduling in the place of DefaultPreemption."""
    config = live.rights.scheduler_config
    plugin = [{"name": "CapacityScheduling"}]
    plugins = {
        "multiPoint": {"enabled": plugin},
        "postFilter": {"enabled": plugin, "disabled": [{"name": "*"}]},
    }
    return start_scheduler(
        processes,
        live.cluster,
        [config["extenders"][0] | {"urlPrefix": f"{live.shim.url}/extender"}],
        program=path_from(_PROGRAM),
        profiles=[config["profiles"][0] | {"plugins": plugins}],
        podMaxBackoffSeconds=1,
    )
