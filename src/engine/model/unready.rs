//! Why another object is not Ready: kstatus's rules, and the conventions that kstatus does not know.
//!
//! Unlike kstatus, a Job must be complete and a Pod must not have failed, since someone requires them.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::{engine::config::Config, lifecycle::Target, status::patch::find_condition};

/// The suffixes of the groups in which every kind with a status gets a Ready condition. There, having none
/// means "not yet".
const GROUPS_WITH_READY: &[&str] =
    &[".azure.com", ".cnrm.cloud.google.com", "cert-manager.io", ".knative.dev"];

/// Fields of a spec that show an object to be Crossplane's, whose groups can have any name.
const CROSSPLANE_FIELDS: [&str; 3] = ["forProvider", "compositionRef", "crossplane"];

/// `Ok` if a rule is met, or else why it is not. Rules are joined with `?`, so the first that fails is reported.
type Verdict = Result<(), String>;

/// The parts of an object that the rules read.
struct Subject<'a> {
    generation: Option<i64>,
    spec: &'a Value,
    status: &'a Value,
}

/// Why `object` is not Ready, or none if it is. The reason can be empty.
pub(crate) fn reason(config: &Config, kind: &Target, object: &DynamicObject) -> Option<String> {
    let Some(test) = config.ready_tests.get(&Config::key(kind)) else {
        return judge(config, kind, object).err();
    };
    if config.catching_panics("a readiness test", || test(object)) {
        return None;
    }
    // The author's test gives no reason, so the object's own message stands in.
    let ready = find_condition(&object.data["status"], "Ready");
    let message = ready.and_then(|condition| condition["message"].as_str());
    Some(message.unwrap_or_default().into())
}

fn ensure(is_met: bool, why_not: impl FnOnce() -> String) -> Verdict {
    if is_met { Ok(()) } else { Err(why_not()) }
}

/// The rules for every kind, and then those for the object's own.
fn judge(config: &Config, kind: &Target, object: &DynamicObject) -> Verdict {
    let status = &object.data["status"];
    let subject = Subject { generation: object.metadata.generation, spec: &object.data["spec"], status };
    ensure(object.metadata.deletion_timestamp.is_none(), || "it is being deleted".into())?;
    ensure(subject.is_current(status), || "its controller has not seen its latest spec".into())?;

    // Any operator that is built on this library says in its checkpoint where the object stands.
    let checkpoint = &status["lifecycle"];
    if checkpoint["store"].is_string() {
        return ensure(is_ready_by_checkpoint(checkpoint, object), String::new);
    }
    let is_managed_here = config.find_kind(kind.group(), &kind.kind).is_some();
    if is_managed_here {
        return subject.require("Ready");
    }
    subject.forbid("Stalled", "True")?;
    subject.forbid("Reconciling", "True")?;
    subject.judge_by_kind(config, kind)
}

fn is_ready_by_checkpoint(checkpoint: &Value, object: &DynamicObject) -> bool {
    let metadata = &object.metadata;
    // A checkpoint that came with a backup has another UID, and perhaps a higher generation.
    let is_of_this_object = checkpoint["uid"].as_str().is_none_or(|uid| metadata.uid.as_deref() == Some(uid));
    let is_of_this_spec = checkpoint["generation"] == metadata.generation.unwrap_or(0);
    is_of_this_object && is_of_this_spec && checkpoint["state"] == "Ready"
}

/// A condition in words: `Failed is True: BackoffLimitExceeded: Job has reached the specified backoff limit`.
fn describe(condition: &Value) -> String {
    let text = |key: &str| condition[key].as_str().unwrap_or_default();
    let details = ["reason", "message"].map(text).into_iter().filter(|part| !part.is_empty());
    details.fold(format!("{} is {}", text("type"), text("status")), |all, part| format!("{all}: {part}"))
}

