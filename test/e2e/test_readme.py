"""Runs what the README tells people to type, on a port that the system picks."""

import json
import subprocess

from harness.api import Json
from harness.manual import commands, transcripts
from harness.processes import ROOT, Processes, built, tool
from harness.programs import Server, ctl
from harness.waiting import TIMEOUT

README = (ROOT / "README.md").read_text()


def test_grpcurl_calls(processes: Processes) -> None:
    (arguments,) = commands(README, "build/bin/cardroom-server")
    server = Server(processes, *arguments)
    replies: dict[str, Json] = {}
    for words in commands(README, "grpcurl"):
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
    ((arguments, shown),) = transcripts(README, "build/bin/cardroomctl")
    assert ctl(*arguments).out == shown


def test_client_library_example(processes: Processes) -> None:
    server = Server(processes, "--snapshot", ROOT / "examples/cluster.yaml")
    printed = subprocess.check_output(
        [built("cardroom-client-example"), server.address], text=True, timeout=TIMEOUT
    )
    assert printed.splitlines()[1:] == ["gets GPU-a1 on a100-1", "evicts lab/sweep-0", "evicts lab/sweep-1"]
