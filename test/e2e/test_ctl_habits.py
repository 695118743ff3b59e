"""cardroomctl takes what kubectl takes, and means the same by it. test_install.py runs it as a plugin."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest
import yaml

from harness import objects
from harness.api import NODES, PODS, Json
from harness.control_plane import ControlPlane
from harness.dialects import HAMI
from harness.gangs import policy
from harness.processes import ROOT, Processes, tool
from harness.programs import Ran, Server, as_list, by_pod, ctl, ctl_on
from harness.waiting import TIMEOUT

EXAMPLE = ["--snapshot", str(ROOT / "examples/cluster.yaml"), "--now", "2026-03-02T09:00:00Z"]


@pytest.fixture(autouse=True)
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def kubectl(*arguments: str | Path) -> Ran:
    command = [tool("kubectl"), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=TIMEOUT)
    return Ran(done.returncode, done.stdout, done.stderr)


def context(name: str, namespace: str) -> Json:
    return {"contexts": [{"name": name, "context": {"cluster": "c", "user": "u", "namespace": namespace}}]}


def write_kubeconfigs(cluster: ControlPlane, folder: Path) -> None:
    """Parts of one, each in a folder of its own with the files that it names."""
    files: dict[str, Json] = {
        "cluster": {
            "clusters": [{"name": "c", "cluster": {"server": cluster.url, "certificate-authority": "ca"}}]
        },
        "user": {"users": [{"name": "u", "user": {"tokenFile": "token"}}]},
        "stranger": {"users": [{"name": "u", "user": {"token": "wrong"}}]},
        "lab": context("lab", "lab") | {"current-context": "lab"},
        "shop": context("shop", "shop") | {"current-context": "shop"},
        "other-lab": context("lab", "shop"),
        "no-namespace": context("lab", ""),
        "unset": {"current-context": "", "clusters": None, "contexts": [], "preferences": {}},
    }
    for name, fields in files.items():
        (folder / name).mkdir()
        (folder / name / "config").write_text(
            yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **fields})
        )
    (folder / "empty").mkdir()
    (folder / "empty" / "config").touch()
    shutil.copy(cluster.ca, folder / "cluster" / "ca")
    (folder / "user" / "token").write_text(cluster.token)


def add_a_pod_to_each_namespace(cluster: ControlPlane) -> None:
    pods = (objects.pod("p", mib=1000, namespace=name) for name in ("default", "lab", "shop"))
    cluster.add(objects.hami_node("n1"), *pods)


def namespace_used(*flags: str | Path) -> str:
    """In which `explain` looks for the pod p, as kubectl does. Empty if both are denied."""
    theirs = kubectl("get", "pod", "p", "-o", "jsonpath={.metadata.namespace}", *flags)
    ours = ctl("explain", "p", "-o", "json", *flags)
    if theirs.code:
        assert (ours.code, ours.out) == (3, ""), theirs.err
    else:
        assert ours.json()["pod"] == f"{theirs.out}/p"
    return theirs.out


def test_files_of_kubeconfig_are_merged(
    cluster: ControlPlane, home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    add_a_pod_to_each_namespace(cluster)
    write_kubeconfigs(cluster, home)
    cases: Sequence[tuple[str, list[str], str]] = (
        ("cluster:user:lab:shop", [], "lab"),
        ("shop:lab:user:cluster", [], "shop"),
        ("cluster:user:lab:shop", ["--context", "shop"], "shop"),
        ("cluster:user:lab", ["-n", "shop"], "shop"),
        ("cluster:user:lab", ["--kubeconfig", str(cluster.kubeconfig)], "default"),
        ("cluster:user:other-lab:lab", [], "shop"),
        ("cluster:user:no-namespace:lab", [], "default"),
        ("cluster:user:stranger:lab", [], "lab"),
        ("cluster:stranger:user:lab", [], ""),
        ("missing::unset:cluster:user:lab:lab:", [], "lab"),
        ("empty:cluster:user:lab", [], "lab"),
    )
    for listed, flags, namespace in cases:
        monkeypatch.setenv(
            "KUBECONFIG", ":".join(name and f"{home}/{name}/config" for name in listed.split(":"))
        )
        assert namespace_used(*flags) == namespace, (listed, flags)


def test_every_command_finds_the_usual_kubeconfig(
    cluster: ControlPlane, home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    add_a_pod_to_each_namespace(cluster)
    monkeypatch.delenv("KUBECONFIG")
    ran = ctl("plan")
    assert (ran.code, ran.out) == (2, "") and f"no kubeconfig at {home}/.kube/config" in ran.err

    config = json.loads(cluster.kubeconfig.read_text())
    config["contexts"].append(
        {"name": "lab", "context": {"cluster": "test", "user": "test", "namespace": "lab"}}
    )
    (home / ".kube").mkdir()
    (home / ".kube" / "config").write_text(json.dumps(config | {"current-context": "lab"}))
    assert namespace_used() == "lab"
    assert "for lab/p on n1" in ctl("defrag", "--for", "p").text()
    assert "for default/p on n1" in ctl("defrag", "--for", "p", "--context", "test").text()
    assert "for shop/p on n1" in ctl("defrag", "--for", "shop/p", "-n", "default").text()
    # These are about the whole cluster, whatever the context's namespace.
    assert len(by_pod(ctl("plan", "-o", "json"))) == len(ctl("usage", "-o", "json").json()["namespaces"]) == 3
    assert "n1" in ctl("cards").text()
    assert len(ctl("plan", "--drain", "n1", "-o", "json").json()["affected"]) == 3
    assert json.loads(ctl("doctor", "-o", "json").out)["findings"]
    ran = ctl("plan", "--context", "prod")
    assert (ran.code, ran.out) == (2, "") and 'no context "prod"; the file has "test", "lab"' in ran.err


def test_server_variable_comes_after_the_flags_and_before_the_kubeconfig(
    cluster: ControlPlane, processes: Processes, monkeypatch: pytest.MonkeyPatch
) -> None:
    cluster.add(objects.hami_node("in-cluster"))
    server = Server(processes)
    server.apply(objects.hami_node("in-server"))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("CARDROOMCTL_SERVER", server.address)
    assert "in-server" in ctl("cards").text() and "in-server" in ctl("usage").text()
    assert "in-cluster" in ctl("cards", "--context", "test").text()
    assert "in-cluster" in ctl("cards", "--kubeconfig", cluster.kubeconfig).text()
    assert "a100-1" in ctl("cards", *EXAMPLE).text()
    # No server answers these.
    assert "in-cluster" in ctl("defrag", "--cards", "1").text()
    assert ctl("plan", "--drain", "in-cluster").text() == "The drain would evict no pod."


LABELS: dict[str, objects.Strings] = {
    "a": {"pool": "a100", "size": "8", "example.com/team": "vision"},
    "b": {"pool": "l4", "size": "2"},
    "c": {"pool": "", "size": "large"},
    "d": {},
}
SELECTORS = [
    *("", "pool=l4", "pool==l4", "pool!=l4", "pool=", "pool!=", "pool", "!pool", "example.com/team=vision"),
    *("pool in (a100,l4)", "pool notin (a100, l4)", "pool in(l4)", "pool in (l4,)", "pool in ()"),
    *("size>2", "size<8", "pool,size!=2", " pool = l4 , ! zone ", "pool in (a100,l4),size notin (8)"),
    *("pool=a=b", "=l4", "pool=l4,", ",pool", "pool in l4", "pool in (l4", "!pool=l4", "pool l4", "size>big"),
    *("pool in (a100 l4)", "size>"),
]


def test_selectors_choose_what_kubectl_does(cluster: ControlPlane) -> None:
    for name, labels in LABELS.items():
        cluster.add(objects.hami_node(name, labels=labels), objects.pod(name, mib=1000, labels=labels))
    nodes = [node | {"kind": "Node", "apiVersion": "v1"} for node in cluster.api.list(NODES)]
    bodies = [*nodes, *(pod | {"kind": "Pod", "apiVersion": "v1"} for pod in cluster.api.list(PODS))]
    theirs: dict[str, list[str] | None] = {}
    ours: dict[str, list[str] | None] = {}
    for selector in SELECTORS:
        got = kubectl("get", "nodes,pods", "-o", "name", "-l", selector, "--kubeconfig", cluster.kubeconfig)
        theirs[selector] = None if got.code else got.out.split()
        cards = ctl_on(bodies, "cards", "-l", selector, "-o", "json")
        if cards.code == 2:
            ours[selector] = None
            continue
        pods = by_pod(ctl_on(bodies, "plan", "-l", selector, "-o", "json"))
        chosen = [f"node/{node['node']}" for node in cards.json()["nodes"]]
        ours[selector] = [*chosen, *sorted(pod.replace("default/", "pod/") for pod in pods)]
    assert ours == theirs
    assert theirs["size>2"] == ["node/a", "pod/a"] and theirs["=l4"] is None


@pytest.mark.parametrize("command", [["plan"], ["plan", "--drain", "a100-1"], ["cards"], ["usage"]])
def test_all_namespaces_is_the_default_and_overrides_one(command: list[str]) -> None:
    everything = ctl(*command, *EXAMPLE)
    assert ctl(*command, *EXAMPLE, "-n", "shop").text() != everything.text()
    assert ctl(*command, *EXAMPLE, "-A") == everything
    assert ctl(*command, *EXAMPLE, "--all-namespaces", "--namespace=shop") == everything


@pytest.mark.parametrize(
    ("before", "command"),
    [
        (["-n", "shop"], ["plan"]),
        (["-nshop", "-ojson"], ["explain", "checkout-0"]),
        (["--namespace=shop", "--output=yaml"], ["usage"]),
        (["-A"], ["cards", "l4-1"]),
        (["-n", "plan"], ["usage"]),
        (["-l", "cards"], ["plan"]),
        (EXAMPLE[2:], ["defrag", "--cards", "1"]),
    ],
)
def test_flags_may_come_before_the_command(before: list[str], command: list[str]) -> None:
    assert ctl(*before, *command, *EXAMPLE[:2]).text() == ctl(*command, *before, *EXAMPLE[:2]).text()


AWKWARD = [
    "no",
    "1e3",
    "a: b",
    "null",
    "~",
    "0x1f",
    "- a",
    "a #b",
    "a\nb",
    " a ",
    "*a",
    "é\u2028\x1b",
    "2026-03-02",
]


def awkward_cluster() -> list[Json]:
    """Each name is that of a node, of its pod, and of that pod's namespace. Only the first node has room."""
    bodies = [objects.hami_node(name, 1) for name in AWKWARD]
    for name in AWKWARD:
        pod = objects.owned_by(HAMI.running(name, 4000 if name in AWKWARD[:2] else 16000, node=name), "Job")
        pod["metadata"]["namespace"] = name
        bodies.append(pod)
    return [*bodies, HAMI.pending("p", 16000, 100)]


