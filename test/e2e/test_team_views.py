"""What operators and tenants are shown of teams, and how snapshots and doctor treat their quotas."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from harness import dialects, dra, manifests, objects, teams
from harness.api import Json
from harness.browser import Browser
from harness.control_plane import ControlPlane
from harness.evictions import audited, moved, readable, told
from harness.koordinator import annotated_gang
from harness.live import Live, deletion, hold_of
from harness.objects import GPU, condition, hami_node
from harness.processes import Processes
from harness.programs import Server, as_list, by_pod, ctl, ctl_on
from harness.replay import check_replay, snapshot
from harness.replicas import metrics
from harness.rights import Rights
from harness.teams import ON, claimant, holder, holders, koordinator_quota, quota
from harness.waiting import wait_for

AMD = "amd.com/gpu"
CONTRADICTION = "ElasticQuota odd/odd: spec.min has 3 cards of nvidia.com, but spec.max allows only 1 card"
WARNING = (
    f"team odd evicts nobody, and no other team evicts its pods, until its quota is mended: "
    f"{CONTRADICTION}"
)
RECLAIMED = (
    "to make room for work in another namespace. The room was reclaimed for team speech, which is within its "
    "guarantee, from a team that had borrowed beyond its own."
)


@pytest.fixture
def on(tmp_path: Path) -> list[str]:
    """The flags that turn teams on."""
    (tmp_path / "teams.json").write_text(json.dumps(ON))
    return ["--config", str(tmp_path / "teams.json")]


def stored(*bodies: Json) -> list[Json]:
    return [dialects.stored(body, teams.PRIORITY) if body["kind"] == "Pod" else body for body in bodies]


def below(parent: str, team: str, least: teams.Amounts, most: teams.Amounts) -> Json:
    """Koordinator's, for the namespace `team`."""
    body = koordinator_quota(team, least, most, parent)
    body["metadata"]["annotations"] = {"quota.scheduling.koordinator.sh/namespaces": json.dumps([team])}
    return body


def tree() -> list[Json]:
    """vision has borrowed 1.5 cards of NVIDIA's and one of AMD's, and speech/s reclaims vision2."""
    amd_node = objects.plain_node("amd", 0)
    amd_node["status"]["allocatable"][AMD] = "2"
    on_amd = objects.pod("amd0", namespace="vision")
    on_amd["spec"]["containers"][0]["resources"] = {"limits": {AMD: "1"}}
    return stored(
        hami_node("n1", 4),
        amd_node,
        koordinator_quota("research", {GPU: "4", AMD: "1"}, {GPU: "8"}, leaf=False),
        below("research", "vision", 2, 4),
        below("research", "speech", {GPU: "1500m", AMD: "1"}, {}),
        quota("odd", 3, 1),
        *holders("vision", [7, 6, 0.2]),
        holder("vision", "half", 3, 5, mib=8000),
        objects.running(on_amd, "amd"),
        claimant("speech", "s"),
    )


def test_usage_draws_the_tree_by_vendor_and_names_the_broken_quota(on: list[str]) -> None:
    ran = ctl_on(tree(), "usage", *on)
    assert ran.err == f"warning: {WARNING}\n"
    section = ran.out[ran.out.index("Teams, in cards") : ran.out.index("What is left")]
    assert section.splitlines()[1:-1] == [
        "TEAM          VENDOR       MIN   MAX  USED  LEAVING  HELD  BORROWED",
        "odd (broken)  nvidia.com  3.00  1.00  0.00        -     -         -",
        "research      amd.com     1.00     -  1.00        -     -         -",
        "              nvidia.com  4.00  8.00  3.50        -     -         -",
        "  speech      amd.com     1.00     -  0.00        -     -         -",
        "              nvidia.com  1.50     -  0.00        -     -         -",
        "  vision      amd.com     0.00     -  1.00        -     -      1.00",
        "              nvidia.com  2.00  4.00  3.50        -     -      1.50",
        "",
        "Broken quotas, whose pods evict nobody",
        f"  odd: {CONTRADICTION}",
    ]

    found = ctl_on(tree(), "usage", *on, "-o", "json", "-n", "speech").json()["teams"]
    assert [(team["name"], team["parent"], team["quota"], team["problem"]) for team in found] == [
        ("odd", "", "odd/odd", CONTRADICTION),
        ("research", "", "default/research", ""),
        ("speech", "research", "default/speech", ""),
        ("vision", "research", "default/vision", ""),
    ]
    assert found[3]["shares"][1] == {
        "vendor": "nvidia.com",
        "minShareMillis": 2000,
        "limited": True,
        "maxShareMillis": 4000,
        "runningShareMillis": 3500,
        "leavingShareMillis": 0,
        "heldShareMillis": 0,
        "borrowedShareMillis": 1500,
    }


