"""`cardroomctl snapshot`: it replays alike, also with other names, and holds nothing that it should not."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml

import test_domain_plans as domains
from harness import objects, storage, vendors
from harness.api import Json
from harness.control_plane import ControlPlane
from harness.device_cluster import every_device, tenant
from harness.dialects import DIALECTS, HAMI
from harness.gangs import SPELLINGS, policy
from harness.processes import ROOT, Processes
from harness.programs import Server, as_list, by_pod, ctl, ctl_on
from harness.random_cases import random_case
from harness.random_rules import RandomCluster
from harness.replay import check_replay, snapshot
from harness.rights import Rights
from test_released_formats import SNAPSHOT_TIME, restore

DATA = ROOT / "test" / "data"
EXAMPLE = ROOT / "examples" / "cluster.yaml"
CONFIDENTIAL = DATA / "confidential-cluster.yaml"
NOW = "2026-03-02T09:00:00Z"
FILES = [EXAMPLE, *sorted(DATA.glob("*-cluster.yaml")), *sorted(DATA.glob("known-answers/*.yaml"))]


def replay(*bodies: Json) -> dict[str, Json]:
    """The running pods get an owner, so that they can move."""
    for body in bodies:
        if body["kind"] == "Pod" and "nodeName" in body["spec"] and "ownerReferences" not in body["metadata"]:
            objects.owned_by(body, "StatefulSet")
    return check_replay(["--snapshot=-"], stdin=as_list(bodies))


def decisions(answers: dict[str, Json]) -> dict[str, Json]:
    return {decision["pod"]: decision for decision in answers["plan"]["decisions"]}


@pytest.mark.parametrize("file", FILES, ids=[file.stem for file in FILES])
def test_file_replays(file: Path) -> None:
    now = re.search(r'"now": "(.+?)"', file.read_text())
    assert decisions(check_replay(["--snapshot", file], now=now[1] if now else NOW))


def test_released_snapshot_replays_with_its_holds() -> None:
    answers = check_replay(["--snapshot", DATA / "released" / "snapshot.yaml"], now=SNAPSHOT_TIME)
    assert "RESTORED" in json.dumps(answers["plan"])


@pytest.mark.parametrize("seed, spelling", enumerate(SPELLINGS))
def test_gangs_replay(seed: int, spelling: str) -> None:
    case, dialect, join = random_case(seed, gang=True), DIALECTS[seed % len(DIALECTS)], SPELLINGS[spelling]
    answers = replay(*case.running_objects(dialect, join), *case.pending_objects(dialect, join))
    assert decisions(answers)["default/p0"]["gang"]


@pytest.mark.parametrize("spell", domains.ALL)
def test_racks_replay(spell: domains.Spelling) -> None:
    pods = domains.members()
    answers = replay(*domains.racks(a0=10, a1=10, b0=5, b1=20), *spell(pods, True), *pods)
    assert decisions(answers)["default/p0"]["victims"] == ["default/on-a0", "default/on-a1"]


@pytest.mark.parametrize("seed", range(3))
def test_affinity_spread_and_volumes_replay(seed: int) -> None:
    answers = replay(*RandomCluster(seed, pending=30).objects)
    assert {"PLACE", "UNSCHEDULABLE"} <= {decision["outcome"] for decision in decisions(answers).values()}


def test_every_kind_of_device_replays() -> None:
    found = decisions(replay(*every_device()))
    assert [pod for pod, decision in found.items() if not decision["node"]] == ["default/wants-replicas"]


@pytest.mark.parametrize("vendor", vendors.VENDORS, ids=str)
def test_a_vendors_filters_replay_and_no_card_is_named(vendor: vendors.Vendor) -> None:
    cards = [vendor.card("secret", index, custominfo={"AIC": "secret-board"}) for index in range(4)]
    use, no_use = vendor.id_filters
    third, others = cards[2]["id"], ",".join(card["id"] for card in cards[:3])
    resident = tenant(vendor, "a", "secret", mib=16384)
    notes = resident["metadata"]["annotations"]
    if vendor.profiles:
        realised = {"migUUID": "MIG-secret", "gpuInstanceID": 3, "computeInstanceID": 0}
        notes[vendors.MIG_RECORD] = json.dumps([json.loads(notes[vendors.MIG_RECORD])[0] | realised])
    config = vendors.device_config()
    config["vnpus"]["configs"][0]["runtimeClassName"] = "secret"
    bodies = [
        vendors.device_config_map(config),
        vendor.node("secret", cards),
        resident,
        vendor.pod("p", mib=16384, annotations={use: third}),
        vendor.pod("q", mib=16384, annotations={no_use: others}),
    ]
    assert [each["cards"] for each in decisions(replay(*bodies)).values()] == [[third], [cards[3]["id"]]]
    assert "secret" not in snapshot("--anonymize", "--snapshot=-", stdin=as_list(bodies))


def test_stored_allocations_keep_their_families_and_instances() -> None:
    def allocated(body: Json, card: Json) -> Json:
        about = {"version": 1, "uid": body["metadata"]["uid"], "node": "n1", "dialect": "hami"}
        message = json.dumps(about | {"cards": [{"index": 1, "container": 0, "kind": 0, "cores": 0, **card}]})
        body["status"]["conditions"].append(
            {"type": "cardroom.io/Allocation", "status": "True", "message": message}
        )
        return body

    instance = {"profile": "1g.10gb", "instanceMemory": 10000 << 20, "counters": [{"index": 5, "amount": 1}]}
    answers = replay(
        vendors.HYGON.add_to(vendors.MIG.node("n1")),
        allocated(tenant(vendors.MIG, "a", "n1", mib=1), {"id": "GPU-n1-1", "memory": 1 << 20, **instance}),
        allocated(tenant(vendors.HYGON, "b", "n1", mib=1), {"family": "DCU", "memory": 1 << 20}),
    )
    cards = answers["cards"]["nodes"][0]["cards"]
    assert [[each["pod"] for each in card["tenants"]] for card in cards] == [
        [],
        ["default/a"],
        [],
        ["default/b"],
    ]
    assert cards[1]["tenants"][0]["instances"] == [{"profile": "1g.10gb", "firstSlice": 5, "sliceCount": 1}]


@pytest.mark.parametrize("seed", range(3))
def test_ties_are_broken_alike(seed: int) -> None:
    """Only their names tell these nodes and pods apart, and those sort closely around the words that stay."""
    rng = random.Random(seed)
    words = "0 00 000 01 1 10 9 a d defaul default default0 default1 e kube kubez master system z zz".split()

    def names(count: int) -> list[str]:
        drawn = {rng.choice("-.").join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(4 * count)}
        return rng.sample(sorted(drawn), count)

    nodes, free = names(12), names(40)
    bodies = [body for node in nodes for body in HAMI.node(node, 1)]
    pods = [HAMI.running(free.pop(), 5000, 10, node=node) for node in nodes for _ in range(2)]
    pods += [HAMI.pending(free.pop(), 11000, 100) for _ in range(5)]
    for pod in pods:
        namespace = rng.choice(["default", "default-0", "default0", "kube", "kube-system", "kube-systems"])
        pod["metadata"] |= {
            "namespace": namespace,
            "creationTimestamp": NOW,
            "uid": free[0] + pod["metadata"]["name"],
        }
        pod["status"].pop("startTime", None)
    answers = replay(*bodies, *pods)
    assert [decision["outcome"] for decision in decisions(answers).values()] == ["PREEMPT"] * 5
    assert answers["defrag --cards"]["moves"]


def test_nothing_confidential_is_saved() -> None:
    for flag in ("--output=json", "--anonymize", "--output=yaml"):
        text = snapshot("--snapshot", CONFIDENTIAL, flag)
        assert not re.findall(r"hunter2|\b(?:env|image|command|args|managedFields|Secret|ConfigMap)\b", text)


def test_no_name_is_left_but_models_amounts_and_times_are() -> None:
    text = snapshot("--anonymize", "--snapshot", CONFIDENTIAL, "--now", NOW)
    assert not re.findall(r"(?i).{0,40}(?:acme|example|internal|\b(?:172|31|94|187|483920571)\b)", text)
    for kept in ("NVIDIA L40S", "NVIDIA-Tesla T4", "256Gi", "2026-03-02T08:00:00Z", "nvidia.com/gpumem"):
        assert kept in text


def test_confidential_cluster_turns_on_its_names() -> None:
    """Or its replay would show little. Only the job's being elastic spares its first pod."""
    planned = by_pod(ctl("plan", "--snapshot", CONFIDENTIAL, "--now", NOW, "-o", "json"))
    assert planned["acme-lab/acme-urgent"]["victims"] == ["acme-lab/acme-trainer-1"]
    assert planned["acme-lab/acme-notebook"]["node"] == "acme-old"


