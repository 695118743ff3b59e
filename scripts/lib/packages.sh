# shellcheck shell=bash disable=SC2034
# The Debian packages that the project needs. Sourced by common.sh.

# is_debian PATTERN: whether this is a Debian whose version matches.
is_debian() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx "VERSION_ID=\"$1\"" /etc/os-release
}

export LLVM_VERSION=16
BOOST_VERSION=1.81
if is_debian 13; then LLVM_VERSION=19 BOOST_VERSION=1.83; fi

BUILD_PACKAGES=(
  g++ cmake ninja-build ccache mold pkg-config
  libgrpc++-dev protobuf-compiler-grpc protobuf-compiler libprotobuf-dev libabsl-dev
  libspdlog-dev libsimdjson-dev nlohmann-json3-dev libyaml-dev libre2-dev
  libcurl4-openssl-dev libmicrohttpd-dev libgnutls28-dev libcli11-dev
  libssl-dev prometheus-cpp-dev libcsv-dev
  libbenchmark-dev libgtest-dev libgmock-dev "libboost$BOOST_VERSION-dev"
)
DEB_PACKAGES=(dpkg-dev file)
TEST_PACKAGES=(
  "${DEB_PACKAGES[@]}" curl iproute2 jq util-linux protobuf-compiler
  openssl python3-pytest python3-pytest-xdist python3-yaml python3-grpcio python3-protobuf
  chromium chromium-driver python3-selenium fonts-inter
)
LINT_PACKAGES=(
  git clang-{format,tidy}-"$LLVM_VERSION" shellcheck black flake8 mypy python3-typeshed eslint node-typescript
)

# Prints those of the named packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || echo "$package"
  done
}

# install_packages PACKAGE...: installs those that are missing. On other systems it only names them.
install_packages() {
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  if ! is_debian '1[23]'; then
    say "This is not Debian 12 or 13, so nothing is installed. If the next step fails, install your" \
      "system's equivalents of: ${missing[*]}"
    return 0
  fi
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "Could not update the package lists; trying anyway"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install the packages. As root, run: apt-get install ${missing[*]}"
}
