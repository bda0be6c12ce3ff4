#!/usr/bin/env bash
# Runs a real Kubernetes API server and etcd on loopback, or on the address in DIR/address.
#   kubernetes.sh up DIR         start on free ports, or on DIR's earlier ones, and write DIR/kubeconfig
#   kubernetes.sh down DIR       stop
#   kubernetes.sh snapshot DIR   save etcd
#   kubernetes.sh restore DIR    stop, put etcd back to that snapshot, and start
# It needs the tools that install.sh gives, on PATH.
set -euo pipefail
verb=${1:?up, down, snapshot or restore}
dir=$(mkdir -p "${2:?a folder for its state}" && cd "$2" && pwd)
# With no controllers, nothing would make the ServiceAccount that a pod needs.
address=127.0.0.1 extra=--disable-admission-plugins=ServiceAccount
if [[ -f $dir/address ]]; then address=$(<"$dir/address") extra=--kubelet-preferred-address-types=InternalIP; fi

down() {
  local name pid
  for name in apiserver etcd; do
    [[ -f $dir/$name.pid ]] || continue
    pid=$(<"$dir/$name.pid")
    rm "$dir/$name.pid"
    # The id may be stale, and another program's by now.
    is_ours() { [[ $(ps -ww -o args= -p "$pid") == *"$dir/"* ]]; }
    if is_ours; then kill -9 "$pid"; fi
    while is_ours; do sleep 0.05; done
  done
}

free_ports() {
  python -c 'import socket; print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]])'
}

up() {
  local port client peer token
  [[ -f $dir/ports ]] || free_ports >"$dir/ports"
  [[ -f $dir/token ]] || (umask 077 && openssl rand -hex 16 >"$dir/token")
  [[ -f $dir/sa.key ]] || openssl genrsa -out "$dir/sa.key" 2048 2>/dev/null
  read -r port client peer <"$dir/ports"
  token=$(<"$dir/token")
  client=http://127.0.0.1:$client peer=http://127.0.0.1:$peer
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"

  etcd --data-dir "$dir/etcd" --listen-client-urls "$client" --advertise-client-urls "$client" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer" </dev/null >>"$dir/etcd.log" 2>&1 &
  echo $! >"$dir/etcd.pid"

  kube-apiserver --etcd-servers="$client" --secure-port="$port" \
    --bind-address="$address" --advertise-address="$address" --endpoint-reconciler-type=none \
    --cert-dir="$dir/certs" --token-auth-file="$dir/tokens.csv" --authorization-mode=RBAC \
    --service-account-key-file="$dir/sa.key" --service-account-signing-key-file="$dir/sa.key" \
    --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.0.0.0/24 \
    "$extra" </dev/null >>"$dir/apiserver.log" 2>&1 &
  echo $! >"$dir/apiserver.pid"

  (umask 077 && cat >"$dir/kubeconfig") <<YAML
apiVersion: v1
kind: Config
current-context: testbed
clusters: [{name: testbed, cluster: {server: "https://$address:$port", certificate-authority: "$dir/certs/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: testbed, context: {cluster: testbed, user: admin, namespace: default}}]
YAML

  answers() { kubectl --kubeconfig "$dir/kubeconfig" get --raw "$1" >/dev/null 2>&1; }
  for _ in $(seq 480); do
    answers /readyz && answers /api/v1/namespaces/default && return
    sleep 0.25
  done
  echo "the API server did not come up:" >&2
  tail -n 20 "$dir/apiserver.log" >&2
  down
  return 1
}

snapshot() {
  local client
  read -r _ client _ <"$dir/ports"
  etcdctl --endpoints "http://127.0.0.1:$client" snapshot save "$dir/snapshot.db" >>"$dir/etcd.log" 2>&1
}

restore() {
  local peer
  read -r _ _ peer <"$dir/ports"
  down
  rm -r "$dir/etcd"
  etcdctl snapshot restore "$dir/snapshot.db" --data-dir "$dir/etcd" --initial-cluster "default=http://127.0.0.1:$peer" \
    --initial-advertise-peer-urls "http://127.0.0.1:$peer" >>"$dir/etcd.log" 2>&1
  up
}

case $verb in
  up | down | snapshot | restore) "$verb" ;;
  *) echo "usage: $0 up|down|snapshot|restore DIR" >&2; exit 2 ;;
esac