def test_plan_and_explain_name_both_teams(on: list[str]) -> None:
    decision = by_pod(ctl_on(tree(), "plan", *on, "-o", "json"))["speech/s"]
    assert (decision["reclaimsFor"], decision["reclaimedFrom"]) == ("speech", {"vision/vision2": "vision"})
    explained = ctl_on(tree(), "explain", "speech/s", *on, "-o", "json").json()["decision"]
    assert (explained["reclaimsFor"], explained["victims"][0]["reclaimedFrom"]) == ("speech", "vision")
    for question in (["plan"], ["explain", "speech/s"]):
        text = " ".join(ctl_on(tree(), *question, *on).out.split())
        assert "at risk, borrowed by team vision" in text and "note reclaimed for team speech" in text


@pytest.mark.parametrize("form", [[], ["-o", "json"]], ids=["text", "json"])
def test_with_teams_off_the_quotas_change_no_output(form: list[str]) -> None:
    bodies = [*tree(), dialects.stored(claimant("speech", "urgent"), 100)]
    without = [body for body in bodies if body["kind"] != "ElasticQuota"]
    for question in (["usage"], ["plan"], ["explain", "speech/urgent"]):
        flags = [*question, *form, "--now", objects.timestamp()]
        ran = ctl_on(bodies, *flags)
        assert ran == ctl_on(without, *flags) and (ran.code, ran.err) == (0, "")
        assert not re.search("team|reclaim|keptRoom", ran.out, re.IGNORECASE)


def test_plan_tries_a_quota_and_warns_of_one_that_it_would_break(on: list[str], tmp_path: Path) -> None:
    def tried(body: Json) -> tuple[str, list[str]]:
        (tmp_path / "quota.yaml").write_text(manifests.as_yaml([body]))
        ran = ctl_on(tree(), "plan", "-f", tmp_path / "quota.yaml", *on, "-o", "json")
        warnings = [line for line in ran.err.splitlines() if line.startswith("warning")]
        return by_pod(ran)["speech/s"]["outcome"], warnings[1:]

    assert tried(quota("odd", 1, 1)) == ("PREEMPT", [])
    assert tried(below("research", "speech", 0, 4)) == ("UNSCHEDULABLE", [])
    outcome, (warning,) = tried(below("research", "speech", 3, 4))
    assert outcome == "UNSCHEDULABLE"
    assert (
        "default/research: spec.min has 4 cards of nvidia.com, but the quotas below it guarantee 5" in warning
    )


def test_report_shows_the_tree_and_the_kept_room(on: list[str], tmp_path: Path) -> None:
    def page(name: str, *flags: str | Path, stdin: str = "") -> Path:
        (tmp_path / name).write_text(ctl("report", *flags, stdin=stdin).out)
        return tmp_path / name

    def rows(selector: str) -> list[str]:
        return browser.each(f"{selector} tbody tr", "[...e.cells].map((cell) => cell.textContent).join('|')")

    marked_up = below("<img src=x>", "lost", 1, 1)
    with contextlib.closing(Browser(tmp_path / "profile")) as browser:
        browser.open(page("on.html", "--snapshot=-", *on, stdin=as_list([*tree(), marked_up])))
        assert browser.find("#teams-link").is_displayed() and not browser.find("#kept-panel").is_displayed()
        assert rows("#teams > :first-child")[-2:] == [
            "vision, part of research||amd.com|0.00|–|1.00|–|–|1.00|–|–",
            "vision||nvidia.com|2.00|4.00|3.50|–|–|1.50||",
        ]
        assert not browser.find("#warnings").is_displayed()
        lost, odd = rows("#teams .prose")
        assert lost.endswith("there is no ElasticQuota named <img src=x>") and odd == f"odd|{CONTRADICTION}"

        browser.open(page("kept.html", *starving(tmp_path)))
        assert not browser.find("#teams-panel").is_displayed()
        assert rows("#kept") == ["d/big|n0|50|1.00|2026-03-02 09:00 UTC|2026-03-02 21:00 UTC"]
        assert browser.messages() == []