def same_in_yaml(*arguments: str | Path, stdin: str = "") -> Json:
    as_json, as_yaml = (ctl(*arguments, "-o", form, stdin=stdin) for form in ("json", "yaml"))
    assert (as_yaml.code, as_yaml.err) == (as_json.code, as_json.err) and not as_yaml.out.startswith("{")
    assert yaml.safe_load(as_yaml.out) == json.loads(as_json.out)
    return dict(json.loads(as_json.out))


@pytest.mark.parametrize(
    "command",
    [["plan"], ["plan", "--drain", "no", "1e3"], ["cards"], ["usage", "--all"], ["explain", "p"]]
    + [["defrag", "--cards", "1"], ["defrag", "--for", "p"]],
    ids=" ".join,
)
def test_yaml_says_what_json_does(command: list[str]) -> None:
    source = ["--snapshot", "-", "--now", objects.timestamp()]
    said = json.dumps(same_in_yaml(*command, *source, stdin=as_list(awkward_cluster())))
    assert '"no"' in said or '"1e3"' in said


def test_kubectl_reads_the_names_in_yaml_as_text(home: Path) -> None:
    """Its YAML is not Python's: it would take 1e3 for a number."""
    answer = ctl_on(awkward_cluster(), "usage", "-o", "yaml").out
    (home / "answer.yaml").write_text(f"apiVersion: example.com/v1\nkind: A\nmetadata: {{name: a}}\n{answer}")
    read = kubectl("label", "--local", "-f", home / "answer.yaml", "a=b", "-o", "json").json()
    assert sorted(row["name"] for row in read["namespaces"]) == sorted([*AWKWARD, "default"])


