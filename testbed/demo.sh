#!/usr/bin/env bash
# The Neutron operator through a quota, a crash, a bad spec and a mass deletion. `testbed/run demo` starts it.
# It checks what it shows, and fails if any of it is not so.
set -euo pipefail
: "${TESTBED:?start it with testbed/run demo}"
cd "$(dirname "$0")/.."
export REARM_STORE=$TESTBED/demo-store REARM_RESYNC_PERIOD=20s REARM_LISTEN=127.0.0.1:0 REARM_NAMESPACES=default,shop
# By default the guard leaves alone what is under a day old.
export REARM_DELETION_GUARD_AGE=1s
operator=
trap 'if [[ -n $operator ]]; then kill "$operator"; wait "$operator" || true; fi' EXIT

say() { printf '\n== %s\n' "$*"; }
show() { printf '\n$ %s\n' "$*"; "$@"; }
fail() { echo "demo failed: $*" >&2; tail -n 20 "$TESTBED/demo.log" >&2; exit 1; }
field() { kubectl get "$1" -o "jsonpath=$2"; }
await() { kubectl wait --timeout=90s "$@" >/dev/null || fail "kubectl wait $*"; }
await_state() { await "$1" --for="jsonpath={.status.lifecycle.state}=$2"; }
until_true() { for _ in $(seq 360); do "$@" && return; sleep 0.25; done; fail "$*"; }
start() { KUBECONFIG=${OPERATOR_KUBECONFIG:-$KUBECONFIG} neutron >>"$TESTBED/demo.log" 2>&1 & operator=$!; }
quota() {
  curl -fsS -o /dev/null -X PUT -H 'Content-Type: application/json' \
    -d "{\"quota\": {\"network\": $1}}" "$NEUTRON_URL/v2.0/quotas/demo"
}
apply() {
  kubectl apply -f - <<YAML
apiVersion: neutron.kube-rearm.io/v1alpha1
kind: $1
metadata: {name: $2}
spec: {projectId: demo, $3}
YAML
}
count() { field "$1" '{.status.lifecycle.rootCause.count}'; }
failed_at_least() { [[ $(count "$1") -ge $2 ]]; }

kubectl apply -f deploy/crds >/dev/null
await --for=condition=Established -f deploy/crds
kubectl create namespace shop >/dev/null
for name in billing catalog orders search; do
  printf -- '---\n{apiVersion: neutron.kube-rearm.io/v1alpha1, kind: Network, metadata: {name: %s}, spec: {projectId: shop}}\n' $name
done >"$TESTBED/networks.yaml"
start

say "1. The project may have no networks. A Network and its Subnet are applied."
quota 0
creates() { grep -c '"POST /v2.0/networks' "$TESTBED/neutron.log" || true; }
earlier=$(creates)
apply Network private "mtu: 1400"
apply Subnet apps "networkRef: private, cidr: 10.1.0.0/24"
await_state network/private RetryBackoff
await_state subnet/apps AwaitingDependency
echo "Counting creates for 10 s."
sleep 10
creates=$(($(creates) - earlier))
echo "Neutron got $creates creates."
[[ $creates -le 8 ]] || fail "too many creates"
[[ $(field network/private '{.status.lifecycle.rootCause.code}') == OverQuota ]] || fail "wrong root cause"
show kubectl get networks,subnets
show kubectl rearm why network/private
show kubectl rearm why subnet/apps

say "2. The operator is killed with SIGKILL, and started again."
kept='{.status.lifecycle.rootCause.code} {.status.lifecycle.rootCause.requestId} due {.status.lifecycle.nextAttemptAt}'
# Just after a failure, so that the next attempt is not due before the restart.
until_true failed_at_least network/private "$(($(count network/private) + 1))"
kill -9 "$operator"
wait "$operator" 2>/dev/null || true
before=$(field network/private "$kept")
start
started_twice() { [[ $(grep -c 'managing' "$TESTBED/demo.log") -ge 12 ]]; }
until_true started_twice
after=$(field network/private "$kept")
printf 'before: %s\nafter:  %s\n' "$before" "$after"
[[ $before == "$after" ]] || fail "the restart changed something"

