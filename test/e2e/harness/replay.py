"""Asks the same questions of a cluster, of its snapshot and of its anonymized snapshot."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .api import Json
from .programs import ctl

Flags = Sequence[str | Path]

# What is cut or made anew, and not renamed.
_REWRITTEN = {"cause", "expression", "kubeletVersion", "pattern", "reason"}
_PARTING = r"[\x00-/:;]+"


def snapshot(*flags: str | Path, stdin: str = "") -> str:
    ran = ctl("snapshot", *flags, stdin=stdin)
    assert ran.code == 0, ran.err
    assert "a replay may decide otherwise" not in ran.err
    return ran.out


def items_of(text: str, kind: str) -> list[Json]:
    return [item for item in json.loads(text)["items"] if item["kind"] == kind]


def _texts(plain: Any, renamed: Any) -> Iterator[tuple[str, str]]:
    """The pairs of strings at the same places, also within strings that hold JSON."""
    if isinstance(plain, dict):
        for (key, value), (new_key, new_value) in zip(plain.items(), renamed.items(), strict=True):
            yield key, new_key
            if key not in _REWRITTEN:
                yield from _texts(value, new_value)
    elif isinstance(plain, list):
        for value, new_value in zip(plain, renamed, strict=True):
            yield from _texts(value, new_value)
    elif not isinstance(plain, str):
        assert plain == renamed
    else:
        try:
            trees = (json.loads(plain), json.loads(renamed)) if plain.startswith(("{", "[")) else None
        except ValueError:
            trees = None
        yield from _texts(*trees) if trees else [(plain, renamed)]


def _unmarked(text: str) -> Json:
    """Without the attributes that stand for the results of selectors."""
    tree: Json = json.loads(text)
    for item in tree["items"]:
        for device in item.get("spec", {}).get("devices", []) if item["kind"] == "ResourceSlice" else []:
            attributes = device.pop("attributes", {}).items()
            device["attributes"] = {
                k: v for k, v in attributes if not k.startswith("anonymized.cardroom.io/")
            }
    return tree


class Renaming:
    """Found by laying a snapshot beside its anonymized twin. It must be one to one."""

    def __init__(self, plain: str, anonymized: str) -> None:
        pairs = set()
        for text, new_text in _texts(_unmarked(plain), _unmarked(anonymized)):
            words, codes = re.split(_PARTING, text), re.split(_PARTING, new_text)
            if len(words) == len(codes):
                pairs |= {(word, code) for word, code in zip(words, codes) if word != code}
        self.codes = dict(pairs)
        self.words = {code: word for word, code in pairs}
        assert len(self.codes) == len(self.words) == len(pairs)

    def apply(self, name: str) -> str:
        return re.sub(r"[^\x00-/]+", lambda word: self.codes.get(word[0], word[0]), name)

    def undo(self, text: str) -> str:
        return re.sub(r"\w+", lambda code: self.words.get(code[0], code[0]), text)


def _questions(plain: str) -> list[list[str]]:
    """Each is a command, perhaps a flag, and perhaps a name to append to that flag."""
    pods = items_of(plain, "Pod")
    nodes = {node["metadata"]["name"] for node in items_of(plain, "Node")}
    used = [node for pod in pods if (node := pod.get("spec", {}).get("nodeName")) in nodes]
    questions = [["plan"], ["cards"], ["usage"], ["defrag", "--cards=1"]]
    if used:
        questions.append(["plan", "--drain=", max(sorted(set(used)), key=used.count)])
    return questions


def _without_stored_reasons(answer: str, plain: str) -> str:
    """A stored hold's reason and the cause of a node's rest are free text, which anonymizing leaves out."""
    for text in re.findall(r'\\"(?:reason|cause)\\": ?\\"(.+?)\\"[,}]', plain):
        answer = answer.replace(text, "(left out)")
    return answer


def _assert_same(answer: str, expected: str, question: Sequence[str]) -> None:
    lines = difflib.unified_diff(expected.splitlines(), answer.splitlines(), lineterm="")
    assert answer == expected, "\n".join([" ".join(question), *lines])


def check_replay(source: Flags, *, stdin: str = "", now: str = "", flags: Flags = ()) -> dict[str, Json]:
    """`flags` go to every command. Returns the original's answers, by the start of each question."""
    plain = snapshot(*source, *flags, *(["--now", now] if now else []), stdin=stdin)
    (marker,) = items_of(plain, "Snapshot")
    then = ["--now", marker["time"]]
    anonymized = snapshot("--anonymize", *source, *flags, *then, stdin=stdin)
    renaming = Renaming(plain, anonymized)
    assert snapshot("--snapshot=-", *flags, stdin=plain) == plain

    def ask(question: Sequence[str], origin: Flags, text: str) -> str:
        command, *rest = question
        ran = ctl(command, *(["".join(rest)] if rest else []), *origin, *flags, "-o", "json", stdin=text)
        assert ran.code == 0, ran.err
        return ran.out

    answers = {}
    for question in _questions(plain):
        expected = ask(question, [*source, *then], stdin)
        _assert_same(ask(question, ["--snapshot=-"], plain), expected, question)
        renamed = ask([*question[:2], *map(renaming.apply, question[2:])], ["--snapshot=-"], anonymized)
        _assert_same(renaming.undo(renamed), _without_stored_reasons(expected, plain), question)
        answers[" ".join(question[:2]).partition("=")[0]] = json.loads(expected)
    return answers
