#!/usr/bin/env bash
# Fails, and says what is missing, where a node cannot run.
set -euo pipefail
missing() { echo "testbed/run pods cannot run here: it needs $*" >&2; exit 1; }
[[ $EUID == 0 ]] || missing root
type -P apt-get >/dev/null || missing "Debian's packages"
for controller in cpu cpuacct cpuset memory pids devices freezer; do
  [[ -w /sys/fs/cgroup/$controller/cgroup.procs ]] || missing "cgroup v1, with $controller mounted and writable"
done
grep -qw overlay /proc/filesystems || missing overlayfs
unshare --net --mount --pid --cgroup --uts --fork true 2>/dev/null || missing "unshare, and the right to make namespaces"
