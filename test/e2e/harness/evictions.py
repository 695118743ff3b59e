"""What a namespace's tenant and an operator are told about evictions."""

import json
import re

from .api import EVENTS, PODS, Api, Json
from .programs import Server
from .waiting import wait_for


def moved(namespace: str, *bodies: Json) -> list[Json]:
    for body in bodies:
        body["metadata"]["namespace"] = namespace
    return list(bodies)


def readable(api: Api, namespace: str) -> str:
    """All that the namespace's pods and events say."""
    return json.dumps([api.list(PODS, namespace), api.list(EVENTS, namespace)])


def told(api: Api, namespace: str, name: str, reason: str = "Preempted") -> str:
    """The message of the only event with this reason about that object, once there is one."""

    def found() -> list[str]:
        lines = api.events(name, namespace)
        return [line.removeprefix(f"{reason}: ") for line in lines if line.startswith(f"{reason}: ")]

    (message,) = wait_for(f"{reason} on {name}", found, describe=lambda: list(api.events(name, namespace)))
    return message


def audited(server: Server) -> dict[str, Json]:
    """By the victim's name."""
    lines = map(json.loads, re.findall(r'^\{"audit".*\}$', server.process.output(), re.MULTILINE))
    return {line["victim"]["name"]: line for line in lines}
