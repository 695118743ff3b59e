"""Gives a node's sandboxes the stub NVML, and the one file of the driver that a device plugin reads."""

import subprocess
from pathlib import Path

from ..processes import tool
from .cards import CREATE_SECONDS, Cards
from .sandbox import NodeFolder

_SOURCES = [Path(__file__).with_name(name) for name in ("nvml_stub.c", "nvml_stub_mig.c")]


def install(folder: NodeFolder, cards: Cards) -> dict[str, str]:
    """Returns the variables with which a program finds the library and these cards."""
    library = folder.path / "libnvidia-ml.so.1"
    # A program may close the library and open it again, and must then find its instances.
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-z,nodelete"]
    subprocess.run([tool("gcc"), *flags, "-o", library, *_SOURCES], check=True)
    folder.install(library)

    profiles = cards.model.profiles
    places = [(cards.ids.index(i.card), profiles.index(i.profile), i.start) for i in cards.instances]
    rights = [f"gpu{card}/gi{start}/{part}access" for card, _, start in places for part in ("", "ci0/")]
    minors = "".join(f"{right} {minor}\n" for minor, right in enumerate(rights))
    folder.write("proc/driver/nvidia-caps/mig-minors", minors)
    return {
        "LD_LIBRARY_PATH": "/opt",
        "DP_DISABLE_HEALTHCHECKS": "all",
        "STUB_NODE": cards.node,
        "STUB_MODEL": cards.model.name,
        "STUB_CARDS": str(cards.count),
        "STUB_CARD_MIB": str(cards.model.mib),
        "STUB_MIG_CARDS": str(len(cards.mig)),
        "STUB_PROFILES": " ".join(
            f"{p.slices},{p.size},{p.mib},{p.multiprocessors},{sum(1 << start for start in p.starts)}"
            for p in profiles
        ),
        "STUB_INSTANCES": " ".join(",".join(map(str, place)) for place in places),
        "STUB_CREATE_MS": str(round(1000 * CREATE_SECONDS)),
    }
