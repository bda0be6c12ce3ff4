#!/usr/bin/env bash
# Builds the images into DIR/*.tar, with no registry. Their bases are put together from this machine's files.
#   images.sh DIR           deploy/Dockerfile's last stage, around the programs that the tests have built
#   images.sh DIR --build   all of it, which takes a release build
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$1 release=78b591d
cargo_home=${CARGO_HOME:-$HOME/.cargo} toolchain=$(rustc --print sysroot)
buildah() { command buildah --root "$work/storage" --runroot "$work/storage.run" --storage-driver vfs "$@"; }
build() { buildah build --quiet --pull-never --isolation chroot "$@" >/dev/null; }

# TAG, a folder with its files, and more lines for its Dockerfile.
base() {
  printf '%s\n' 'FROM scratch' 'COPY . /' "${@:3}" >"$2.Dockerfile"
  build --tag "$1" --file "$2.Dockerfile" "$2"
}

# NAME, a checkout, and a folder with its programs.
operator() {
  local programs=$work/$1/source/target/release
  mkdir -p "$programs/examples"
  strip -o "$programs/examples/neutron" "$3/examples/neutron"
  strip -o "$programs/kubectl-rearm" "$target/debug/kubectl-rearm"
  build --tag "docker.io/library/neutron-operator:$1" --build-context "build=$work/$1" --file "$2/deploy/Dockerfile" "$2/deploy"
}

target=$(dirname "$(dirname "$(type -P kubectl-rearm)")")
mkdir -p "$work"/{pause,cc/tmp,checkout}
cp "$root/.testbed/runtime/usr/bin/catatonit" "$work/pause/"
base localhost/pause:1 "$work/pause" 'USER 65535:65535' 'ENTRYPOINT ["/catatonit", "-P"]'

# The C libraries and nothing else: unlike the real one, no CA bundle.
ldd "$target/debug/examples/neutron" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$work/cc"
distroless=$(awk '$1 == "FROM" {image = $2} END {print image}' "$root/deploy/Dockerfile")
base "$distroless" "$work/cc" 'ENV PATH=/usr/local/bin'

if [[ ${2:-} == --build ]]; then
  mkdir -p "$work"/rust/{usr,tmp,etc}
  for link in bin lib lib64 sbin; do ln -s "usr/$link" "$work/rust/$link"; done
  base "docker.io/library/$(awk '$1 == "FROM" {print $2; exit}' "$root/deploy/Dockerfile")" "$work/rust" \
    "ENV PATH=$toolchain/bin:/usr/bin CARGO_HOME=$cargo_home CARGO_NET_OFFLINE=true"
  (cd "$root" && cargo fetch --quiet --locked)
  build --tag docker.io/library/neutron-operator:new --ignorefile "$root/deploy/Dockerfile.dockerignore" \
    -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro -v "$toolchain:$toolchain:ro" -v "$cargo_home:$cargo_home" \
    --file "$root/deploy/Dockerfile" "$root"
else
  operator new "$root" "$target/debug"
fi

# The release shares its build folder with testbed/newcomer.sh.
git -C "$root" archive "$release" | tar -x -C "$work/checkout"
(cd "$work/checkout" && cargo build --quiet --locked --example neutron --target-dir "$target/newcomer" --config 'profile.dev.package."*".opt-level=0')
operator released "$work/checkout" "$target/newcomer/debug"

for image in localhost/pause:1 docker.io/library/neutron-operator:{new,released}; do
  buildah push --quiet "$image" "docker-archive:$work/${image##*:}.tar:$image"
done
