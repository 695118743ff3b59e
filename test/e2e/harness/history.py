"""What a fault run did and saw. No run can be repeated exactly, so this must explain a finding."""

import json
import re
from datetime import datetime, timezone
from pathlib import Path

from .api import Json
from .device_plugins import allocatable_of
from .dra import results_of
from .hami_plugin import shares_of
from .live import hold_of, is_terminating
from .objects import GPU, HAMI_LOCK, REST, annotations_of, condition


def _describe(pod: Json) -> str:
    """UIDs are cut to their first group of digits."""
    hold = hold_of(pod)
    facts = {
        "uid": pod["metadata"]["uid"],
        "priority": pod["spec"].get("priority"),
        "phase": "Terminating" if is_terminating(pod) else pod["status"]["phase"],
        "reason": pod["status"].get("reason"),
        "uses": [f"{share.card}:{share.mib}" for share in shares_of(pod)],
        "plan": hold.get("created"),
        "holds": [f"{card['id']}:{card['memory']}" for card in hold.get("cards", [])],
        "victims": [victim["uid"] for victim in hold.get("victims", [])],
        "awaits": hold.get("awaited"),
        "disrupted": (condition(pod, "DisruptionTarget") or {}).get("message"),
    }
    text = " ".join(f"{name}={json.dumps(fact)}" for name, fact in facts.items() if fact)
    return re.sub(r"\b([0-9a-f]{8})-[0-9a-f-]{27}\b", r"\1", text)


def _describe_node(node: Json) -> str:
    notes = annotations_of(node)
    return f"devices={allocatable_of(node).get(GPU)} lock={notes.get(HAMI_LOCK)} rest={notes.get(REST)}"


def _describe_claim(claim: Json) -> str:
    devices = [f"{result['pool']}/{result['device']}" for result in results_of(claim)]
    users = [user["name"] for user in claim["status"].get("reservedFor", [])]
    return f"devices={devices} for={users} finalizers={len(claim['metadata'].get('finalizers', []))}"


_DESCRIBE = {"Pod": _describe, "Node": _describe_node, "ResourceClaim": _describe_claim}


class History:
    """A line for each fault and each change of an object, with the time as the servers' logs give it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[str, str] = {}

    def note(self, line: str) -> None:
        with self._path.open("a") as file:
            print(datetime.now(timezone.utc).isoformat(timespec="milliseconds"), line, file=file)

    def see(self, change: str, body: Json) -> None:
        name, describe = body["metadata"]["name"], _DESCRIBE[body["kind"]]
        text = "is gone" if change == "DELETED" else describe(body)
        if self._latest.get(name) != text:
            self._latest[name] = text
            self.note(f"{name} {text}")

    def about(self, problems: list[str]) -> str:
        """The faults, and the lines that name a job, node or card of these problems."""
        names = {
            "fault",
            *re.findall(
                r"(?:job|burst|duel|succession|claims)\d+|d\d/[\w-]+|GPU-\w+-\d+|(?<= on )n\d+",
                " ".join(problems),
            ),
        }
        lines = self._path.read_text().splitlines()
        return "\n".join(line for line in lines if re.search(rf"\b({'|'.join(names)})\b", line))
