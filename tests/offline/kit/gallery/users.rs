//! A plain reconciler for a database's users, whose passwords come from a Secret. It has a second release.

use k8s_openapi::api::core::v1::Secret;
use kube_rearm::{
    Attempt, Failure, Operator, Progress, Reconciler, Status, async_trait,
    testing::{Cloud, Scenario, World},
};
use serde_json::{Value, json};

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "User", namespaced, status = "UserStatus")]
pub struct UserSpec {
    admin: bool,
    limit: Option<u32>,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct UserStatus {
    url: Option<String>,
    #[serde(flatten)]
    rearm: Status,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    NeverRotates,
    PutsThePasswordInStatus,
    LogsThePassword,
    NeverRevokesAdmin,
    KeepsARemovedLimit,
    UpgradeForgetsTheOldTag,
}

struct Users {
    cloud: Cloud,
    release: u32,
    bug: Option<Bug>,
}

fn id(user: &Value) -> &str {
    user["id"].as_str().unwrap()
}

impl Users {
    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    async fn find(&self, attempt: &Attempt) -> Result<Option<Value>, Failure> {
        let oldest = if self.has(Bug::UpgradeForgetsTheOldTag) { self.release } else { 1 };
        let tags = Vec::from_iter((oldest..=self.release).map(|release| tag(release, attempt)));
        self.cloud.find(|user| tags.contains(&user["tag"])).await
    }
}

fn tag(release: u32, attempt: &Attempt) -> Value {
    json!(format!("v{release}/{}", attempt.identity().unwrap()))
}

#[async_trait]
impl Reconciler for Users {
    type Resource = User;

    async fn reconcile(&self, user: &User, attempt: &Attempt) -> Result<Progress, Failure> {
        let login = attempt.require::<Secret>("login").await?.data.unwrap_or_default();
        let password = String::from_utf8_lossy(&login["password"].0);
        // The cloud never has the password itself, so no search for that could tell a missed rotation.
        let verifier =
            password.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        let mut wanted = json!({"admin": user.spec.admin, "limit": user.spec.limit, "verifier": verifier});
        match self.find(attempt).await? {
            None => {
                if self.has(Bug::LogsThePassword) {
                    tracing::info!(%password, "creating the user");
                }
                wanted["tag"] = tag(self.release, attempt);
                self.cloud.create(wanted).await?;
            }
            Some(found) => {
                let mut changes = wanted.as_object().unwrap().clone();
                changes.retain(|field, value| {
                    let is_passed_over = match field.as_str() {
                        "verifier" => self.has(Bug::NeverRotates),
                        "admin" => self.has(Bug::NeverRevokesAdmin) && *value == false,
                        _ => self.has(Bug::KeepsARemovedLimit) && value.is_null(),
                    };
                    found[field] != *value && !is_passed_over
                });
                if !changes.is_empty() {
                    self.cloud.update(id(&found), changes.into()).await?;
                }
            }
        }
        let secret =
            if self.has(Bug::PutsThePasswordInStatus) { format!(":{password}") } else { String::new() };
        attempt.set_status(UserStatus {
            url: Some(format!("postgres://postgres{secret}@db")),
            ..Default::default()
        });
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, _: &User, attempt: &Attempt) -> Result<Progress, Failure> {
        if let Some(found) = self.find(attempt).await? {
            self.cloud.delete(id(&found)).await?;
        }
        Ok(Progress::Ready)
    }
}

pub fn scenario(bug: Option<Bug>) -> Scenario {
    let release = move |release| {
        move |world: &World| {
            Operator::new().manage(Users { cloud: Cloud::of(world).kind("user"), release, bug })
        }
    };
    let user = User::new("app", UserSpec { admin: false, limit: None });
    Scenario::new(release(1)).upgrade(release(2)).object(&super::shops::login()).object(&user)
}
