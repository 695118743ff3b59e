"""Checks the manual's links, the pages that other files name, and the output that the tutorial shows."""

import re
import subprocess
from pathlib import Path

import pytest
from harness.manual import transcripts
from harness.processes import ROOT
from harness.programs import ctl

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def prose(page: Path) -> str:
    """The page without its code blocks, in which a comment looks like a heading."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_relative_links_resolve(page: Path) -> None:
    links = re.findall(r"\]\(([^):]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_pages_that_tracked_files_name_exist() -> None:
    if not (ROOT / ".git").exists():
        pytest.skip("only a clone knows which files are tracked")
    found = subprocess.check_output(["git", "grep", "-IoE", r"docs/[a-z0-9-]+\.md"], cwd=ROOT, text=True)
    assert [line for line in found.splitlines() if not (ROOT / line.rpartition(":")[2]).exists()] == []


def test_runbook_covers_every_alert() -> None:
    alerts = re.findall(r"- alert: (\w+)", (ROOT / "charts/cardroom/files/alerts.yaml").read_text())
    runbook = (DOCS / "runbook.md").read_text()
    assert alerts and [alert for alert in alerts if f"`{alert}`" not in runbook] == []


def test_api_page_lists_every_reason_code() -> None:
    # The causes of one node's refusal have codes too, which the proto lists.
    files = [path for top in ("core", "server") for path in (ROOT / top).rglob("*.cc")]
    source = "".join(path.read_text() for path in files if path.name != "node_verdicts.cc")
    codes = set(re.findall(r'\{\s*"([A-Z_]+)",\s(?!"[A-Z]+",)', source))
    section = (DOCS / "api.md").read_text().split("## Reasons")[1].split("\n## ")[0]
    assert codes == set(re.findall(r"`([A-Z_]+)`", section))


def test_map_names_files_that_exist() -> None:
    named = re.findall(
        r"`((?:core|server|adapters|proto|test)/[\w/.]+)`", (DOCS / "architecture.md").read_text()
    )
    assert named and [path for path in named if not (ROOT / path).exists()] == []


def test_tutorial_shows_what_the_program_prints() -> None:
    steps = transcripts((DOCS / "tutorial.md").read_text(), "build/bin/cardroomctl")
    assert [arguments[0] for arguments, _ in steps] == ["cards", "explain"]
    for arguments, shown in steps:
        assert ctl(*arguments).out == shown