def starving(folder: Path) -> list[str | Path]:
    """The flags for a cluster in which the free card of n0 is kept for d/big."""
    now = "2026-03-02T09:00:00Z"
    big = objects.pod("big", namespace="d", gpus=4, mib=16000)
    small = [holder("d", f"j{card}", card, 0, node="n0") for card in range(3)]
    bodies = stored(hami_node("n0", 4), big, *small)
    for body in bodies[1:]:
        body["spec"]["restartPolicy"] = "Never"
        body["metadata"][
            "creationTimestamp"
        ] = f"2026-03-02T0{6 if body['metadata']['name'] == 'big' else 8}:00:00Z"
    for body in bodies[2:]:
        body["status"]["startTime"] = "2026-03-02T08:00:00Z"
    (folder / "starved.json").write_text(as_list(bodies))
    (folder / "keep.yaml").write_text("placement: {holdForStarvedAfter: 30m}")
    return ["--snapshot", folder / "starved.json", "--config", folder / "keep.yaml", "--now", now]


def test_usage_lists_the_kept_room(tmp_path: Path) -> None:
    assert "NODES d/big 50 1.00 0s 12h n0" in ctl("usage", *starving(tmp_path)).text()
    (kept,) = ctl("usage", *starving(tmp_path), "-o", "json").json()["keptRooms"]
    assert (kept["pod"], kept["nodes"], kept["idleShareMillis"]) == ("d/big", ["n0"], 1000)
    assert "keptRooms" not in ctl("usage", *starving(tmp_path), "-o", "json", "-n", "other").json()


def test_snapshot_keeps_the_teams_and_anonymizing_renames_them(on: list[str]) -> None:
    root = koordinator_quota("koordinator-root-quota", 0, 0)
    answers = check_replay(["--snapshot=-"], stdin=as_list([*tree(), root]), flags=on)
    assert answers["plan"]["decisions"][0]["reclaimedFrom"] == {"vision/vision2": "vision"}
    assert len(answers["usage"]["teams"]) == 4

    taken_with_teams_off = snapshot("--anonymize", "--snapshot=-", stdin=as_list(tree()))
    assert not re.search("research|vision|speech|odd", taken_with_teams_off)
    (decision,) = by_pod(ctl("plan", "--snapshot=-", *on, "-o", "json", stdin=taken_with_teams_off)).values()
    assert len(decision["reclaimedFrom"]) == 1


def test_anonymizing_keeps_the_vendor_of_a_class_and_of_a_driver(on: list[str]) -> None:
    driver = "lab-gpu.amd.com"
    resident = dra.resident("r", 10, "n1", dra.request(), [dra.result("n1", "gpu-0", driver)])
    bodies = [
        objects.plain_node("n1", 0),
        dra.resource_slice("n1", driver, [dra.gpu("n1", 0)]),
        *dra.classes(),
    ]
    amounts = {AMD: "1", "deviceclass.resource.kubernetes.io/big-gpu.intel.com": "2"}
    text = as_list([*bodies, *resident, quota("default", amounts, {})])
    for saved in (text, snapshot("--anonymize", "--snapshot=-", stdin=text)):
        (team,) = ctl("usage", "--snapshot=-", *on, "-o", "json", stdin=saved).json()["teams"]
        found = [(s["vendor"], s["minShareMillis"], s["runningShareMillis"]) for s in team["shares"]]
        assert found == [("amd.com", 1000, 1000), ("intel.com", 2000, 0)]


