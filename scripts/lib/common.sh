# shellcheck shell=bash
# What every script starts with: source this file. It moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Debian's Python, which sees Debian's packages, whatever else is first on PATH.
export PYTHON=${PYTHON:-/usr/bin/python3}
JOBS=${JOBS:-$(nproc)}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh
# shellcheck source=scripts/lib/tools.sh
source scripts/lib/tools.sh

# build_targets [TARGET...]: installs what the build lacks, then builds the targets, or everything.
build_targets() {
  install_packages "${BUILD_PACKAGES[@]}"
  [[ -f build/build.ninja ]] || cmake --preset default >&2
  say "Building ${*:-everything}"
  cmake --build build --parallel "$JOBS" --target "${@:-all}" >&2
}
