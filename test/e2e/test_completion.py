"""cardroomctl's completion, in real shells. zsh and fish are tried only where they are installed."""

import contextlib
import os
import pty
import re
import select
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.processes import bare_environment
from harness.programs import ctl
from harness.waiting import TIMEOUT

# What is typed before the tab key, and the line after it.
CASES = {
    "doc": "doctor",
    "--ver": "--version",
    "plan --snaps": "plan --snapshot",
    "plan -o j": "plan -o json",
    "plan --output=j": "plan --output=json",
    "plan --snapshot clus": "plan --snapshot cluster.yaml",
    "plan --snapshot=clus": "plan --snapshot=cluster.yaml",
    "plan -n clus": "plan -n clus",
    "cards --only ov": "cards --only over-committed",
    "doctor --service": "doctor --service-account",
    "watch --snaps": "watch --snaps",
    "completion z": "completion zsh",
}


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "cluster.yaml").touch()
    for shell in ("bash", "zsh", "fish"):
        (tmp_path / f"script.{shell}").write_text(ctl("completion", shell).out)
    return tmp_path


def installed(shell: str) -> str:
    return shutil.which(shell) or pytest.skip(f"{shell} is not installed")


@contextlib.contextmanager
def terminal(command: list[str], folder: Path) -> Iterator[int]:
    ours, theirs = pty.openpty()
    env = bare_environment(PATH=os.environ["PATH"], HOME=str(folder), TERM="dumb")
    shell = subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder, env=env
    )
    try:
        yield ours
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


def type_until(descriptor: int, keys: str, pattern: str) -> re.Match[str]:
    os.write(descriptor, keys.encode())
    shown = ""
    while not (found := re.search(pattern, shown)):
        assert select.select([descriptor], [], [], TIMEOUT)[0], shown
        shown += os.read(descriptor, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize(
    "shell, flag, setup", [("bash", "--norc", ":"), ("zsh", "-f", "autoload compinit; compinit -u")]
)
def test_tab_key(folder: Path, shell: str, flag: str, setup: str) -> None:
    with terminal([installed(shell), flag, "-i"], folder) as keyboard:
        stand_in = """cardroomctl() { echo "<<$*>>"; }"""
        type_until(keyboard, f"{setup}; {stand_in}; source script.{shell}; PS1=rea''dy\n", "ready")
        ran = {
            typed: type_until(keyboard, f"cardroomctl {typed}\t\n", r"(?s)<<(.*)>>.*ready")[1]
            for typed in CASES
        }
    assert {typed: line.removesuffix("=") for typed, line in ran.items()} == CASES


def test_fish(folder: Path) -> None:
    for typed, line in CASES.items():
        command = [
            installed("fish"),
            "--no-config",
            "-c",
            f"source script.fish; complete -C 'cardroomctl {typed}'",
        ]
        printed = subprocess.check_output(
            command, cwd=folder, text=True, env=bare_environment(HOME=str(folder))
        )
        offered = [entry.split("\t")[0] for entry in printed.splitlines()]
        assert offered[:1] == ([] if typed == line else [line.split()[-1]]), typed


def test_every_flag_in_the_help_is_offered() -> None:
    script = ctl("completion", "bash").out
    for command in re.findall(r"^  ([a-z]+)  ", ctl("--help").out, re.MULTILINE):
        (offered,) = re.findall(rf"^ +{command}\) words='(.*)'", script, re.MULTILINE)
        flags = re.findall(r"^  (?:-\w,)?(--[a-z-]+)", ctl(command, "--help").out, re.MULTILINE)
        assert flags and set(flags) <= set(offered.split())
    assert ctl("completion", "tcsh").code == 2
