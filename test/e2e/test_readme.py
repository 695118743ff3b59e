"""Runs what the README tells people to type, on a port that the system picks."""

import json
import re
import shlex
import subprocess

from harness.api import Json
from harness.processes import ROOT, Processes, built, tool
from harness.programs import Server, ctl
from harness.waiting import TIMEOUT

README = (ROOT / "README.md").read_text()


def commands(program: str) -> list[list[str]]:
    """The arguments of each command in a code block that starts with the program."""
    script = "".join(re.findall(r"^```(?:sh|console)\n(.*?)^```", README, re.DOTALL | re.MULTILINE))
    lines = [line.removeprefix("$ ").removesuffix(" &") for line in script.replace("\\\n", "").splitlines()]
    found = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(program + " ")]
    return [[str(ROOT / word) if word.startswith("examples/") else word for word in words] for words in found]


def test_grpcurl_calls(processes: Processes) -> None:
    (arguments,) = commands("build/bin/cardroom-server")
    server = Server(processes, *arguments)
    replies: dict[str, Json] = {}
    for words in commands("grpcurl"):
        words[words.index("127.0.0.1:7600")] = server.address
        printed = subprocess.check_output([tool("grpcurl"), *words], timeout=TIMEOUT)
        replies[words[-1].removeprefix("cardroom.v1.Scheduler/")] = json.loads(printed)

    assert list(replies) == ["Filter", "Score", "SelectVictims", "Reserve"]
    assert replies["Filter"]["fitting_nodes"] == ["a100-1"]
    assert sorted(node["node"] for node in replies["Score"]["nodes"]) == ["a100-1", "l4-1"]
    victims = replies["SelectVictims"]["decision"]["victims"]
    assert [victim["pod"]["name"] for victim in victims] == ["lab/sweep-0", "lab/sweep-1"]
    (placement,) = replies["Reserve"]["decision"]["placements"]
    assert placement["annotations"]["hami.io/vgpu-devices-allocated"] == "GPU-a2,NVIDIA,8000,0:;"


def test_output_shown_is_what_the_program_prints() -> None:
    (arguments,) = [words for words in commands("build/bin/cardroomctl") if "--now" in words]
    (shown,) = re.findall(r"^```console\n\$ .*?\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
    assert ctl(*arguments).out == shown


def test_links_lead_somewhere() -> None:
    links = set(re.findall(r"\]\(([^)#:]+)[)#]", README))
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_client_library_example(processes: Processes) -> None:
    server = Server(processes, "--snapshot", ROOT / "examples/cluster.yaml")
    printed = subprocess.check_output(
        [built("cardroom-client-example"), server.address], text=True, timeout=TIMEOUT
    )
    assert printed.splitlines()[1:] == ["gets GPU-a1 on a100-1", "evicts lab/sweep-0", "evicts lab/sweep-1"]
