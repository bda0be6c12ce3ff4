#!/usr/bin/env bash
# Installs what is missing into .testbed/, and is quick when nothing is.
#   install.sh [test] [bench]   also the tools that only the tests or the benchmarks need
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

# Only unpacked, since installing the package would start a server.
promtool() (
  echo "unpacking promtool from Debian's prometheus package" >&2
  mkdir -p "$home/prometheus" && cd "$home/prometheus"
  apt-get download -qq prometheus 2>/dev/null || { apt_as_root update && apt-get download -qq prometheus; }
  dpkg-deb --extract prometheus_*.deb .
  ln -sf "$PWD/usr/bin/promtool" "$home/bin/"
)

once kubernetes conda "$home/kubernetes" kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd openssl python=3.11
once neutron python_env "$home/neutron" neutron==29.0.0 eventlet
for extra in "$@"; do
  case $extra in
    test)
      once checkers conda "$home/checkers" lua strace
      once moto python_env "$home/moto" 'moto[sqs]==5.*' flask flask-cors
      type -P promtool >/dev/null || promtool
      [[ -n ${CHROMIUM:-} ]] || type -P chromium >/dev/null || chromium
      ;;
    bench) once kopf python_env "$home/kopf" kopf matplotlib ;;
    *) echo "usage: $0 [test] [bench]" >&2; exit 2 ;;
  esac
done
