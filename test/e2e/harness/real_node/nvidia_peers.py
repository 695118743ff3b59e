"""NVIDIA's device plugin and GPU Feature Discovery, which are no part of this project, on the stub NVML.

CARDROOM_NVIDIA_PLUGIN and CARDROOM_NVIDIA_GFD are the programs. Each runs in a sandbox.
"""

import contextlib
from pathlib import Path

from ..api import Json
from ..processes import Processes, path_from
from . import nvml
from .cards import Cards
from .counted import Counted
from .sandbox import SEARCH_PATH, NodeFolder, Sandbox

PLUGIN_VARIABLE = "CARDROOM_NVIDIA_PLUGIN"
DISCOVERY_VARIABLE = "CARDROOM_NVIDIA_GFD"


def start_plugin(processes: Processes, folder: NodeFolder, cards: Cards, setup: Counted) -> Sandbox:
    # All that the plugin asks of the MPS daemon is that its client succeeds.
    folder.write("nvidia-cuda-mps-control", "#!/bin/sh\ncat >/dev/null\n", mode=0o755)
    command = [*_command(PLUGIN_VARIABLE, folder, cards, setup), "--mps-root=/run/mps"]
    variables = nvml.install(folder, cards) | {"PATH": f"{SEARCH_PATH}:/opt"}
    return Sandbox(processes, f"{cards.node}-nvidia-plugin", folder, command, variables)


def discover(processes: Processes, folder: NodeFolder, cards: Cards, setup: Counted) -> dict[str, str]:
    """The labels that the node is to get."""
    once_to_a_file = ["--oneshot", "--use-node-feature-api=false", "--output-file=/run/labels"]
    command = [*_command(DISCOVERY_VARIABLE, folder, cards, setup), *once_to_a_file, "--machine-type-file="]
    sandbox = Sandbox(processes, f"{cards.node}-discovery", folder, command, nvml.install(folder, cards))
    with contextlib.closing(sandbox):
        assert sandbox.process.wait() == 0, sandbox.process.tail()
    return dict(line.split("=", 1) for line in (folder.path / "run/labels").read_text().splitlines())


def _command(variable: str, folder: NodeFolder, cards: Cards, setup: Counted) -> list[str]:
    config: Json = {"version": "v1", "flags": {"migStrategy": setup.mig_strategy}}
    if setup.sharing != "none":
        sharing: Json = {
            "renameByDefault": setup.renamed,
            "resources": [{"name": name, "replicas": setup.replicas} for name in setup.physical(cards)],
        }
        if setup.one_replica is not None:
            sharing["failRequestsGreaterThanOne"] = setup.one_replica
        config["sharing"] = {"mps" if setup.sharing == "mps" else "timeSlicing": sharing}
    program = folder.install(Path(path_from(variable)))
    return [program, f"--config-file={folder.write_json('nvidia.json', config)}"]
