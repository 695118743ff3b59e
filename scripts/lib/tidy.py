"""Runs clang-tidy on the named source files: tidy.py JOBS FILE...

Nearly all of its time goes into library headers, so the files of a folder that have equal flags are checked
as one translation unit. Where their private names clash, the group is halved until they do not.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAM = f"clang-tidy-{os.environ['LLVM_VERSION']}"
COMMAND = [PROGRAM, "-p", "build", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


def groups_of(files: list[str]) -> list[list[str]]:
    entries = json.loads(Path("build/compile_commands.json").read_text())
    flags = {os.path.realpath(entry["file"]): entry["command"].partition(" -o ")[0] for entry in entries}
    groups = defaultdict(list)
    for file in (os.path.realpath(name) for name in files):
        if file not in flags:
            sys.exit(f"{file} is in no target of the build")
        groups[os.path.dirname(file), flags[file]].append(file)
    return sorted(groups.values(), key=len, reverse=True)


def passes(group: list[str]) -> bool:
    includes = [f"--extra-arg=-include{file}" for file in group[:-1]]
    # One file's private names may hide another's.
    shadows = ["--extra-arg=-Wno-shadow"] if includes else []
    ran = subprocess.run([*COMMAND, *includes, *shadows, group[-1]], capture_output=True, text=True)
    if includes and "[clang-diagnostic-error]" in ran.stdout:
        half = len(group) // 2
        return all([passes(group[:half]), passes(group[half:])])
    print(ran.stdout + re.sub(r"\d+ warnings? generated\.\n", "", ran.stderr), end="", flush=True)
    return ran.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(int(sys.argv[1])) as pool:
        sys.exit(0 if all(list(pool.map(passes, groups_of(sys.argv[2:])))) else 1)
