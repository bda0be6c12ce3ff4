#!/usr/bin/env bash
# A Kubernetes node, its control plane, Neutron and MinIO, and then a command. run.sh starts it.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
[[ $$ == 1 ]] || { echo "start it with testbed/run pods" >&2; exit 2; }
state=$1 runtime=$root/.testbed/runtime/usr bin=$root/.testbed/kubernetes/bin bridge=10.88.0.1 api=10.0.0.1
shift
export PATH=$PATH:$runtime/bin:$runtime/sbin:/usr/sbin KUBECONFIG=$state/kubernetes/kubeconfig KUBECACHEDIR=$state/cache TESTBED=$state
unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy
start() { "${@:2}" </dev/null >"$state/$1.log" 2>&1 & }
await() {
  for _ in $(seq 480); do "${@:2}" >/dev/null 2>&1 && return; sleep 0.25; done
  echo "$1 did not come up:" >&2
  tail -n 20 "$state/$1.log" >&2
  exit 1
}

hostname node
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  [[ -n $controllers ]] || continue
  folder=/sys/fs/cgroup/${controllers#name=}
  mkdir "$folder"
  mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
  if [[ $controllers == *,* ]]; then for one in ${controllers//,/ }; do ln -s "$folder" "/sys/fs/cgroup/$one"; done; fi
done </proc/self/cgroup
# The kubelet and containerd write to these whatever they are told.
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
# The kubelet would set these for the whole host.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  echo "${setting#*=}" >"/run/${setting//\//.}"
  if [[ -f /proc/sys/${setting%=*} ]]; then mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"; fi
done
mount --make-rshared /

# With no kube-proxy, the API server listens on its Service's own address.
ip link set lo up
ip link add cni0 type bridge
ip address add "$bridge/24" dev cni0
ip address add "$api/32" dev cni0
ip link set cni0 up
mkdir -p "$state"/{kubernetes,cni,volume,minio/history}
echo "$api" >"$state/kubernetes/address"
echo 443 2379 2380 >"$state/kubernetes/ports"
cat >"$state/cni/10-bridge.conf" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "cni0",
 "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": "$bridge", "routes": [{"dst": "0.0.0.0/0"}]}}
JSON
cat >"$state/containerd.toml" <<TOML
version = 2
root = "$state/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$runtime/lib/cni", conf_dir = "$state/cni"}
TOML
cat >"$state/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
failSwapOn: false
makeIPTablesUtilChains: false
protectKernelDefaults: true
resolvConf: ""
oomScoreAdj: $(</proc/self/oom_score_adj)
volumePluginDir: /var/lib/volume-plugins
YAML

start neutron "$root/.testbed/neutron/bin/python" "$root/testbed/neutron_server.py" "$state/neutron" "$bridge"
start minio env MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=opensesame MINIO_BROWSER=off MINIO_UPDATE=off \
  minio server --address "$bridge:9000" --certs-dir "$state/certs" "$state/minio"
start containerd containerd --config "$state/containerd.toml"
"$root/testbed/kubernetes.sh" up "$state/kubernetes"
await containerd ctr version
for image in "$state"/images/*.tar; do ctr --namespace k8s.io images import "$image" >/dev/null; done
control=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0)
start scheduler "$bin/kube-scheduler" "${control[@]}"
start controllers "$bin/kube-controller-manager" "${control[@]}" --root-ca-file "$state/kubernetes/certs/apiserver.crt" \
  --flex-volume-plugin-dir /var/lib/volume-plugins
start kubelet "$bin/kubelet" --kubeconfig "$KUBECONFIG" --config "$state/kubelet.yaml" --node-ip "$bridge" --root-dir "$state/kubelet"
await kubelet kubectl wait --for=condition=Ready node/node --timeout=0
await neutron test -s "$state/neutron/url"
NEUTRON_URL=$(<"$state/neutron/url") AWS_ENDPOINT_URL=http://$bridge:9000 "$@"
