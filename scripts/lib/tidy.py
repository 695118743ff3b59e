"""Runs clang-tidy on the named source files: tidy.py JOBS FILE...

Nearly all of its time goes into library headers, so it checks the units that the build compiles, each of
which holds a whole folder.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

COMMAND = [
    f"clang-tidy-{os.environ['LLVM_VERSION']}",
    "-p=build",
    "--quiet",
    "--config-file=.clang-tidy",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wthread-safety",
]


def sources_in(unit: Path) -> set[Path]:
    names = (
        re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE) if unit.suffix == ".cxx" else [unit]
    )
    return {Path(name).resolve() for name in names}


def units_of(files: set[Path]) -> list[Path]:
    """The largest come first, so that the jobs end together."""
    entries = json.loads(Path("build/compile_commands.json").read_text())
    units = {unit: sources_in(unit) for unit in (Path(entry["file"]) for entry in entries)}
    for file in files.difference(*units.values()):
        sys.exit(f"{file} is in no target of the build")
    return sorted((unit for unit in units if units[unit] & files), key=lambda unit: -len(units[unit]))


def passes(unit: Path) -> bool:
    ran = subprocess.run([*COMMAND, str(unit)], capture_output=True, text=True)
    print(ran.stdout + re.sub(r"\d+ warnings? generated\.\n", "", ran.stderr), end="", flush=True)
    return ran.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(int(sys.argv[1])) as pool:
        results = list(pool.map(passes, units_of({Path(name).resolve() for name in sys.argv[2:]})))
    sys.exit(0 if all(results) else 1)
