"""Snapshots as people really save them, through `cardroomctl plan`."""

import codecs
import json
import random
from collections.abc import Callable
from typing import Any

import pytest
import yaml

from harness import objects
from harness.api import Json
from harness.dialects import HAMI
from harness.processes import ROOT
from harness.programs import Ran, as_list, by_pod, ctl

YAML = (ROOT / "test/data/hami-cluster.yaml").read_text()
ITEMS: list[Json] = yaml.load(YAML, yaml.CSafeLoader)["items"]


def plan(snapshot: str | bytes, *flags: str) -> Ran:
    return ctl(
        "plan", "--snapshot", "-", "--now", "2026-12-25T06:30:00Z", "-o", "json", *flags, stdin=snapshot
    )


def to_yaml(*documents: Any) -> str:
    return str(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))


def typed_lists() -> list[Json]:
    """As the API server sends them: the items have no kind."""

    def of(kind: str) -> Json:
        items = [item for item in ITEMS if item["kind"] == kind]
        bare = [{key: item[key] for key in item if key not in ("kind", "apiVersion")} for item in items]
        return {"apiVersion": items[0]["apiVersion"], "items": bare, "kind": f"{kind}List"}

    return [of(kind) for kind in ("Pod", "PodDisruptionBudget", "Node", "PriorityClass")]


def with_strangers() -> str:
    stranger = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": [1]}
    return as_list([stranger, *(item | {"future": {"field": [None, 1.5]}} for item in ITEMS)])


FORMS: dict[str, Callable[[], str | bytes]] = {
    "JSON list": lambda: as_list(ITEMS),
    "JSON objects in a row": lambda: "".join(json.dumps(item, indent=4) + "\n" for item in ITEMS),
    "JSON typed lists": lambda: "".join(map(json.dumps, typed_lists())),
    "YAML objects": lambda: to_yaml(*ITEMS),
    "YAML typed lists": lambda: to_yaml(*typed_lists()),
    "YAML lists joined with cat": lambda: "".join(to_yaml(each) for each in typed_lists()),
    "reversed": lambda: as_list(ITEMS[::-1]),
    "shuffled": lambda: as_list(random.Random(1).sample(ITEMS, len(ITEMS))),
    "saved twice": lambda: YAML + "---\n" + YAML,
    "CRLF": lambda: YAML.replace("\n", "\r\n"),
    "byte order mark": lambda: codecs.BOM_UTF8 + YAML.encode(),
    "PowerShell YAML": lambda: YAML.replace("\n", "\r\n").encode("utf-16"),
    "PowerShell JSON": lambda: as_list(ITEMS).replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big endian": lambda: codecs.BOM_UTF16_BE + YAML.encode("utf-16-be"),
    "unknown kinds and fields": with_strangers,
}


@pytest.fixture(scope="module")
def reference() -> Ran:
    ran = plan(YAML)
    assert len(by_pod(ran)) == 4 and ran.err == ""
    return ran


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_plan(form: str, reference: Ran) -> None:
    assert plan(FORMS[form]()) == reference


@pytest.mark.parametrize(
    ("resource", "amount", "outcome"),
    [
        (objects.GPU_MEMORY, "16k", "PLACE"),
        (objects.GPU_MEMORY, "16e3", "PLACE"),
        (objects.GPU_MEMORY, "16Ki", "UNSCHEDULABLE"),
        (objects.GPU_MEMORY, "9E", "INVALID"),
        (objects.GPU_MEMORY, "-1", "INVALID"),
        ("memory", "1.5Gi", "PLACE"),
        ("memory", "1610612737", "UNSCHEDULABLE"),
        ("memory", "8Ei", "UNSCHEDULABLE"),
        ("cpu", "100m", "PLACE"),
        ("cpu", "0.101", "UNSCHEDULABLE"),
        ("cpu", "1e30", "UNSCHEDULABLE"),
        ("cpu", "18446744073709551616", "UNSCHEDULABLE"),
    ],
)
def test_quantities(resource: str, amount: str, outcome: str) -> None:
    pod = HAMI.pending("p", 1000)
    pod["spec"]["containers"][0]["resources"]["limits"][resource] = amount
    node = objects.hami_node("n1", 1, cpu="0.1", memory="1536Mi")
    assert by_pod(plan(as_list([node, pod])))["default/p"]["outcome"] == outcome


def alias_bomb() -> str:
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join(["kind: Node", "a0: &a0 [lol]", *levels])


BROKEN = {
    "YAML syntax": ("kind: Node\nmetadata:\n  name: a: b\n", "line 3: "),
    "JSON syntax": ('{"kind": "List",\n"items": [\n{"kind": "Node" "metadata": {}}]}', "line 3: "),
    "YAML cut short": (YAML[: YAML.index("- apiVersion: policy/v1")], "cut short"),
    "JSON cut short": (as_list(ITEMS)[:-2000], "line "),
    "empty": ("", "cardroomctl snapshot"),
    "no nodes": (as_list(item for item in ITEMS if item["kind"] != "Node"), "cardroomctl snapshot"),
    "kubectl's table": (
        "NAME   STATUS   ROLES    AGE   VERSION\nn1     Ready    <none>   5d    v1.34.3\n",
        "output for people",
    ),
    "deep YAML": ("kind: Node\nspec: " + "[" * 100_000, "100"),
    "deep JSON": ('{"kind": "Node", "spec": ' + "[" * 100_000 + "]" * 100_000 + "}", "100"),
    "alias bomb": (alias_bomb(), "line "),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_input_exits_with_2_and_the_cause(name: str) -> None:
    snapshot, said = BROKEN[name]
    ran = plan(snapshot)
    assert (ran.code, ran.out) == (2, "")
    assert "error: " in ran.err and said in ran.err


def bad_pod(name: str) -> Json:
    return HAMI.running(name, 0, node="cpu-1", cpu="lots")


def test_one_bad_object_warns_and_the_rest_is_planned(reference: Ran) -> None:
    ran = plan(as_list([bad_pod("bad"), *ITEMS]))
    assert ran.code == 0
    assert [d["victims"] for d in by_pod(ran).values()] == [d["victims"] for d in by_pod(reference).values()]
    (warning,) = ran.err.splitlines()
    assert warning.startswith("warning: ") and "default/bad" in warning and "limits.cpu" in warning


@pytest.mark.parametrize("kind", ["pod", "POD", "Pod.", " Pod "])
def test_mistyped_kind_is_not_dropped_in_silence(kind: str) -> None:
    ran = plan(as_list([*HAMI.node("n1", 1), HAMI.running("a", 16000) | {"kind": kind}]))
    assert ran.code == 0 and f'"{kind}" is unknown' in ran.err and "did you mean Pod?" in ran.err


def test_flood_of_warnings_is_cut_short() -> None:
    snapshot = as_list([*ITEMS, *(bad_pod(f"bad{index}") for index in range(50))])
    assert plan(snapshot).err.splitlines()[20:] == ["warning: and 30 more; --all-warnings shows them"]
    assert len(plan(snapshot, "--all-warnings").err.splitlines()) == 50
