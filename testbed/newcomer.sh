#!/usr/bin/env bash
# Follows the README as a new user would, in an empty folder outside the checkout:
#   testbed/run exec testbed/newcomer.sh package   against the crate from `cargo package`
#   testbed/run exec testbed/newcomer.sh git       against the last commit, by a git URL
set -euo pipefail
: "${TESTBED:?start it with testbed/run exec}"
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d) operator=
trap 'if [[ -n $operator ]]; then kill "$operator"; wait "$operator" || true; fi; rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$root/target/newcomer CARGO_PROFILE_DEV_DEBUG=false PATH=$work/bin:$PATH
cd "$work"

case ${1:-} in
  package)
    cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$root/Cargo.toml"
    mkdir crate
    tar -xzf "$CARGO_TARGET_DIR"/package/kube-rearm-*.crate -C crate --strip-components 1
    kind=path source=$work/crate
    ;;
  git) kind=git source=file://$root ;;
  *) echo "usage: $0 package|git" >&2; exit 2 ;;
esac
cargo install --quiet --debug --locked --root "$work" --features cli "--$kind" "$source" kube-rearm

block() { awk -v fence="\`\`\`$1" '$0 == fence {inside = 1; next} inside && /^```/ {exit} inside' "$root/README.md"; }
cargo new --quiet --vcs none greeter
cd greeter
block toml | tail -n +2 | sed "s|path = \"../kube-rearm\"|$kind = \"$source\"|" >>Cargo.toml
block rust >src/main.rs
# Most operators add a client, and this one's defaults give rustls a second provider.
echo 'reqwest = "0.13"' >>Cargo.toml
# The versions that the checkout is tested with, so that a new release elsewhere cannot fail this.
cp "$root/Cargo.lock" .
cargo run --quiet -- --crd | kubectl apply -f -
kubectl wait --for=condition=Established crd/greetings.example.io
REARM_LISTEN=off "$CARGO_TARGET_DIR/debug/greeter" &
operator=$!

block yaml | kubectl apply -f -
kubectl wait --for=jsonpath='{.status.lifecycle.state}'=AwaitingDependency greeting/hello
why=$(kubectl rearm why greeting/hello)
echo "$why"
[[ $why == *'ConfigMap default/words does not exist'* ]]
kubectl create configmap words --from-literal=text=Hello
kubectl wait --for=condition=Ready greeting/hello
[[ $(kubectl get greeting/hello -o 'jsonpath={.status.text}') == Hello ]]
kubectl rearm history greeting/hello --store rearm-store
