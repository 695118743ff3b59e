"""HAMi's device plugin, which is no part of this project, in a sandbox with the stub NVML.

CARDROOM_HAMI_PLUGIN is the program.
"""

from pathlib import Path

from ..hami_scheduler import NVIDIA_CONFIG
from ..processes import Processes, path_from
from . import nvml
from .cards import WITH_MIG, Cards
from .mig_hand_off import ALLOWED_PROFILES
from .sandbox import KUBECONFIG, NodeFolder, Sandbox

VARIABLE = "CARDROOM_HAMI_PLUGIN"


def start(processes: Processes, folder: NodeFolder, cards: Cards, slots: int) -> Sandbox:
    """It runs in its `mig` mode if the cards are in MIG mode."""
    program = folder.install(Path(path_from(VARIABLE)))
    # The plugin has no defaults for these.
    sharing = {
        "deviceSplitCount": slots,
        "deviceMemoryScaling": 1,
        "deviceCoreScaling": 1,
        "libCudaLogLevel": "",
        "migProfileAllowlist": [{"models": [WITH_MIG.name], "profiles": [p.name for p in ALLOWED_PROFILES]}],
    }
    config = folder.write_json("hami-devices.yaml", {"nvidia": NVIDIA_CONFIG | sharing})
    own = {"name": cards.node, "operatingmode": "mig" if cards.mig else "hami-core"}
    folder.write_json("config/config.json", {"nodeconfig": [own]})
    variables = {"NODE_NAME": cards.node, "KUBECONFIG": KUBECONFIG, "HOOK_PATH": "/tmp"}
    command = [program, f"--config-file={config}"]
    name = f"{cards.node}-hami-plugin"
    return Sandbox(processes, name, folder, command, variables | nvml.install(folder, cards))
