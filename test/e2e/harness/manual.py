"""Reads the commands that a Markdown page tells people to type, and the output that it shows."""

import re
import shlex

from .processes import ROOT


def _blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.replace("\\\n", ""), re.DOTALL | re.MULTILINE)


def _arguments(command: str) -> list[str]:
    words = shlex.split(command.removesuffix(" &"), comments=True)[1:]
    return [str(ROOT / word) if word.startswith("examples/") else word for word in words]


def commands(page: str, program: str) -> list[list[str]]:
    """The arguments of each command in a code block that starts with the program."""
    lines = [line.removeprefix("$ ") for line in "".join(_blocks(page, "sh|console")).splitlines()]
    return [_arguments(line) for line in lines if line.startswith(program + " ")]


def transcripts(page: str, program: str) -> list[tuple[list[str], str]]:
    """The arguments of each of the program's commands in a console block, with the output below it."""
    steps = re.split(r"^\$ ", "".join(_blocks(page, "console")), flags=re.MULTILINE)
    parts = [step.partition("\n") for step in steps if step.startswith(program + " ")]
    return [(_arguments(command), output) for command, _, output in parts]
