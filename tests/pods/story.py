"""The Neutron operator in real pods, deployed as docs/deploying.md says. `testbed/run pods` runs it."""

import collections
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STATE = Path(os.environ["TESTBED"])
NEUTRON = os.environ["NEUTRON_URL"]
OWN = "-n neutron-operator"
START = time.monotonic()


def say(text):
    print(f"{time.monotonic() - START:4.0f} s  {text}", flush=True)


def kubectl(arguments, given=None, fails=False):
    ran = subprocess.run(["kubectl", *arguments.split()], input=given, capture_output=True, text=True)
    assert (ran.returncode != 0) == fails, f"kubectl {arguments}: {ran.stdout}{ran.stderr}"
    return ran.stderr if fails else ran.stdout


def get(arguments):
    return json.loads(kubectl(f"get {arguments} -o json"))


def apply(kind, name, namespace=None, **fields):
    version = "neutron.kube-rearm.io/v1alpha1" if kind in ("Network", "Subnet", "Port") else "v1"
    kubectl("apply -f -", json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}))


def neutron(path, body=None):
    request = urllib.request.Request(f"{NEUTRON}/v2.0/{path}", method="PUT" if body else "GET", headers={"content-type": "application/json"})
    return json.load(urllib.request.urlopen(request, json.dumps(body).encode() if body else None))


def until(what, holds, seconds=240):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"it never came to pass that {what}"
        time.sleep(0.3)


def deploy(checkout, layout, tag, *settings):
    """An overlay that names the image and the addresses, as a user's would."""
    folder = STATE / "overlay"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(checkout / "deploy", folder / "deploy")
    literals = [f"NEUTRON_URL={NEUTRON}", *settings]
    (folder / "kustomization.yaml").write_text(json.dumps({
        "namespace": "neutron-operator",
        "resources": [f"deploy/{layout}"],
        "images": [{"name": "neutron-operator", "newTag": tag}],
        "configMapGenerator": [{"name": "neutron-operator-settings", "behavior": "merge", "literals": literals}],
    }))
    kubectl(f"apply -f {checkout}/deploy/crds")
    kubectl(f"apply -k {folder}")
    kubectl(f"rollout status {'statefulset' if layout == 'base' else 'deployment'}/neutron-operator {OWN} --timeout=240s")


def lease():
    return get(f"lease/neutron-operator {OWN}")


def leader():
    return lease()["metadata"]["annotations"]["kube-rearm.io/history"].split("/")[2].split(":")[0]


def is_ready(one):
    return one.get("status", {}).get("lifecycle", {}).get("state") == "Ready" and "deletionTimestamp" not in one["metadata"]


class Stream(threading.Thread):
    """Makes and deletes Networks until it is stopped."""

    def __init__(self):
        super().__init__(daemon=True)
        self.alive, self.made, self.stopped, self.doubled = [], 0, threading.Event(), set()

    def run(self):
        choices = random.Random(0)
        while not self.stopped.wait(0.5):
            self.made += 1
            apply("Network", f"n{self.made}", "stream", spec={"projectId": "stream"})
            self.alive.append(f"n{self.made}")
            if len(self.alive) > 12:
                kubectl(f"delete network {self.alive.pop(choices.randrange(13))} -n stream --wait=false")
            names = collections.Counter(self.networks())
            self.doubled |= {name for name, count in names.items() if count > 1}

    def networks(self):
        return [one["name"] for one in neutron("networks?project_id=stream&fields=name")["networks"]]

    def flows(self):
        """Waits until one that is made from now on is Ready."""
        first = self.made
        until("the stream flows", lambda: any(is_ready(one) and int(one["metadata"]["name"][1:]) > first + 1 for one in get("networks -n stream")["items"]))
        assert self.is_alive() and not self.doubled, self.doubled


def archived_stores(credentials):
    """The stores that have sent the archive an event of the blocked Network."""
    command = "kubectl-rearm history network/blocked -n default --archive s3://history/prod -o json"
    printed = subprocess.check_output(command.split(), env={"PATH": os.environ["PATH"], **credentials})
    return {entry["store"] for entry in json.loads(printed)["entries"]}


def as_user(name):
    return f"--as {name} --operator-namespace neutron-operator"


