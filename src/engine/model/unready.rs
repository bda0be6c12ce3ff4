//! Why another object is not Ready: kstatus's rules, and the conventions that kstatus does not know.
//!
//! Unlike kstatus, a Job must be complete and a Pod must not have failed, since someone requires them.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::{engine::config::Config, lifecycle::Target, status::patch::find_condition};

/// Groups whose every kind with a status gets a Ready condition, so that having none means "not yet".
const ALWAYS_SAY: &[&str] = &[".azure.com", ".cnrm.cloud.google.com", "cert-manager.io", ".knative.dev"];

type Verdict = Result<(), String>;

struct Seen<'a> {
    generation: Option<i64>,
    spec: &'a Value,
    status: &'a Value,
}

/// None for one that is Ready.
pub(crate) fn reason(config: &Config, kind: &Target, object: &DynamicObject) -> Option<String> {
    if let Some(test) = config.ready_tests.get(&Config::key(kind)) {
        let message = || Some(find_condition(&object.data["status"], "Ready")?["message"].as_str()?.into());
        return (!config.guarded("a readiness test", || test(object))).then(|| message().unwrap_or_default());
    }
    judge(config, kind, object).err()
}

fn need(holds: bool, why: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(why()) }
}

fn judge(config: &Config, kind: &Target, object: &DynamicObject) -> Verdict {
    let (meta, status) = (&object.metadata, &object.data["status"]);
    let seen = Seen { generation: meta.generation, spec: &object.data["spec"], status };
    need(meta.deletion_timestamp.is_none(), || "it is being deleted".into())?;
    need(seen.is_current(status), || "its controller has not seen its latest spec".into())?;
    let checkpoint = &status["lifecycle"];
    if checkpoint["store"].is_string() {
        // One that came with a backup has another UID, and perhaps a higher generation.
        let is_ready = checkpoint["state"] == "Ready"
            && checkpoint["generation"] == meta.generation.unwrap_or(0)
            && checkpoint["uid"].as_str().is_none_or(|uid| meta.uid.as_deref() == Some(uid));
        return need(is_ready, String::new);
    }
    if config.find_kind(kind.group(), &kind.kind).is_some() {
        return seen.holds(status, "Ready");
    }
    ["Stalled", "Reconciling"].into_iter().try_for_each(|bad| seen.lacks(bad, "True"))?;
    let wanted = seen.spec["replicas"].as_i64().unwrap_or(1);
    match (kind.group(), kind.kind.as_str()) {
        ("apps", "Deployment") => {
            let is_stuck = |c: &&Value| c["reason"] == "ProgressDeadlineExceeded";
            find_condition(status, "Progressing")
                .filter(is_stuck)
                .map_or(Ok(()), |stuck| Err(describe(stuck)))?;
            seen.counts(&["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], wanted)
        }
        ("apps", "ReplicaSet") => seen.counts(&["replicas", "readyReplicas", "availableReplicas"], wanted),
        ("apps", "StatefulSet") => {
            seen.counts(&["replicas", "readyReplicas"], wanted)?;
            let (strategy, updated) = (&seen.spec["updateStrategy"], seen.count("updatedReplicas"));
            let due = wanted.saturating_sub(strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0));
            need(strategy["type"] == "OnDelete" || updated >= due, || {
                format!("updatedReplicas is {updated}, not {due}")
            })
        }
        ("apps", "DaemonSet") => seen.counts(
            &["updatedNumberScheduled", "numberAvailable", "numberReady"],
            seen.count("desiredNumberScheduled"),
        ),
        ("batch", "Job") => seen.lacks("Failed", "True").and_then(|()| seen.holds(status, "Complete")),
        ("", "Pod") if status["phase"] == "Succeeded" => Ok(()),
        ("", "Pod") => seen.holds(status, "Ready").map_err(|why| seen.trouble_of_pod().unwrap_or(why)),
        ("", "Node") => seen.holds(status, "Ready"),
        ("", "PersistentVolumeClaim") => need(status["phase"] == "Bound", || "it is not bound".into()),
        ("apiextensions.k8s.io", _) => {
            seen.lacks("NamesAccepted", "False").and_then(|()| seen.holds(status, "Established"))
        }
        ("apiregistration.k8s.io", _) => seen.holds(status, "Available"),
        ("gateway.networking.k8s.io" | "gateway.networking.x-k8s.io", name) => seen.gateway_api(name),
        (group, _) if group.ends_with(".services.k8s.aws") => {
            ["ACK.Terminal", "ACK.Recoverable"].into_iter().try_for_each(|bad| seen.lacks(bad, "True"))?;
            seen.holds(status, if seen.has("Ready") { "Ready" } else { "ACK.ResourceSynced" })
        }
        ("trust.cert-manager.io" | "trust-manager.io", _) => seen.holds(status, "Synced"),
        ("pkg.crossplane.io", "Provider" | "Configuration" | "Function") => {
            seen.holds(status, "Installed").and_then(|()| seen.holds(status, "Healthy"))
        }
        ("cluster.x-k8s.io", "Cluster" | "Machine" | "MachineDeployment") => seen
            .holds(status, if seen.has("Available") && !seen.has("Ready") { "Available" } else { "Ready" }),
        (group, _) => {
            let is_crossplanes = ["forProvider", "compositionRef", "crossplane"]
                .iter()
                .any(|key| seen.spec.get(key).is_some());
            if seen.has("Ready") || is_crossplanes || ALWAYS_SAY.iter().any(|end| group.ends_with(end)) {
                // Crossplane keeps the error there.
                return seen
                    .holds(status, "Ready")
                    .or_else(|why| seen.lacks("Synced", "False").and(Err(why)));
            }
            let will_get_status = || config.has_status.lock().get(&Config::key(kind)) == Some(&true);
            need(!status.is_null() || !will_get_status(), || "it has no status yet".into())?;
            seen.lacks("Available", "False")
        }
    }
}

/// `Failed is True: BackoffLimitExceeded: Job has reached the specified backoff limit`
fn describe(condition: &Value) -> String {
    let text = |key: &str| condition[key].as_str().unwrap_or_default();
    let more = ["reason", "message"].map(text).into_iter().filter(|part| !part.is_empty());
    more.fold(format!("{} is {}", text("type"), text("status")), |all, part| format!("{all}: {part}"))
}

impl Seen<'_> {
    fn is_current(&self, part: &Value) -> bool {
        part["observedGeneration"].as_i64().is_none_or(|seen| Some(seen) >= self.generation)
    }

    fn has(&self, kind: &str) -> bool {
        find_condition(self.status, kind).is_some()
    }

    /// `part` is the status, or another place with conditions.
    fn holds(&self, part: &Value, kind: &str) -> Verdict {
        let condition =
            find_condition(part, kind).ok_or_else(|| format!("it has no {kind} condition yet"))?;
        need(condition["status"] == "True", || describe(condition))?;
        need(self.is_current(condition), || format!("its {kind} condition is about an earlier spec"))
    }

    fn lacks(&self, kind: &str, value: &str) -> Verdict {
        find_condition(self.status, kind)
            .filter(|found| found["status"] == value)
            .map_or(Ok(()), |found| Err(describe(found)))
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn counts(&self, fields: &[&str], wanted: i64) -> Verdict {
        need(self.status["observedGeneration"].is_number(), || "its controller has not seen it".into())?;
        let each = |field: &&str| {
            need(self.count(field) == wanted, || format!("{field} is {}, not {wanted}", self.count(field)))
        };
        fields.iter().try_for_each(each).or_else(|why| self.lacks("ReplicaFailure", "True").and(Err(why)))
    }

    fn trouble_of_pod(&self) -> Option<String> {
        let mut containers = ["initContainerStatuses", "containerStatuses"]
            .iter()
            .filter_map(|key| self.status[key].as_array())
            .flatten();
        let waiting = containers.find_map(|one| {
            Some(format!("{} waits: {}", one["name"].as_str()?, one["state"]["waiting"]["reason"].as_str()?))
        });
        let failed = (self.status["phase"] == "Failed").then(|| "it has failed".into());
        failed.or(self.lacks("PodScheduled", "False").err()).or(waiting)
    }

    /// A route or a policy has conditions for each parent, and none of its own.
    fn gateway_api(&self, kind: &str) -> Verdict {
        let (key, least) = match kind {
            "GatewayClass" => return self.holds(self.status, "Accepted"),
            _ if kind == "Gateway" || kind.ends_with("ListenerSet") => {
                return self.lacks("Accepted", "False").and_then(|()| self.holds(self.status, "Programmed"));
            }
            _ if kind.ends_with("Route") => {
                ("parents", self.spec["parentRefs"].as_array().map_or(1, Vec::len))
            }
            _ if kind.ends_with("Policy") => ("ancestors", 1),
            _ => return Ok(()),
        };
        let parents = self.status[key].as_array().map(Vec::as_slice).unwrap_or_default();
        for parent in parents {
            self.holds(parent, "Accepted")?;
            find_condition(parent, "ResolvedRefs").map_or(Ok(()), |_| self.holds(parent, "ResolvedRefs"))?;
        }
        need(parents.len() >= least, || format!("{} of its {least} {key} have accepted it", parents.len()))
    }
}