def test_yaml_of_the_commands_for_a_server(processes: Processes) -> None:
    server = Server(processes)
    at = ["--server", server.address]
    server.apply(policy(mode="OnApproval"), *HAMI.node("no", 1), HAMI.running("1e3", 16000, node="no"))
    replies = []
    for name, verb in (("p", ["reject", "--reason", "a: b"]), ("q", ["approve"])):
        server.apply(HAMI.pending(name, 8000, 100))
        server.call("Scheduler/Reserve", {"pod": {"name": name}, "allow_preemption": True})
        (plan,) = (
            plan for plan in same_in_yaml("plans", *at)["plans"] if plan["state"] == "AWAITING_APPROVAL"
        )
        replies.append(yaml.safe_load(ctl(*verb, plan["id"], *at, "-o", "yaml").out))
    assert '"default/p"' in json.dumps(replies[0]) and replies[1]["decision"]["placements"][0]["node"] == "no"
    watch = ["watch", "--no-follow", *at, "-o"]
    events = [json.loads(line) for line in ctl(*watch, "json").out.splitlines()]
    assert len(events) > 2 and list(yaml.safe_load_all(ctl(*watch, "yaml").out)) == events


def test_yaml_of_doctor_and_simulate(cluster: ControlPlane, home: Path) -> None:
    assert same_in_yaml("doctor", "--kubeconfig", cluster.kubeconfig)["findings"]
    (home / "nodes").write_text("gpu\n2\n")
    (home / "pods").write_text("num_gpu,gpu_milli\n1,300\n")
    assert same_in_yaml("simulate", "--nodes", home / "nodes", "--pods", home / "pods", "--runs=1")[
        "policies"
    ]


def test_wide_adds_the_dialect_and_whole_card_ids() -> None:
    whole = "GPU-0fd630f1-6a2b-4c1d-9e8f-0123456789ab"
    running = [HAMI.replica("a", 4000), HAMI.running("b", 4000, 200, node="n2")]
    text = as_list([*HAMI.node("n1", 1), *HAMI.node("n2", 1), *running, HAMI.pending("p", 16000, 100)])
    bodies = json.loads(text.replace("GPU-n1-0", whole))["items"]
    for command in (["plan"], ["cards"], ["defrag", "--cards", "1"]):
        assert whole not in ctl_on(bodies, *command).text(), command
        assert whole in ctl_on(bodies, *command, "-o", "wide").text(), command
    assert "NODE DIALECT CARDS default/p 100 PREEMPT n1 hami " in ctl_on(bodies, "plan", "-o", "wide").text()