/// The rules of each kind.
impl Subject<'_> {
    fn judge_by_kind(&self, config: &Config, kind: &Target) -> Verdict {
        match (kind.group(), kind.kind.as_str()) {
            ("apps", "Deployment") => self.deployment(),
            ("apps", "ReplicaSet") => self
                .require_counts(&["replicas", "readyReplicas", "availableReplicas"], self.wanted_replicas()),
            ("apps", "StatefulSet") => self.stateful_set(),
            ("apps", "DaemonSet") => self.require_counts(
                &["updatedNumberScheduled", "numberAvailable", "numberReady"],
                self.count("desiredNumberScheduled"),
            ),
            ("batch", "Job") => {
                self.forbid("Failed", "True")?;
                self.require("Complete")
            }
            ("", "Pod") if self.status["phase"] == "Succeeded" => Ok(()),
            ("", "Pod") => self.require("Ready").map_err(|why| self.pod_trouble().unwrap_or(why)),
            ("", "Node") => self.require("Ready"),
            ("", "PersistentVolumeClaim") => {
                ensure(self.status["phase"] == "Bound", || "it is not bound".into())
            }
            ("apiextensions.k8s.io", _) => {
                self.forbid("NamesAccepted", "False")?;
                self.require("Established")
            }
            ("apiregistration.k8s.io", _) => self.require("Available"),
            ("gateway.networking.k8s.io" | "gateway.networking.x-k8s.io", name) => self.gateway_api(name),
            (group, _) if group.ends_with(".services.k8s.aws") => {
                self.forbid("ACK.Terminal", "True")?;
                self.forbid("ACK.Recoverable", "True")?;
                self.require(if self.has("Ready") { "Ready" } else { "ACK.ResourceSynced" })
            }
            ("trust.cert-manager.io" | "trust-manager.io", _) => self.require("Synced"),
            ("pkg.crossplane.io", "Provider" | "Configuration" | "Function") => {
                self.require("Installed")?;
                self.require("Healthy")
            }
            ("cluster.x-k8s.io", "Cluster" | "Machine" | "MachineDeployment") => {
                let has_only_available = self.has("Available") && !self.has("Ready");
                self.require(if has_only_available { "Available" } else { "Ready" })
            }
            _ => self.any_other_kind(config, kind),
        }
    }

    fn deployment(&self) -> Verdict {
        if let Some(progressing) = find_condition(self.status, "Progressing")
            && progressing["reason"] == "ProgressDeadlineExceeded"
        {
            return Err(describe(progressing));
        }
        let counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
        self.require_counts(&counts, self.wanted_replicas())
    }

    fn stateful_set(&self) -> Verdict {
        let wanted = self.wanted_replicas();
        self.require_counts(&["replicas", "readyReplicas"], wanted)?;
        let strategy = &self.spec["updateStrategy"];
        // The controller updates no Pod under this strategy, so there is no rollout to wait for.
        if strategy["type"] == "OnDelete" {
            return Ok(());
        }
        // The Pods below the partition keep their old revision.
        let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let due = wanted.saturating_sub(partition);
        let updated = self.count("updatedReplicas");
        ensure(updated >= due, || format!("updatedReplicas is {updated}, not {due}"))
    }

    /// Why a Pod is not Ready, where its status says more than its Ready condition does.
    fn pod_trouble(&self) -> Option<String> {
        if self.status["phase"] == "Failed" {
            return Some("it has failed".into());
        }
        if let Err(unscheduled) = self.forbid("PodScheduled", "False") {
            return Some(unscheduled);
        }
        let mut containers = ["initContainerStatuses", "containerStatuses"]
            .iter()
            .filter_map(|key| self.status[key].as_array())
            .flatten();
        containers.find_map(|container| {
            let name = container["name"].as_str()?;
            let reason = container["state"]["waiting"]["reason"].as_str()?;
            Some(format!("{name} waits: {reason}"))
        })
    }

    fn gateway_api(&self, kind: &str) -> Verdict {
        if kind == "GatewayClass" {
            self.require("Accepted")
        } else if kind == "Gateway" || kind.ends_with("ListenerSet") {
            self.forbid("Accepted", "False")?;
            self.require("Programmed")
        } else if kind.ends_with("Route") {
            let named_parents = self.spec["parentRefs"].as_array().map_or(1, Vec::len);
            self.require_acceptance("parents", named_parents)
        } else if kind.ends_with("Policy") {
            self.require_acceptance("ancestors", 1)
        } else {
            Ok(())
        }
    }

    /// The rule for a route or a policy, which has no conditions of its own. Each parent writes its
    /// conditions into the list `key`, and at least `least` parents must have done so.
    fn require_acceptance(&self, key: &str, least: usize) -> Verdict {
        let parents = self.status[key].as_array().map(Vec::as_slice).unwrap_or_default();
        for parent in parents {
            self.require_in(parent, "Accepted")?;
            if find_condition(parent, "ResolvedRefs").is_some() {
                self.require_in(parent, "ResolvedRefs")?;
            }
        }
        ensure(parents.len() >= least, || format!("{} of its {least} {key} have accepted it", parents.len()))
    }

    fn any_other_kind(&self, config: &Config, kind: &Target) -> Verdict {
        let is_of_crossplane = CROSSPLANE_FIELDS.iter().any(|key| self.spec.get(key).is_some());
        let will_get_ready =
            is_of_crossplane || GROUPS_WITH_READY.iter().any(|suffix| kind.group().ends_with(suffix));
        if self.has("Ready") || will_get_ready {
            let Err(why) = self.require("Ready") else { return Ok(()) };
            // Crossplane keeps the error in this condition, so it is the better reason.
            self.forbid("Synced", "False")?;
            return Err(why);
        }
        // A kind with a status subresource has a controller, which has not seen this object yet.
        if self.status.is_null() && config.has_status.lock().get(&Config::key(kind)) == Some(&true) {
            return Err("it has no status yet".into());
        }
        self.forbid("Available", "False")
    }
}

