"""The page of `cardroomctl report`, in a real Chromium."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from harness import dialects, gangs, objects
from harness.api import Json
from harness.browser import Browser
from harness.device_cluster import every_device
from harness.processes import Processes
from harness.programs import Server, as_list, by_pod, ctl

L4 = "NVIDIA L4"
H100 = "NVIDIA-H100"
TAB_STOPS = "a, button, input, select"


def pod(
    name: str, priority: int = 10, *, gpus: int = 1, mib: int = 0, cores: int = 0, node: str = ""
) -> Json:
    """With `node`, it may run only there."""
    namespace, name = name.split("/", 1)
    spec = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    return dialects.stored(
        objects.pod(name, namespace=namespace, gpus=gpus, mib=mib, cores=cores, spec=spec), priority
    )


def tenant(name: str, node: str, card: int, mib: int, priority: int = 10, cores: int = 0) -> Json:
    return objects.running(pod(name, priority, mib=mib, cores=cores), node, [card], age_seconds=1800)


def every_state() -> list[Json]:
    """The server adds held room, for `shop/next`."""
    cordoned = objects.hami_node("cordoned", 1, model=L4)
    cordoned["spec"]["unschedulable"] = True
    gated = pod("lab/gated", 1, mib=8000)
    gated["spec"]["schedulingGates"] = [{"name": "example.com/budget"}]
    workers = [pod(f"lab/train-{index}", 500, gpus=2) for index in range(2)]
    for worker in workers:
        worker["spec"]["nodeSelector"] = {"nvidia.com/gpu.product": H100}
    gangs.SPELLINGS["kueue"]("train", 2, workers)
    return [
        objects.hami_node("busy", 2),
        tenant("lab/sweep", "busy", 0, 8000, cores=30),
        tenant("shop/web", "busy", 0, 8000, 2000, cores=20),
        tenant("shop/rank", "busy", 1, 15000, 2000),
        cordoned,
        objects.hami_node("doubt", 1),
        objects.running(pod("lab/unknown", 2000, mib=8000), "doubt"),
        objects.hami_node("faulty", 3, model=L4, unhealthy=[1]),
        tenant("lab/greedy-0", "faulty", 0, 12000),
        tenant("lab/greedy-1", "faulty", 0, 8000),
        objects.hami_node("handover", 1),
        dialects.terminating(tenant("shop/last", "handover", 0, 12000)),
        objects.plain_node("plain", 4, labels={"nvidia.com/gpu.product": H100}),
        objects.running(pod("lab/whole", gpus=3), "plain", age_seconds=600),
        pod("shop/urgent", 1000, mib=8000, node="busy"),
        pod("shop/next", 100, mib=10000, node="handover"),
        pod("lab/huge", 5, mib=20000, node="faulty"),
        gated,
        *workers,
    ]


def many_nodes() -> list[Json]:
    """Three pages of full nodes. The last has the only pod that can be a victim."""
    names = [f"n{index:03}" for index in range(120)]
    return [
        *(objects.hami_node(name, 1) for name in names),
        *(tenant(f"team-{name}/on-{name}", name, 0, 16000, 1 if name == "n119" else 2000) for name in names),
        pod("shop/urgent", 1000, mib=8000),
        *(pod(f"lab/late-{index:03}", 0, mib=20000) for index in range(110)),
    ]


def report(page: Path, *flags: str, stdin: str = "") -> Path:
    ran = ctl("report", *flags, stdin=stdin)
    assert ran.code == 0, ran.err
    page.write_text(ran.out)
    return page


def report_of(folder: Path, bodies: list[Json], *flags: str) -> Path:
    return report(folder / "report.html", "--snapshot", "-", *flags, stdin=as_list(bodies))


@pytest.fixture(scope="module")
def chromium(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def browser(chromium: Browser) -> Iterator[Browser]:
    """The test fails if a page wrote to the console, or asked for anything but itself."""
    yield chromium
    messages, requests = chromium.messages(), chromium.requests()
    assert messages == []
    assert requests and [url for url in requests if not url.endswith("/report.html")] == []


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[str]]:
    """The flags for a server that has `every_state`."""
    with contextlib.closing(Processes(tmp_path_factory.mktemp("server"))) as processes:
        snapshot, config = processes.folder / "cluster.json", processes.folder / "config.yaml"
        snapshot.write_text(as_list(every_state()))
        # The terminating pod has an hour, and is awaited for all of it.
        config.write_text("preemption: {maxWait: 2h}")
        server = Server(processes, "--snapshot", snapshot, "--config", config)
        server.call("Scheduler/Reserve", {"pod": {"name": "shop/next"}, "allow_waiting": True})
        yield ["--server", server.address]


@pytest.fixture
def page(browser: Browser, source: list[str], tmp_path: Path) -> Browser:
    browser.open(report(tmp_path / "report.html", *source))
    return browser


def names(browser: Browser, selector: str) -> list[str]:
    return browser.each(selector, "e.dataset.name")


def nodes(browser: Browser) -> list[str]:
    return names(browser, ".node-name")


def pending(browser: Browser) -> list[str]:
    return browser.each(".entry-name")


def choose(browser: Browser, name: str) -> None:
    browser.find(f"#pending-list > :nth-child({pending(browser).index(name) + 1}) > .entry").click()


def select(browser: Browser, field: str, value: str) -> None:
    browser.find(f'#{field} option[value="{value}"]').click()


def search(browser: Browser, text: str) -> None:
    browser.find("#clear").click()
    browser.find("#search").click()
    browser.press(text)


def focused(browser: Browser) -> str:
    """What has the focus, which must be visible."""
    assert browser.is_in_view(":focus") and browser.each(":focus", "getComputedStyle(e).outlineStyle") == [
        "solid"
    ]
    return str(browser.each(":focus", "e.dataset.name || e.id || (e.firstElementChild || e).textContent")[0])


def rows(browser: Browser, selector: str) -> list[list[str]]:
    return browser.each(f"{selector} tbody tr", "[...e.cells].map(cell => cell.textContent)")


def test_every_node_card_and_tenant_is_drawn_as_cards_lists_it(page: Browser, source: list[str]) -> None:
    expected = []
    for node in ctl("cards", *source, "-o", "json").json()["nodes"]:
        expected.append((node["node"], node["dialect"]))
        for card in node["cards"]:
            name = f"{node['node']} #{card['index']}"
            used, capacity = (card[part]["memoryBytes"] >> 20 for part in ("used", "capacity"))
            cores = card["used"]["coresPercent"]
            expected.append(
                (name, f"{card['id']}, {card['model']}, {used} of {capacity} MiB in use, {cores}% cores")
            )
            for each in card["tenants"]:
                mib, cores = each["amount"]["memoryBytes"] >> 20, each["amount"]["coresPercent"]
                share = f"{mib} MiB on {name}" + (f", {cores}% cores" if cores else "")
                expected.append(
                    (each["pod"], f"{share}, priority {each['priority']}, {each['state'].lower()}")
                )
        if node["wholeGpuCount"]:
            expected.append((f"whole GPUs of {node['node']}", f"{H100}, 3 of {node['wholeGpuCount']} GPUs"))
            expected += [
                (each["pod"], f"{each['wholeGpuCount']} GPUs on") for each in node["wholeGpuTenants"]
            ]
    drawn = page.each("#nodes button", "[e.dataset.name, e.ariaLabel]")
    assert len(drawn) == 24 and [name for name, _ in drawn] == [name for name, _ in expected]
    assert [(facts, label) for (_, facts), (_, label) in zip(expected, drawn) if facts not in label] == []

    part_of_bar = "e.getBoundingClientRect().width / e.parentElement.getBoundingClientRect().width"
    widths = dict(page.each(".tenant", f"[e.dataset.name, {part_of_bar}]"))
    shares = {
        "lab/sweep": 0.5,
        "shop/rank": 15 / 16,
        "lab/greedy-0": 0.6,
        "shop/next": 10 / 16,
        "lab/whole": 0.75,
    }
    assert {name: widths[name] for name in shares} == pytest.approx(shares, abs=0.01)


def test_each_state_has_a_pattern_or_a_mark_of_its_own(page: Browser) -> None:
    states = ["terminating", "held", "doubted", "stranded", "unusable", "cordoned"]
    pattern = r"getComputedStyle(e).backgroundImage.replace(/rgba?\(.*?\)/g, '')"
    patterns = [page.each(f".bar > .{state}", pattern)[0] for state in states]
    assert len({*patterns, "none"}) == len(states) + 1
    assert patterns == [page.each(f"#legend .{state}", pattern)[0] for state in states]
    assert page.each(".tenant:is(.doubted, .terminating, .held)") == ["? unknown", "~ last", "+ next"]
    assert page.is_in_view(".tenant.terminating") and page.is_in_view(".tenant.held")
    assert page.text(".card.over .remark") == "! over-committed: 20000 of 16000 MiB"
    assert page.text(".rest.unusable") == "unhealthy"


def test_figures_and_tables_agree_with_usage(page: Browser, source: list[str]) -> None:
    usage = ctl("usage", *source, "-o", "json").json()
    assert [(row[0], row[2], row[3]) for row in rows(page, "#usage")] == [
        (str(row[key]), f"{row['running']['gpuShareMillis'] / 1000:.2f}", str(row["running"]["podCount"]))
        for table, key in [("namespaces", "name"), ("priorities", "priority"), ("models", "name")]
        for row in usage[table]
    ]
    assert [(row[0], row[2], row[4], row[6]) for row in rows(page, "#room > :first-child")] == [
        (room["model"], str(room["cardCount"]), str(room["idleCount"]), str(room["unusableCount"]))
        for room in usage["room"]
    ]
    room = page.text("#room")
    assert "0.31 because too little of the card's memory is left" in room and "1 whole card on faulty" in room
    figures = dict(zip(page.each("#figures dt"), page.each("#figures .value")))
    assert figures.pop("In use") == f"{usage['total']['running']['gpuShareMillis'] / 120:.0f}%"
    assert figures == {
        "Cards": "12",
        "Idle cards": "2",
        "Stranded cards": "0.3",
        "Pending pods": "6",
        "Would be evicted": "2",
    }


def test_pending_pods_say_why_they_wait(page: Browser, source: list[str]) -> None:
    decisions = by_pod(ctl("plan", *source, "-o", "json"))
    assert list(zip(pending(page), page.each(".entry .badge"))) == [
        ("shop/urgent", "PREEMPT"),
        ("lab/train", "PREEMPT"),
        ("shop/next", "WAIT"),
        ("lab/huge", "UNSCHEDULABLE"),
        ("lab/gated", "GATED"),
    ]
    reasons = page.each(".entry-why")
    assert reasons[2:] == [decisions[name]["reason"] for name in pending(page)[2:]]
    assert "evicts lab/sweep" in reasons[0] and "example.com/budget" in reasons[4]
    assert page.each(".entry-facts")[1] == "priority 500, gang of 2 pods"
    choose(page, "lab/huge")
    miss = ctl("explain", "lab/huge", *source, "-o", "json").json()["nearestMiss"]
    assert page.text(".plan") == f"nearest miss {miss['node']}: {miss['text']}"


def test_choosing_a_pod_lights_its_victims_and_its_place(page: Browser) -> None:
    choose(page, "shop/urgent")
    assert page.each(".tenant.victim") == ["× sweep"] and names(page, ".card.place .card-name") == ["busy #0"]
    assert page.text(".arrival") == "↑ shop/urgent goes here, 8000 MiB"
    plan = page.text(".plan")
    assert plan.startswith("place busy: #0 GPU-busy-0 evict lab/sweep priority 10, 0.5 cards, running for ")
    assert plan.endswith("proven cheapest") and "evicts lab/sweep" in page.text("[role=status]")

    choose(page, "lab/train")
    assert nodes(page)[0] == "plain" and names(page, ".tenant.victim") == ["lab/whole"]
    assert page.each(".arrival") == [f"↑ lab/train-{index} goes here, 2 GPUs" for index in range(2)]

    choose(page, "shop/next")
    assert names(page, ".tenant.victim") == [] and names(page, ".tenant.awaited") == ["shop/last"]
    choose(page, "shop/next")
    assert page.each(".node.lit") == [] and nodes(page) == sorted(nodes(page))


def test_a_click_shows_a_tenants_details(page: Browser) -> None:
    page.find('[data-name="shop/web"]').click()
    assert page.text("#details") == "shop/web: 8000 MiB on busy #0, 20% cores, priority 2000, running"


def test_search_finds_pods_namespaces_nodes_cards_and_models(page: Browser) -> None:
    for text, found, tenants, waiting in [
        ("SWEEP", ["busy"], ["lab/sweep"], ["shop/urgent"]),
        (
            "shop/",
            ["busy", "handover"],
            ["shop/web", "shop/rank", "shop/last", "shop/next"],
            ["shop/urgent", "shop/next"],
        ),
        ("cordon", ["cordoned"], [], []),
        ("GPU-faulty-2", ["faulty"], [], []),
        ("h100", ["plain"], [], []),
        ("l40s lab/u", ["doubt"], ["lab/unknown"], []),
    ]:
        search(page, text)
        assert (nodes(page), names(page, ".found"), pending(page)) == (found, tenants, waiting), text
    assert page.text("[role=status]") == "1 node, 0 pending pods."
    search(page, ".*")
    assert page.text("#nodes") == "No node matches the search and the filters."
    assert page.text("#pending-list") == "No pending pod matches."
    assert page.text("[role=status]") == "Nothing matches."


def test_filters_pass_the_nodes_that_cards_does(page: Browser, source: list[str]) -> None:
    states = ["idle", "used", "terminating", "held", "over-committed", "unusable"]
    filters = [("namespace", "-n", "shop"), ("model", "--model", "NVIDIA L40S")]
    for field, flag, value in filters + [("state", "--only", state) for state in states]:
        select(page, field, value)
        listed = [node["node"] for node in ctl("cards", *source, flag, value, "-o", "json").json()["nodes"]]
        assert listed and nodes(page) == listed, value
        select(page, field, "")
    select(page, "state", "cordoned")
    assert nodes(page) == ["cordoned"]
    select(page, "state", "stranded")
    assert names(page, ".card:not(.faded) .card-name") == ["busy #1", "handover #0"]
    select(page, "namespace", "lab")
    assert nodes(page) == [] and pending(page) == ["lab/train", "lab/huge", "lab/gated"]
    select(page, "state", "")
    select(page, "model", H100)
    assert nodes(page) == ["plain"] and page.text("#map-count") == "1 of 6 nodes"


def test_flags_narrow_the_report(browser: Browser, source: list[str], tmp_path: Path) -> None:
    browser.open(report(tmp_path / "report.html", *source, "-n", "shop"))
    assert (nodes(browser), pending(browser)) == (["busy", "handover"], ["shop/urgent", "shop/next"])
    assert "2 of 6 GPU nodes · for the namespace shop" in browser.text("#scope")

    browser.open(report(tmp_path / "report.html", *source, "-l", "kubernetes.io/hostname=plain"))
    choose(browser, "shop/urgent")
    assert nodes(browser) == ["plain"] and "lab/sweep" in browser.text(".plan")
    assert browser.text("#map-count") == "1 node, and the plan has 1 node outside this report"


def test_the_keyboard_alone_reaches_a_plan_and_the_map(page: Browser) -> None:
    for keys, reached in [
        ("/", "search"),
        (Keys.TAB * 4, "clear"),
        (Keys.TAB, "shop/urgent"),
        (Keys.DOWN + Keys.ENTER, "lab/train"),
        (Keys.DOWN * 3, "lab/whole"),
        (Keys.ENTER, "lab/whole"),
    ]:
        page.press(keys)
        assert focused(page) == reached
    assert page.text("#details").endswith("3 GPUs on plain, priority 10, running, victim of lab/train")
    for keys, reached in [
        (Keys.ESCAPE, "busy"),
        (Keys.DOWN, "busy #0"),
        (Keys.RIGHT * 2, "shop/web"),
        (Keys.DOWN, "busy #1"),
        (Keys.PAGE_DOWN, "cordoned"),
        (Keys.LEFT, "shop/rank"),
        (Keys.END, "lab/whole"),
        (Keys.HOME, "busy"),
    ]:
        page.press(keys)
        assert focused(page) == reached and page.text("#details").startswith(reached + ": ")
    assert page.each(".tenant.victim") == []
    page.press(Keys.TAB)
    assert page.each("#room :focus") != []


def test_every_control_has_a_name(page: Browser) -> None:
    choose(page, "shop/urgent")
    tree = page.devtools("Accessibility.getFullAXTree", {})["nodes"]
    roles = {"button", "link", "combobox", "searchbox", "region"}
    controls = [node for node in tree if not node["ignored"] and node["role"]["value"] in roles]
    assert len(controls) > 40 and [node for node in controls if not node["name"]["value"].strip()] == []


def test_every_node_of_a_large_cluster_can_be_reached(browser: Browser, tmp_path: Path) -> None:
    browser.open(report_of(tmp_path, many_nodes()))
    assert sum(browser.each(TAB_STOPS, "e.tabIndex >= 0")) < 25
    seen = nodes(browser)
    for _ in range(2):
        browser.find('#map-pager [aria-label="Next page"]').click()
        seen += nodes(browser)
    assert seen == [f"n{index:03}" for index in range(120)]

    browser.find(".node-name").click()
    browser.press(Keys.PAGE_UP)
    assert focused(browser) == "n095"
    browser.run(
        """const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
        canvas.dispatchEvent(new MouseEvent("click", {clientX: box.x + 20, clientY: box.y + 5}))"""
    )
    assert names(browser, ":focus") == ["n001"]

    choose(browser, "shop/urgent")
    assert names(browser, ".tenant.victim") == ["team-n119/on-n119"] and browser.is_in_view(".tenant.victim")
    browser.press(Keys.END, Keys.DOWN, Keys.END)
    assert focused(browser) == "lab/late-109"
    browser.find("#usage .control").click()
    assert len(rows(browser, "#usage > :first-child")) == 122


def test_hostile_names_stay_text(browser: Browser, tmp_path: Path) -> None:
    hostile = ["</script><img src=x onerror=alert(1)>", "<!--<script>", "__proto__", "constructor", "@DATA@"]
    hostile += ["\"'&amp;\\u003c", "w" * 250, "safe\u202egnp.exe"]
    shown = [name.replace("\u202e", r"\xe2\x80\xae") for name in hostile]
    bodies = [objects.hami_node("shared", 1, model=hostile[0])]
    for name in hostile:
        label = name.replace("/", "")
        bodies.append(objects.plain_node(name, 1, labels={"nvidia.com/gpu.product": name}))
        bodies.append(objects.running(pod(f"{label}/{name}"), name))
        bodies.append(pod(f"{label}/new {name}", 1000, node=name))
    browser.open(report_of(tmp_path, bodies), width=400)

    assert sorted(nodes(browser)) == sorted([*shown, "shared"])
    assert sorted(browser.each("#model option")[1:]) == sorted(shown)
    assert sorted(browser.each(".tenant")) == sorted(shown)
    for name in shown:
        label = name.replace("/", "")
        choose(browser, f"{label}/new {name}")
        assert names(browser, ".tenant.victim") == [f"{label}/{name}"] and browser.is_in_view(
            ".tenant.victim"
        )
        assert browser.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    select(browser, "namespace", "__proto__")
    assert nodes(browser) == ["__proto__"]
    assert len(browser.each("script, img")) == 2 and "\u202e" not in browser.each("html")[0]


def test_the_page_shows_the_warnings_of_its_source(browser: Browser, tmp_path: Path) -> None:
    marker = {"apiVersion": "cardroom.io/v1alpha1", "kind": "Snapshot", "version": 1}
    marker |= {"time": "2026-03-02T09:00:00Z"}
    for forbidden in ([], ["poddisruptionbudgets.policy"]):
        browser.open(report_of(tmp_path, [marker | {"forbidden": forbidden}, objects.hami_node("n1")]))
        assert browser.each("#warnings", "e.hidden") == [not forbidden]
    assert "plans and figures may be wrong" in browser.text("#warnings")
    assert "poddisruptionbudgets" in browser.each("#warnings li", "e.textContent")[0]


def test_the_policy_refuses_requests_and_markup(page: Browser) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/report.html"
        script = """return new Promise(done => {
            document.addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
            try { ACTION } catch (refused) {}
        })"""
        for action, directive in [
            ("fetch(arguments[0]).catch(() => {})", "connect-src"),
            ("new Image().src = arguments[0]", "img-src"),
            ("document.body.innerHTML = '<b>'", "require-trusted-types-for"),
        ]:
            assert page.run(script.replace("ACTION", action), url) == directive
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert page.messages() != []


def test_clusters_without_nodes_or_pending_pods_say_so(browser: Browser, tmp_path: Path) -> None:
    browser.open(report_of(tmp_path, [objects.plain_node("cpu-only")]))
    assert browser.each(".empty") == [
        "No GPU pod is pending.",
        "No node has GPUs.",
        "No node has GPUs.",
        "No pod uses or wants a GPU.",
    ]
    assert browser.each("#figures .value") == ["0", "0%", "0", "0", "0", "0"]

    browser.open(
        report_of(tmp_path, [objects.hami_node("n1", 2), tenant("lab/one", "n1", 0, 8000)]), dark=True
    )
    assert browser.each(".empty") == ["No GPU pod is pending."]
    assert browser.each(".bar > *") == ["7.8 GiB", "one", "idle"]


def test_every_kind_of_device(browser: Browser, tmp_path: Path) -> None:
    browser.open(report_of(tmp_path, every_device()))
    titles = dict(title.split(": ", 1) for title in browser.each("#nodes button", "e.title"))
    assert "3g.40gb on slices 0-3" in titles["default/train"]
    assert "in MIG mode, fits 1g.10gb, 2g.20gb" in titles["dynamic #0"]
    assert browser.each('[data-name="default/probe"]', "e.style.width") == ["12.5%"]
    assert "stranded" in titles["both DCU #0"] and "stranded" not in titles["both NVIDIA #0"]
    assert "not ready" in titles["limping DCU #0"] and "unusable" not in titles["limping NVIDIA #0"]
    assert titles["nvidia.com/mig-1g.10gb of fixed"] == "0.14 cards each, 1 of 4 devices in use"
    assert "1 of 2 slots in use" in titles["slotted #0"]
    assert browser.each("#nodes .badge") == ["partly usable"]
    # 15 whole cards, one that is cut into 5 instances, and two that make 8 replicas.
    assert browser.each("#figures .value")[0] == "18"

    for name, place in (("wants-dcu", "both DCU #0"), ("wants-large", "nvidia.com/mig-3g.40gb of fixed")):
        browser.run(
            "[...document.querySelectorAll('.entry')].find(e => e.innerText.includes(arguments[0])).click()",
            name,
        )
        assert browser.each(".card.place .card-name", "e.dataset.name") == [place]
