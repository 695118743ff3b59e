"""HAMi's device plugin, which is no part of this project, in a sandbox with a stub NVML.

CARDROOM_HAMI_PLUGIN is the program.
"""

import subprocess
from pathlib import Path

from ..hami_scheduler import NVIDIA_CONFIG
from ..processes import Processes, path_from, tool
from .sandbox import KUBECONFIG, NodeFolder, Sandbox

VARIABLE = "CARDROOM_HAMI_PLUGIN"


def start(
    processes: Processes, folder: NodeFolder, node: str, cards: int, card_mib: int, slots: int
) -> Sandbox:
    program = folder.install(Path(path_from(VARIABLE)))
    library, source = folder.path / "libnvidia-ml.so.1", Path(__file__).with_name("nvml_stub.c")
    subprocess.run([tool("gcc"), "-Wall", "-Werror", "-shared", "-fPIC", "-o", library, source], check=True)
    folder.install(library)
    # The plugin has no defaults for these.
    sharing = {
        "deviceSplitCount": slots,
        "deviceMemoryScaling": 1,
        "deviceCoreScaling": 1,
        "libCudaLogLevel": "",
    }
    config = folder.write_json("hami-devices.yaml", {"nvidia": NVIDIA_CONFIG | sharing})
    variables = {
        "NODE_NAME": node,
        "KUBECONFIG": KUBECONFIG,
        "HOOK_PATH": "/tmp",
        "DP_DISABLE_HEALTHCHECKS": "all",
        "LD_LIBRARY_PATH": "/opt",
        "STUB_NODE": node,
        "STUB_CARDS": str(cards),
        "STUB_CARD_MIB": str(card_mib),
    }
    return Sandbox(processes, f"{node}-hami-plugin", folder, [program, f"--config-file={config}"], variables)