def test_anonymizing_says_when_it_hides_a_slip_in_a_quota() -> None:
    ran = ctl_on([hami_node("n1"), quota("odd", {"acme.example/gpus": "1"}, {})], "snapshot", "--anonymize")
    assert "ElasticQuota odd/odd: it reads otherwise in the snapshot" in ran.err


def test_metrics_name_a_thousand_teams_and_sum_up_the_rest(on: list[str], processes: Processes) -> None:
    path = processes.folder / "cluster.json"
    many = [quota(f"t{index:04}", 1, 2) for index in range(1003)]
    last = [koordinator_quota("z", 5, 9, leaf=False), below("z", "zz", 4, 3)]
    path.write_text(as_list([hami_node("n1"), *many, *last]))
    flags = ["--snapshot", str(path), "--metrics-listen", "127.0.0.1:0"]
    found = metrics(Server(processes, *flags, *on))
    names = {match[1] for series in found if (match := re.search(r'\{team="(\w+)"', series))}
    assert len(names) == 1001 and "t0999" in names
    assert found['cardroom_team_min_cards{team="_other",vendor="nvidia.com"}'] == 3 + 5
    assert found['cardroom_team_broken{team="_other"}'] == 1
    assert [series for series in metrics(Server(processes, *flags)) if "team" in series] == []


def lent_to_a_gang(live: Live) -> None:
    """vision has all four cards, and its gang on two of them is the cheapest to evict."""
    live.kubelet.termination_delay = None
    gang = moved("vision", *(holder("vision", f"secret{card}", card, 0.5, priority=10) for card in (0, 1)))
    annotated_gang("secret-gang", 2, gang)
    live.add(teams.definition(), hami_node("n1", 4), quota("vision", 2, 4), quota("speech", 2, 4))
    live.add(*gang, *holders("vision", [9, 9], first_card=2))


def team_series(server: Server, team: str) -> dict[str, float]:
    """Those that are not 0, by the words of their names, as "reclaimed_pods for"."""
    pattern = (
        rf'cardroom_team_(\w+?)(?:_total)?\{{team="{team}"(?:,vendor="nvidia.com"|,direction="(\w+)")?\}}'
    )
    found = {re.fullmatch(pattern, series): value for series, value in metrics(server).items() if value}
    return {" ".join(filter(None, match.groups())): value for match, value in found.items() if match}


def test_reclaim_is_told_audited_and_counted(live: Live) -> None:
    lent_to_a_gang(live)
    live.start_server("--metrics-listen", "127.0.0.1:0", config=ON)
    live.start_scheduler()
    limits = {"min_cards": 2, "max_cards": 4}
    assert team_series(live.server, "vision") == limits | {"used_cards": 4, "borrowed_cards": 2}
    live.add(claimant("speech", "hidden"))
    live.wait_until_terminating("secret0", "secret1")

    # Its priority is lower, but that is not why it goes.
    message = told(live.api, "vision", "secret0")
    assert RECLAIMED in message and "higher priority" not in message
    assert (condition(live.pod("secret0"), "DisruptionTarget") or {})["message"] == f"cardroom: {message}"
    assert told(live.api, "speech", "hidden", "Preempting") == (
        "evicts pods of other namespaces; reclaimed for team speech; no cheaper plan exists"
    )
    assert not re.search("secret|vision", readable(live.api, "speech"))
    assert "hidden" not in readable(live.api, "vision")

    wait_for("both audit lines", lambda: len(audited(live.server)) == 2)
    line = audited(live.server)["secret1"]
    assert (line["reclaimedFor"], line["reclaimedFrom"], line["choice"]) == ("speech", "vision", "proven")
    assert "reclaimed for team speech from team vision" in live.ctl("watch", "--no-follow").text()
    lost = {"reclaimed_pods": 2, "reclaimed_cards": 2, "reclaimed_gpu_hours": 1}
    assert team_series(live.server, "vision") == limits | {"used_cards": 4, "leaving_cards": 2} | {
        f"{name} from": value for name, value in lost.items()
    }
    assert team_series(live.server, "speech") == limits | {"held_cards": 1} | {
        f"{name} for": value for name, value in lost.items()
    }
    assert (
        "RECLAIMED GAVE BACK speech nvidia.com 2.00 4.00 0.00 - 1.00 - 2.00 (2 pods) - "
        "vision nvidia.com 2.00 4.00 4.00 2.00 - - - 2.00 (2 pods)"
    ) in live.ctl("usage").text()


