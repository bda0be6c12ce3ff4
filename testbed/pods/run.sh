#!/usr/bin/env bash
# Runs node.sh in namespaces and cgroups of its own. Its mounts, network and processes end with those.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
[[ ${1:---build} == --build ]] || { echo "usage: testbed/run pods [--build]" >&2; exit 2; }
state=$(mktemp -d "$root/.testbed/pods.XXXXXX")
job= groups=()
stop() {
  trap '' INT TERM
  if [[ -n $job ]]; then kill -KILL -- "-$job" 2>/dev/null || true; fi
  wait 2>/dev/null
  for group in "${groups[@]}"; do
    for _ in $(seq 100); do find "$group" -depth -type d -delete 2>/dev/null && break || sleep 0.1; done
    [[ ! -d $group ]] || echo "could not remove the cgroup $group" >&2
  done
  rm -rf --one-file-system "$state"
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
# In a process group of its own, so that whatever it started is stopped with it.
run() {
  set -m
  "$@" </dev/null &
  job=$!
  set +m
  wait "$job"
  job=
}

echo "building the images" >&2
run unshare --mount "$root/testbed/pods/images.sh" "$state/images" "$@"

# Below this process's own, so that whatever limits it limits the pods too.
while IFS=: read -r _ controllers own; do
  controllers=${controllers#name=}
  parent=/sys/fs/cgroup/${controllers:-unified}$own
  [[ -d $parent ]] || continue
  groups+=("$parent/rearm-${state##*.}")
  mkdir "${groups[-1]}"
  if [[ $controllers == cpuset ]]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"${groups[-1]}/$file"; done
  fi
done </proc/self/cgroup
enter() {
  for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
  exec unshare --net --mount --pid --cgroup --uts --fork --kill-child --mount-proc "$root/testbed/pods/node.sh" "$state" "$@"
}
echo "starting the node" >&2
run enter python "$root/tests/pods/story.py"
