# shellcheck shell=bash disable=SC2034
# Programs that Debian lacks. They come from PATH, or else from conda-forge into .tools/.
# Sourced by common.sh.

TOOLS_PREFIX=$PWD/.tools
export PATH=$PATH:$TOOLS_PREFIX/bin

TEST_TOOLS=(etcd kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl grpcurl helm)

# The conda-forge package that has a program.
conda_package() {
  case $1 in
    kube-apiserver | kube-scheduler | kube-controller-manager | kubelet) echo kubernetes-server ;;
    kubectl) echo kubernetes-client ;;
    helm) echo kubernetes-helm ;;
    *) echo "$1" ;;
  esac
}

# Prints those of the named programs that are not on PATH.
missing_tools() {
  local tool
  for tool in "$@"; do
    command -v "$tool" >/dev/null || echo "$tool"
  done
}

conda_client() {
  command -v micromamba || command -v mamba || command -v conda
}

# install_tools PROGRAM...: fails, saying what to install, if one of them cannot be had.
install_tools() {
  local missing tool client action=create
  if [[ " $* " == *" etcd "* ]] && ! command -v etcd >/dev/null && is_debian '1[23]'; then
    install_packages etcd-server
    say "Debian may have started an etcd service. The tests do not use it: systemctl disable --now etcd"
  fi
  mapfile -t missing < <(missing_tools "$@" | while read -r tool; do conda_package "$tool"; done | sort -u)
  ((${#missing[@]})) || return 0

  [[ -d $TOOLS_PREFIX/conda-meta ]] && action=install
  local arguments=("$action" --yes --quiet --prefix "$TOOLS_PREFIX" --override-channels
    --channel conda-forge "${missing[@]}")
  if client=$(conda_client); then
    say "Installing ${missing[*]} from conda-forge into .tools/"
    "$client" "${arguments[@]}" >&2 || true
    [[ -z $(missing_tools "$@") ]] && return 0
  fi
  cat >&2 <<EOF
These programs are missing: $(missing_tools "$@" | xargs)
Put them on PATH, or install micromamba (or mamba or conda) and run:
    micromamba ${arguments[*]}
EOF
  return 1
}
