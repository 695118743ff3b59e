"""The stub runtime's journal of containers, and the variables by which a container tells it how to behave."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..api import Json
from .cards import Instance

# Seconds until it exits with code 0. Without this variable, it runs until it is stopped.
RUN_SECONDS = "STUB_RUN_SECONDS"
# Seconds from SIGTERM to its exit, unless its grace period ends first. Without this variable, 0.
STOP_SECONDS = "STUB_STOP_SECONDS"

VISIBLE_CARDS = "NVIDIA_VISIBLE_DEVICES"
MEMORY_LIMIT = "CUDA_DEVICE_MEMORY_LIMIT_{}"
CORE_LIMIT = "CUDA_DEVICE_SM_LIMIT"


def behaving(container: Json, variable: str, seconds: float) -> Json:
    container.setdefault("env", []).append({"name": variable, "value": str(seconds)})
    return container


def stopping_in(seconds: float, pod: Json) -> Json:
    behaving(pod["spec"]["containers"][0], STOP_SECONDS, seconds)
    return pod


@dataclass
class Container:
    """One that was started. Times are `time.monotonic()`, which all processes of a machine share."""

    id: str
    pod: str
    uid: str
    name: str
    variables: dict[str, str]
    started: float
    exited: float = math.inf
    devices: list[str] = field(default_factory=list)  # By their CDI names.

    @property
    def cards(self) -> dict[str, int | None]:
        """Those that it can see, each with its limit in MiB, or with None if it has the whole card."""
        visible = filter(None, self.variables.get(VISIBLE_CARDS, "").split(","))
        limits = {card: self.variables.get(MEMORY_LIMIT.format(index)) for index, card in enumerate(visible)}
        return {card: int(limit.removesuffix("m")) if limit else None for card, limit in limits.items()}

    @property
    def instances(self) -> list[Instance]:
        """Those of its `cards` that are MIG instances."""
        return list(filter(None, map(Instance.named, self.cards)))

    @property
    def cores(self) -> int:
        return int(self.variables.get(CORE_LIMIT, 0))


class Journal:
    """A file that gets a line when a container starts, and another when it exits.

    In between, the container has a file in `run/in-use` for each of its cards, for the stub NVML to see.
    """

    def __init__(self, node_folder: Path) -> None:
        self._path = node_folder / "containers.jsonl"
        self._path.touch()
        self._in_use = node_folder / "run" / "in-use"
        self._in_use.mkdir(exist_ok=True)
        self._in_use.chmod(0o755)

    def write(self, container: Container) -> None:
        for mark in (self._in_use / f"{card}@{container.id}" for card in container.cards):
            if container.exited == math.inf:
                mark.touch()
            else:
                mark.unlink()
        with self._path.open("a") as file:
            file.write(json.dumps(asdict(container)) + "\n")

    def is_in_use(self, card: str) -> bool:
        return any(self._in_use.glob(f"{card}@*"))

    def read(self) -> list[Container]:
        """In the order of their starts."""
        *whole_lines, _ = self._path.read_text().split("\n")
        entries = (Container(**json.loads(line)) for line in whole_lines)
        return list({container.id: container for container in entries}.values())