def test_a_code_depends_on_its_rank_alone() -> None:
    """So nobody can check a guess against it."""
    texts = [as_list([*HAMI.node(name, 1), *HAMI.node("zebra", 1)]) for name in ("secret", "unrelated")]
    first, second = (snapshot("--anonymize", "--snapshot=-", "--now", NOW, stdin=text) for text in texts)
    assert first == second


def custom_cluster(folder: Path) -> tuple[str, Path]:
    """A cluster that only its config makes sense of, in which the pending pod takes a job and no more."""
    config = {
        "hami": {"countResource": "corp.example/cards", "memoryResource": "corp.example/mib"},
        "kubernetes": {"wholeGpuResource": "corp.example/cards"},
        "preemption": {
            "victimGroups": [{"name": "own", "labels": ["job"], "roleLabel": "role", "spareRoles": ["spare"]}]
        },
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    pods = [HAMI.running(f"r{card}", 16000, 10, card=card) for card in range(4)]
    for pod, role in zip(pods, ("chief", "spare", "chief", "chief")):
        pod["metadata"]["labels"] |= {"job": "j", "role": role}
    pending = HAMI.pending("p", 16000, 100)
    pending["metadata"]["annotations"]["nvidia.com/nouse-gpuuuid"] = objects.card_id("n1", 3)
    text = as_list([*HAMI.node("n1", 4), *pods, pending])
    text = text.replace('"nvidia.com/gpu"', '"corp.example/cards"')
    return text.replace('"nvidia.com/gpumem"', '"corp.example/mib"'), folder / "config.yaml"


def test_replay_under_a_config_that_the_snapshot_was_taken_without(tmp_path: Path) -> None:
    text, config = custom_cluster(tmp_path)
    saved = snapshot("--snapshot=-", "--now", NOW, stdin=text)
    for command in ("plan", "cards"):
        flags = ["--snapshot=-", "--config", str(config), "--now", NOW, "-o", "json"]
        assert ctl(command, *flags, stdin=saved).json() == ctl(command, *flags, stdin=text).json()


def test_the_names_in_the_config_stay(tmp_path: Path) -> None:
    text, config = custom_cluster(tmp_path)
    answers = check_replay(["--snapshot=-"], stdin=text, flags=["--config", config])
    assert decisions(answers)["default/p"]["victims"] == ["default/r1"]


def test_replay_is_as_of_its_time_unless_told() -> None:
    saved = snapshot("--snapshot", EXAMPLE, "--now", NOW)
    flags = ["plan", "--snapshot=-", "-o", "json"]
    assert by_pod(ctl(*flags, stdin=saved))["shop/ocr-1"]["outcome"] == "WAIT"
    assert by_pod(ctl(*flags, "--now=2026-03-03T09:00:00Z", stdin=saved))["shop/ocr-1"]["outcome"] != "WAIT"


def test_server_loads_it_and_keeps_the_real_clock(processes: Processes, tmp_path: Path) -> None:
    (tmp_path / "saved.json").write_text(snapshot("--snapshot", EXAMPLE, "--now", NOW))
    before = objects.timestamp(1)
    server = Server(processes, "--snapshot", tmp_path / "saved.json")
    assert server.call("Cluster/GetStatus", {})["time"] > before
    assert "shop/checkout-0" in by_pod(ctl("plan", "--server", server.address, "-o", "json"))


def test_yaml_says_what_json_does() -> None:
    flags = ["--snapshot", str(CONFIDENTIAL), "--now", NOW]
    as_json, as_yaml = snapshot(*flags), snapshot(*flags, "-o", "yaml")
    assert yaml.safe_load(as_yaml) == json.loads(as_json)
    assert snapshot("--snapshot=-", stdin=as_yaml) == as_json


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_snapshot_that_is_cut_short_does_not_load(form: str) -> None:
    lines = snapshot("--snapshot", EXAMPLE, "-o", form).splitlines(keepends=True)
    for count in (len(lines) // 2, len(lines) - 1):
        assert ctl("plan", "--snapshot=-", stdin="".join(lines[:count])).code == 2


def marked(**fields: object) -> str:
    marker = {"apiVersion": "cardroom.io/v1alpha1", "kind": "Snapshot", "version": 1, "time": NOW}
    return as_list([marker | fields, *HAMI.node("n1", 1)])


BAD_SOURCES = {
    "cut short": (as_list([*HAMI.node("n1", 1), HAMI.pending("p", 1000)])[:-200], "line "),
    "no nodes": (as_list([HAMI.pending("p", 1000)]), "there are no nodes in it"),
    "later format": (marked(version=2), "Snapshot: version: expected 1"),
    "bad time": (marked(time="noon"), "Snapshot: time: expected a time"),
}


@pytest.mark.parametrize("text, message", BAD_SOURCES.values(), ids=BAD_SOURCES)
@pytest.mark.parametrize("command", ["snapshot", "plan"])
def test_bad_source_gives_no_output(command: str, text: str, message: str) -> None:
    ran = ctl(command, "--snapshot=-", stdin=text)
    assert (ran.code, ran.out) == (2, "")
    assert "standard input: " in ran.err and message in ran.err


def test_unreadable_fields_stay_so() -> None:
    pod = HAMI.pending("p", 1000)
    pod["spec"]["volumes"] = [{"name": "first", "emptyDir": {}}, {"persistentVolumeClaim": {}}]
    text = as_list([*HAMI.node("n1", 1), pod])
    assert "spec.volumes[1]" in ctl("snapshot", "--snapshot=-", stdin=text).err
    assert decisions(check_replay(["--snapshot=-"], stdin=text))["default/p"]["outcome"] == "INVALID"


def test_it_says_when_a_fault_does_not_carry_over() -> None:
    text = as_list([*HAMI.node("n1", 1), policy(preemptors={"namespaces": ["no_underscores"]})])
    ran = ctl("snapshot", "--anonymize", "--snapshot=-", stdin=text)
    assert ran.code == 0 and "PreemptionPolicy rules: it reads otherwise in the snapshot" in ran.err


def test_live_cluster_replays_with_its_holds(cluster: ControlPlane) -> None:
    restore(cluster, "holds.json")
    answers = check_replay(["--kubeconfig", cluster.kubeconfig])
    assert "RESTORED" in json.dumps(answers["plan"])


def test_live_cluster_replays_with_a_forbidden_kind(cluster: ControlPlane) -> None:
    mounting = objects.pod("p", mib=8000, priority=100, spec=storage.mounting("data"))
    resident = objects.running(objects.pod("r", mib=16000), "n1", [0])
    cluster.add(objects.hami_node("n1", 1), *storage.bound("data"), resident, mounting)
    rights = Rights(cluster)
    source = ["--kubeconfig", str(cluster.write_kubeconfig({"token": rights.server_token}))]
    assert by_pod(ctl("plan", *source, "-o", "json"))["default/p"]["outcome"] == "PREEMPT"

    rights.let_read("persistentvolumeclaims", False)
    assert "persistentvolumeclaims" in decisions(check_replay(source))["default/p"]["reason"]
    saved = ctl("snapshot", *source)
    assert "cannot list persistentvolumeclaims" in saved.err
    assert "could not list persistentvolumeclaims" in ctl("plan", "--snapshot=-", stdin=saved.out).err

    rights.let_read("pods", False)
    refused = ctl("snapshot", *source)
    assert (refused.code, refused.out) == (3, "") and "cannot list pods" in refused.err


def test_empty_cluster_replays(cluster: ControlPlane) -> None:
    assert decisions(check_replay(["--kubeconfig", cluster.kubeconfig])) == {}


def test_free_text_in_place_of_a_setting_is_not_kept() -> None:
    notes = {"cardroom.io/last-checkpoint": "s3://key:zebra@bucket", "volcano.sh/preemptable": "ask okapi"}
    pod = objects.running(objects.pod("p", labels={"volcano.sh/cooldown-time": "okapi"}), "n1")
    pod["metadata"]["annotations"] |= notes | {"hami.io/gpu-scheduler-policy": "topology-aware,binpack"}
    bodies = [objects.hami_node("n1"), pod]
    assert "zebra" not in ctl_on(bodies, "snapshot").out
    anonymized = ctl_on(bodies, "snapshot", "--anonymize").out
    assert "okapi" not in anonymized and "topology-aware,binpack" in anonymized
