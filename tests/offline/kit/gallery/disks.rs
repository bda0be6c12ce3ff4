//! A plain reconciler on a cloud that chooses ids, lags its reads and takes time over each write.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use kube_rearm::{
    Attempt, Failure, KindOptions, Operator, Progress, Reconciler, Status, async_trait,
    jiff::Timestamp,
    testing::{Cloud, Scenario},
};
use serde_json::{Value, json};

const LAG: Duration = Duration::from_secs(10);

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "Disk", namespaced, status = "Status")]
pub struct DiskSpec {
    size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    WritesAtEveryResync,
    NeverMendsDrift,
    NeverMakesAgain,
    IgnoresEdits,
    OwnsByUid,
    OwnsByName,
    CreatesWithoutALook,
    KeepsTheIdInMemory,
    TakesALaggingReadForAbsence,
    TakesAFailedReadForAbsence,
    IsReadyWhileItIsMade,
    LetsGoWhileDeletionRuns,
    LetsGoOnALaggingRead,
    LetsGoWhenDeletionFails,
}

struct Disks {
    cloud: Cloud,
    bug: Option<Bug>,
    ids: Mutex<BTreeMap<String, String>>,
}

fn wait() -> Result<Progress, Failure> {
    Ok(Progress::in_progress("Busy", "the cloud is at work", LAG))
}

fn id(disk: &Value) -> &str {
    disk["id"].as_str().unwrap_or_default()
}

/// The intent goes first, since neither the answer nor this process may last.
async fn write<T>(attempt: &Attempt, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    attempt.remember("wrote", "just now").await?;
    call.await
}

/// Whether a read may not yet show the last write. Its time is taken here, since `remember` can be slow.
fn reads_lag(attempt: &Attempt) -> Result<bool, Failure> {
    let Some(wrote) = attempt.remembered("wrote") else { return Ok(false) };
    let wrote: Timestamp = wrote.parse().unwrap_or(attempt.now());
    attempt.remember_soon("wrote", wrote.to_string())?;
    Ok(attempt.now() < wrote + LAG)
}

impl Disks {
    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn tag(&self, attempt: &Attempt) -> String {
        if self.has(Bug::OwnsByName) {
            return attempt.resource().name.clone();
        }
        let identity = attempt.identity().filter(|_| !self.has(Bug::OwnsByUid));
        identity.unwrap_or(attempt.idempotency_key().into())
    }

    async fn find(&self, attempt: &Attempt) -> Result<Option<Value>, Failure> {
        let tag = self.tag(attempt);
        let known = match self.bug {
            Some(Bug::CreatesWithoutALook) => attempt.remembered("id"),
            Some(Bug::KeepsTheIdInMemory) => self.ids.lock().unwrap().get(&tag).cloned(),
            _ => return self.cloud.find(|disk| disk["tag"] == tag).await,
        };
        let Some(id) = known else { return Ok(None) };
        self.cloud.get(&id).await
    }
}

#[async_trait]
impl Reconciler for Disks {
    type Resource = Disk;

    async fn reconcile(&self, disk: &Disk, attempt: &Attempt) -> Result<Progress, Failure> {
        let (size, tag) = (disk.spec.size, self.tag(attempt));
        if reads_lag(attempt)? && !self.has(Bug::TakesALaggingReadForAbsence) {
            return wait();
        }
        let found = match self.find(attempt).await {
            Err(_) if self.has(Bug::TakesAFailedReadForAbsence) => None,
            found => found?,
        };
        let applied = attempt.remembered("applied");
        match found {
            None if self.has(Bug::NeverMakesAgain) && applied.is_some() => {}
            None => {
                let made = write(attempt, self.cloud.create(json!({"size": size, "tag": tag}))).await?;
                self.ids.lock().unwrap().insert(tag, id(&made).into());
                attempt.remember_soon("id", id(&made))?;
                return wait();
            }
            Some(found) if found["busy"].is_string() && !self.has(Bug::IsReadyWhileItIsMade) => {
                return wait();
            }
            Some(_) if self.has(Bug::NeverMendsDrift) && applied == Some(size.to_string()) => {}
            Some(found) if found["size"] != size && !self.has(Bug::IgnoresEdits) => {
                attempt.remember("applied", "").await?;
                write(attempt, self.cloud.update(id(&found), json!({"size": size}))).await?;
                return wait();
            }
            Some(found) if self.has(Bug::WritesAtEveryResync) => {
                write(attempt, self.cloud.update(id(&found), json!({"size": size}))).await?;
            }
            Some(_) => {}
        }
        attempt.remember_soon("applied", size.to_string())?;
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, _: &Disk, attempt: &Attempt) -> Result<Progress, Failure> {
        if reads_lag(attempt)? && !self.has(Bug::LetsGoOnALaggingRead) {
            return wait();
        }
        let Some(found) = self.find(attempt).await? else { return Ok(Progress::Ready) };
        if found["busy"].is_string() {
            return wait();
        }
        match write(attempt, self.cloud.delete(id(&found))).await {
            Ok(()) if self.has(Bug::LetsGoWhileDeletionRuns) => Ok(Progress::Ready),
            Err(_) if self.has(Bug::LetsGoWhenDeletionFails) => Ok(Progress::Ready),
            deleted => deleted.and_then(|()| wait()),
        }
    }
}

pub fn scenario(bug: Option<Bug>) -> Scenario {
    let scenario = Scenario::new(move |world| {
        let cloud = Cloud::of(world).kind("disk").lag_reads(LAG).operations_take(3 * LAG);
        Operator::new()
            .manage_with(Disks { cloud, bug, ids: Mutex::default() }, KindOptions::new().with_identity())
    });
    [1, 2].iter().fold(scenario, |all, &size| all.object(&Disk::new("data", DiskSpec { size })))
}