def story():
    node = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}
    volume = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(STATE / "volume")}}
    apply("PersistentVolume", "store", spec={**volume, "nodeAffinity": {"required": node}})
    deploy(STATE / "images/checkout", "base", "released")
    kubectl("create namespace stream")
    for project, quota in ("stream", -1), ("full", 0):
        neutron(f"quotas/{project}", {"quota": {"network": quota}})
    apply("Network", "blocked", "default", spec={"projectId": "full"})
    stream = Stream()
    stream.start()
    stream.flows()
    until("the quota is met", lambda: "rootCause" in get("network/blocked")["status"].get("lifecycle", {}))
    first_id = get("network/blocked")["status"]["lifecycle"]["rootCause"]["requestId"]
    say("the release runs in deploy/base")

    credentials = {"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"], "AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "opensesame"}
    apply("Secret", "neutron-operator-archive", "neutron-operator", stringData=credentials)
    archive = "REARM_ARCHIVE=s3://history/prod"
    deploy(ROOT, "base", "new", archive)
    stream.flows()
    inside = f"exec -i neutron-operator-0 {OWN} -- kubectl-rearm store"
    assert "whole" in kubectl(f"{inside} verify --store /var/lib/rearm/store", "")
    export = kubectl(f"{inside} export --store /var/lib/rearm/store", "")
    assert first_id in export and "imported" in kubectl(f"{inside} import --store /var/lib/rearm/restored", export)
    say("upgraded, with no CA bundle; its store verifies, exports and imports in the pod")

    deploy(ROOT, "ha", "new", archive)
    stream.flows()
    assert leader() == "neutron-operator-0"
    kubectl(f"delete statefulset neutron-operator {OWN}")
    until("a replica of ha leads", lambda: leader() != "neutron-operator-0")
    stream.flows()
    until("the budget allows one disruption", lambda: get(f"pdb/neutron-operator {OWN}")["status"]["disruptionsAllowed"] == 1)
    say("moved to deploy/ha")

    old = {pod["metadata"]["name"] for pod in get(f"pods {OWN}")["items"]}
    kubectl(f"rollout restart deployment/neutron-operator {OWN}")
    kubectl(f"rollout status deployment/neutron-operator {OWN} --timeout=240s")
    until("a new pod leads", lambda: leader() not in old)
    stream.flows()
    say("rolled out")

    pod, holder = leader(), lease()["spec"]["holderIdentity"]
    # A killed replica loses what it has not sent yet, and the history below must have this one's part.
    store = holder.split("_")[1]
    until("the leader has archived its takeover", lambda: store in archived_stores(credentials))
    container = get(f"pod/{pod} {OWN}")["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    subprocess.run(["ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", container], check=True)
    kubectl(f"delete pod {pod} {OWN} --wait=false")
    until("another pod leads", lambda: leader() != pod and lease()["spec"].get("holderIdentity") not in (None, holder))
    stream.flows()
    say("the leader was killed")

    neutron("quotas/full", {"quota": {"network": 1}})
    kubectl("rearm retry network/blocked --wait")
    kubectl(f"create rolebinding on-call {OWN} --role=neutron-operator-history --user=on-call")
    history = json.loads(kubectl(f"rearm history network/blocked -o json {as_user('on-call')}"))
    stores = {entry["store"] for entry in history["entries"]}
    assert first_id in json.dumps(history) and store in stores and len(stores) >= 4, stores
    [outage] = json.loads(kubectl(f"rearm outages --class quota -o json {as_user('on-call')}"))["items"]
    assert outage["ended"] and outage["requestIds"] == [first_id], outage
    assert "forbidden" in kubectl(f"rearm history network/blocked {as_user('stranger')}", fails=True)
    forward = subprocess.Popen(f"kubectl port-forward {leader()} 8470 {OWN} --as on-call".split(), stdout=subprocess.PIPE)
    assert b"Forwarding" in forward.stdout.readline()
    assert "OverQuota" in urllib.request.urlopen("http://127.0.0.1:8470").read().decode()
    forward.terminate()
    for role, may in ("view", ["yes", "no"]), ("edit", ["yes", "yes"]), ("admin", ["yes", "yes"]):
        kubectl(f"create rolebinding {role} --clusterrole={role} --user={role}")
        for verb, answer in zip(["list", "patch"], may):
            kubectl(f"auth can-i {verb} networks --as {role}", fails=answer == "no")
    say(f"history is one across {len(stores)} stores, by port-forward with the history role alone")

    deploy(ROOT, "base", "new", archive)
    stream.flows()
    kubectl(f"delete deployment,pdb neutron-operator {OWN}")
    until("base leads again", lambda: leader() == "neutron-operator-0")
    stream.flows()
    say("moved back to deploy/base")

    stream.stopped.set()
    stream.join()
    until("all is Ready", lambda: sorted(one["metadata"]["name"] if is_ready(one) else "" for one in get("networks -n stream")["items"]) == sorted(stream.alive))
    assert sorted(stream.networks()) == sorted(stream.alive) and not stream.doubled, (stream.networks(), stream.alive)
    say(f"of {stream.made} networks, none was doubled or leaked")

    kubectl("create clusterrolebinding secrets --clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator")
    apply("Secret", "login", "stream", stringData={"token": "opensesame"})
    own = {"projectId": "stream", "credentialsRef": "login"}
    apply("Network", "top", "stream", spec=own)
    apply("Subnet", "middle", "stream", spec={**own, "networkRef": "top", "cidr": "10.1.0.0/24"})
    apply("Port", "end", "stream", spec={**own, "networkRef": "top"})
    kubectl("wait --for=condition=Ready port/end subnet/middle -n stream --timeout=240s")
    kubectl("delete namespace stream --timeout=240s")
    assert not any(neutron(f"{kind}?project_id=stream")[kind] for kind in ("networks", "subnets", "ports"))
    say("its namespace was deleted, and left nothing in Neutron")


def helm(*arguments):
    subprocess.run(["helm", *arguments, "-n", "neutron-operator", "--wait", "--timeout", "240s"], check=True, stdout=subprocess.DEVNULL)


def chart_story():
    values = STATE / "values.yaml"
    printing = ["neutron", "--helm-values", "--image", "neutron-operator:new", "--set", f"NEUTRON_URL={NEUTRON}"]
    values.write_bytes(subprocess.run(printing, check=True, capture_output=True).stdout)
    release = ["neutron-operator", str(ROOT / "deploy/chart"), "-f", str(values)]

    def makes(name):
        apply("Network", name, "default", spec={"projectId": "chart"})
        kubectl(f"wait --for=condition=Ready network/{name} --timeout=120s")

    def names():
        return sorted(one["name"] for one in neutron("networks?project_id=chart")["networks"])

    # The CRDs stay, as they would after an earlier release, and all else of the layouts goes.
    kubectl(f"delete statefulset,service,serviceaccount neutron-operator {OWN}")
    kubectl("delete clusterrolebinding neutron-operator secrets")
    helm("install", *release, "--take-ownership")
    makes("installed")
    say("the chart is installed")

    helm("upgrade", *release, "--set", "replicas=2", "--set", "settings.REARM_RESYNC_PERIOD=30m")
    until("a replica of the Deployment leads", lambda: leader() != "neutron-operator-0")
    makes("upgraded")
    assert len(get(f"statefulsets {OWN}")["items"]) == 0
    say("the chart is upgraded to two replicas")

    helm("uninstall", "neutron-operator")
    until("its pods have gone", lambda: not get(f"pods {OWN}")["items"])
    assert is_ready(get("network/installed")) and names() == ["installed", "upgraded"], names()
    helm("install", *release)
    kubectl("delete network upgraded --timeout=120s")
    assert names() == ["installed"], names()
    say("the chart's uninstall kept the CRDs, and the next install carried on")

    kubectl(f"delete -f {ROOT}/deploy/crds --timeout=120s")
    helm("uninstall", "neutron-operator")
    assert names() == ["installed"], names()
    say("removed in the documented order, and the network stayed")


if __name__ == "__main__":
    try:
        story()
        chart_story()
    except BaseException:
        for command in f"get pods,events {OWN}", f"logs {OWN} -l app.kubernetes.io/name=neutron-operator --tail=30", "rearm list -A":
            subprocess.run(["kubectl", *command.split()], stdout=sys.stderr)
        subprocess.run(["tail", "-n", "8", STATE / "kubelet.log", STATE / "containerd.log"], stdout=sys.stderr)
        raise
