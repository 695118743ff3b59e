"""Prints one line that counts the test cases in a folder of JUnit reports. Exits 1 if any failed."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def count(report: Path) -> Counter[str]:
    return Counter(outcome(case) for case in ElementTree.parse(report).iter("testcase"))


def count_program(program: ElementTree.Element, reports: Path) -> Counter[str]:
    """Counts a CTest entry's GoogleTest cases. One that crashed, or has no cases, counts as one."""
    report = reports / "gtest" / f"{program.get('name')}.xml"
    cases = count(report) if report.exists() else Counter()
    if not cases[outcome(program)]:
        cases[outcome(program)] = 1
    return cases


def main(reports: Path) -> int:
    total: Counter[str] = Counter()
    try:
        for program in ElementTree.parse(reports / "ctest.xml").iter("testcase"):
            total += count_program(program, reports)
        total += count(reports / "pytest.xml")
    except (OSError, ElementTree.ParseError) as error:
        print(f"A test run left no readable report: {error}", file=sys.stderr)
        total["failed"] += 1
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