say "3. The quota is raised in Neutron. Nothing in the cluster is touched."
quota 10
show kubectl wait --for=condition=Ready --timeout=90s network/private subnet/apps

say "4. A Subnet with a nonsense CIDR. A resync re-arms it, then the annotation, then an edit."
apply Subnet typo "networkRef: private, cidr: nonsense"
await_state subnet/typo TerminalFailed
await subnet/typo --for=condition=Stalled
show kubectl rearm why subnet/typo
echo
echo "Waiting for the resync, whose period here is $REARM_RESYNC_PERIOD."
until_true failed_at_least subnet/typo 2
show kubectl annotate subnet/typo kube-rearm.io/retry=1
until_true failed_at_least subnet/typo 3
apply Subnet typo "networkRef: private, cidr: 10.2.0.0/24"
await_state subnet/typo Ready

say "5. The history of it all."
for resource in network/private subnet/apps subnet/typo; do
  show kubectl rearm history "$resource" --store "$REARM_STORE"
done

say "6. What happened, for someone who knows no resource's name."
outages=$(show kubectl rearm outages --since 1h --store "$REARM_STORE")
echo "$outages"
[[ $outages == *OverQuota*'Ended by'*'Network default/private'*'Subnet default/apps'* ]] || fail "the outage is not shown"

say "7. What the operator did to the Network: its MTU is edited, and then changed behind the operator's back."
id=$(field network/private '{.status.lifecycle.outside.id}')
apply Network private "mtu: 1300"
await network/private --for='jsonpath={.status.mtu}=1300'
curl -fsS -o /dev/null -X PUT -H 'Content-Type: application/json' -d '{"network": {"mtu": 1280}}' "$NEUTRON_URL/v2.0/networks/$id"
actions() { kubectl rearm history network/private --store "$REARM_STORE" | grep -E 'done:|refused:|unknown:'; }
is_mended() { [[ $(actions) == *"done: update network $id (drift): mtu 1280 -> 1300"* ]]; }
until_true is_mended
printf '\n$ %s\n' "kubectl rearm history network/private | grep -E 'done:|refused:|unknown:'"
actions
[[ $(actions) == *"done: create network $id (edit)"*"(edit): mtu 1400 -> 1300"* ]] || fail "an action is not shown"

say "8. An edit is looked at before it is made."
show kubectl annotate network/private kube-rearm.io/management=approve
apply Network private "mtu: 1200"
await network/private --for=condition=AwaitingApproval
show kubectl rearm plan
show kubectl rearm approve network/private
await network/private --for='jsonpath={.status.mtu}=1200'

say "9. Every Network of another namespace is deleted by mistake, and that is undone."
cd "$TESTBED"
kubectl apply -n shop -f networks.yaml >/dev/null
await -n shop networks --all --for=condition=Ready
ids() { kubectl get -n shop networks -o 'jsonpath={.items[*].status.id}'; }
before=$(ids)
# The API server counts an object's age in whole seconds.
sleep 2
show kubectl delete -n shop networks --all --wait=false
await -n shop networks --all --for=condition=AwaitingApproval
show kubectl rearm plan -n shop
show kubectl rearm abandon -n shop networks --all
have_gone() { [[ -z $(kubectl get -n shop networks -o name) ]]; }
until_true have_gone
show kubectl rearm orphans -n shop
show kubectl apply -n shop -f networks.yaml
await -n shop networks --all --for=condition=Inherited
show kubectl rearm adopt -n shop --all
await -n shop networks --all --for='jsonpath={.metadata.annotations.kube-rearm\.io/adopted}'
[[ $(ids) == "$before" ]] || fail "the Networks have other resources"