/// The tests that the rules are made of.
impl Subject<'_> {
    /// Whether `part`, which is a status or a condition, is about the latest spec or does not say.
    fn is_current(&self, part: &Value) -> bool {
        part["observedGeneration"].as_i64().is_none_or(|observed| Some(observed) >= self.generation)
    }

    fn has(&self, name: &str) -> bool {
        find_condition(self.status, name).is_some()
    }

    /// The condition `name` must be True, and about the latest spec.
    fn require(&self, name: &str) -> Verdict {
        self.require_in(self.status, name)
    }

    /// As [`Self::require`], in any `part` of the status that has conditions.
    fn require_in(&self, part: &Value, name: &str) -> Verdict {
        let condition =
            find_condition(part, name).ok_or_else(|| format!("it has no {name} condition yet"))?;
        ensure(condition["status"] == "True", || describe(condition))?;
        ensure(self.is_current(condition), || format!("its {name} condition is about an earlier spec"))
    }

    /// The condition `name` must be missing, or have another status than `bad`.
    fn forbid(&self, name: &str, bad: &str) -> Verdict {
        match find_condition(self.status, name) {
            Some(condition) if condition["status"] == bad => Err(describe(condition)),
            _ => Ok(()),
        }
    }

    fn wanted_replicas(&self) -> i64 {
        self.spec["replicas"].as_i64().unwrap_or(1)
    }

    /// A count in status. The API server leaves out one that is zero.
    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    /// Each of the counts in `fields` must be `wanted`.
    fn require_counts(&self, fields: &[&str], wanted: i64) -> Verdict {
        // In an empty status every count is zero, which could pass for the wanted one.
        ensure(self.status["observedGeneration"].is_number(), || "its controller has not seen it".into())?;
        for field in fields {
            let count = self.count(field);
            if count != wanted {
                // This condition says why Pods are missing, so it is the better reason.
                self.forbid("ReplicaFailure", "True")?;
                return Err(format!("{field} is {count}, not {wanted}"));
            }
        }
        Ok(())
    }
}