def test_new_server_tells_the_remaining_victim_the_same(live: Live, on: list[str]) -> None:
    lent_to_a_gang(live)
    unheard = live.tap().fail(deletion("secret1"), 503)
    live.start(config=ON)
    live.add(claimant("speech", "s"))
    live.wait_until_terminating("secret0")
    assert hold_of(live.pod("s"))["grounds"]["team"] == "speech"
    live.server.process.kill()
    unheard.lift()
    live.restart_server()

    assert RECLAIMED in told(live.api, "vision", "secret1")
    assert wait_for("the audit line", lambda: audited(live.server).get("secret1"))["reclaimedFor"] == "speech"
    (reservation,) = live.server.reservations()
    assert reservation["reclaims_for"] == "speech"
    assert [victim["reclaimed_from"] for victim in reservation["victims"]] == ["vision", "vision"]

    saved = snapshot("--anonymize", "--kubeconfig", live.kubeconfig)
    assert not re.search("speech|vision", saved)
    ((pod, replayed),) = by_pod(ctl("plan", "--snapshot=-", *on, "-o", "json", stdin=saved)).items()
    assert replayed["reclaimsFor"] == pod.partition("/")[0] and len(replayed["reclaimedFrom"]) == 2


def test_server_logs_a_broken_quota_once(live: Live) -> None:
    live.add(teams.definition(), hami_node("n1"), quota("odd", 3, 1))
    live.start_server("--metrics-listen", "127.0.0.1:0", config=ON)
    live.wait_for_log(WARNING)
    found = metrics(live.server)
    assert found['cardroom_team_broken{team="odd"}'] == 1
    assert found[f'cardroom_team_info{{team="odd",parent="",quota="odd/odd",problem="{CONTRADICTION}"}}'] == 1

    live.add(quota("other", 2, 1))
    live.wait_for_log("team other evicts nobody")
    for team in ("odd", "other"):
        live.api.patch(teams.QUOTAS, team, {"spec": {"max": {GPU: "4"}}}, team)
    live.wait_for_log("no team's quota is broken any more")
    assert live.server.process.output().count(WARNING) == 1
    assert metrics(live.server)['cardroom_team_broken{team="odd"}'] == 0


def test_doctor_checks_the_right_the_kind_and_the_quotas(cluster: ControlPlane, on: list[str]) -> None:
    def troubles(*flags: str) -> list[tuple[str, str, list[str]]]:
        account = "--service-account=kube-system/cardroom-server"
        ran = ctl("doctor", "--kubeconfig", cluster.kubeconfig, account, "-o", "json", *flags)
        findings = json.loads(ran.out)["findings"]
        return [(f["check"], f["severity"], f["items"]) for f in findings if f["severity"] != "OK"]

    rights = Rights(cluster)
    cluster.add(hami_node("n1"))
    source = ["--kubeconfig", str(cluster.write_kubeconfig({"token": rights.server_token}))]
    assert troubles() == [] and ctl("snapshot", *source).err == ""
    assert "cannot list elasticquotas" in ctl("snapshot", *source, *on).err
    saved = snapshot(*source)
    assert ctl("usage", "--snapshot=-", stdin=saved).err == ""
    assert "could not list elasticquotas" in ctl("usage", "--snapshot=-", *on, stdin=saved).err

    right, no_team = troubles(*on)
    assert right == ("rights", "PROBLEM", ["list, watch elasticquotas.scheduling.x-k8s.io"])
    assert no_team[:2] == ("teams", "WARNING")

    rights.use_teams()
    cluster.add(teams.definition(), quota("odd", 3, 1), quota("typo", {GPU: "two"}, 4))
    ((check, severity, (odd, typo)),) = troubles(*on)
    assert (check, severity, odd) == ("teams", "PROBLEM", CONTRADICTION)
    assert typo.startswith("ElasticQuota typo/typo: spec.min")
    assert troubles() == []
