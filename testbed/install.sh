#!/usr/bin/env bash
# Installs what is missing into .testbed/, and is quick when nothing is.
#   install.sh [test] [pods] [licences] [bench]   also the tools that only those need
set -euo pipefail
home=$(cd "$(dirname "$0")/.." && pwd)/.testbed
mkdir -p "$home/bin"
export MAMBA_ROOT_PREFIX=$home/mamba PATH=$home/bin:$PATH

# Runs the command unless this very one has passed before, in this very folder.
once() {
  local name=$1
  shift
  [[ -f $home/$name.done && $(<"$home/$name.done") == "$*" ]] && return
  echo "installing $name into $home" >&2
  "$@" >"$home/$name.log" 2>&1 || { tail -n 30 "$home/$name.log" >&2; return 1; }
  echo "$*" >"$home/$name.done"
}

conda() {
  if ! command -v micromamba >/dev/null; then
    local platform
    case $(uname -sm) in
      "Linux x86_64") platform=linux-64 ;;
      "Linux aarch64") platform=linux-aarch64 ;;
      *) echo "the test bed needs Linux, on x86_64 or aarch64"; return 1 ;;
    esac
    local release=https://github.com/mamba-org/micromamba-releases/releases/latest/download
    curl -fsSL -o "$home/bin/micromamba.part" "${MICROMAMBA_URL:-$release/micromamba-$platform}" || return
    chmod +x "$home/bin/micromamba.part"
    mv "$home/bin/micromamba.part" "$home/bin/micromamba"
  fi
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

python_env() {
  "$home/kubernetes/bin/python" -m venv --clear "$1" && "$1/bin/pip" install --quiet "${@:2}"
}

# conda-forge has neither Chromium nor promtool, so those come from Debian, unless they are on PATH.
apt_as_root() { if [[ $EUID == 0 ]]; then apt-get -qq "$@"; else sudo apt-get -qq "$@"; fi; }

chromium() {
  echo "installing Chromium with apt-get; set CHROMIUM to use a browser that you have" >&2
  apt_as_root update
  apt_as_root install -y --no-install-recommends chromium fonts-dejavu-core >/dev/null
}

# Only unpacked, since installing these packages would start servers.
unpack() (
  mkdir -p "$1" && cd "$1" && shift
  apt-get download -qq "$@" || { apt_as_root update && apt-get download -qq "$@"; } || return
  for package in *.deb; do dpkg-deb --extract "$package" . || return; done
)

node_packages() {
  PATH=$home/node/bin:$PATH npm install --prefix "$1" --no-audit --no-fund --ignore-scripts "${@:2}"
}

once kubernetes conda "$home/kubernetes" kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd openssl python=3.11
once neutron python_env "$home/neutron" neutron==29.0.0 eventlet
for extra in "$@"; do
  case $extra in
    test)
      once checkers conda "$home/checkers" lua strace minio-server
      once postgres conda "$home/postgres" postgresql=18
      once helm conda "$home/helm" kubernetes-helm=4
      once keystone "$home/neutron/bin/pip" install --quiet neutron==29.0.0 keystone==30.0.0
      once node conda "$home/node" nodejs=22
      once azurite node_packages "$home/azurite" azurite@3.37.0 @azure/storage-blob@12
      # What drives Chromium, and checks a page for accessibility.
      once browser node_packages "$home/browser" playwright-core@1.66.1 axe-core@4.14.1
      once moto python_env "$home/moto" 'moto[sqs]==5.*' flask flask-cors 'duckdb==2.*'
      if ! type -P promtool >/dev/null; then
        once prometheus unpack "$home/prometheus" prometheus
        ln -sf "$home/prometheus/usr/bin/promtool" "$home/bin/"
      fi
      [[ -n ${CHROMIUM:-} ]] || type -P chromium >/dev/null || chromium
      ;;
    pods)
      once runtime unpack "$home/runtime" containerd runc containernetworking-plugins catatonit
      { type -P buildah && type -P ip; } >/dev/null || { apt_as_root update && apt_as_root install -y --no-install-recommends buildah iproute2 >/dev/null; }
      ;;
    licences) once deny conda "$home/deny" cargo-deny ;;
    bench) once plot python_env "$home/plot" matplotlib ;;
    *) echo "usage: $0 [test] [pods] [licences] [bench]" >&2; exit 2 ;;
  esac
done
