//! A reconciler that leaves its children to the library, and has a second release.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::ResourceExt;
use kube_rearm::{
    Attempt, Failure, KindOptions, Operator, Progress, Reconciler, Status, async_trait, testing::Scenario,
};
use serde_json::{from_value, json};

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "Shop", namespaced, status = "Status")]
pub struct ShopSpec {
    tier: Tier,
    banner: Option<String>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum Tier {
    Free,
    Paid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    IgnoresAFailedApply,
    PrunesNothing,
    PutsThePasswordInThePods,
    CopiesTheSecretOnce,
    UpgradeChangesTheSelector,
    NeverRestartsThePods,
    IsReadyBeforeThePods,
    HasOneNameForEveryBanner,
}

struct Shops {
    release: u32,
    bug: Option<Bug>,
}

#[async_trait]
impl Reconciler for Shops {
    type Resource = Shop;

    async fn reconcile(&self, shop: &Shop, attempt: &Attempt) -> Result<Progress, Failure> {
        let (name, has) = (shop.name_any(), |bug| self.bug == Some(bug));
        let mut login = attempt.require::<Secret>("login").await?.data;
        if has(Bug::CopiesTheSecretOnce)
            && let Some(copy) = attempt.read::<Secret>(name.as_str()).await?
        {
            login = copy.data;
        }
        attempt.apply::<Secret>(&from_value(json!({"metadata": {"name": name}, "data": login}))?).await?;
        let mut digest = DefaultHasher::new();
        json!(login).to_string().hash(&mut digest);
        let notes = (!has(Bug::NeverRestartsThePods)).then(|| json!({"login": digest.finish().to_string()}));

        if let Some(banner) = &shop.spec.banner {
            // The second release has another name for it.
            let prefix = if has(Bug::HasOneNameForEveryBanner) { "the" } else { &name };
            let metadata = json!({"name": format!("{prefix}-banner-{}", self.release)});
            let applied = attempt
                .apply::<ConfigMap>(&from_value(json!({"metadata": metadata, "data": {"text": banner}}))?)
                .await;
            if !has(Bug::IgnoresAFailedApply) {
                applied?;
            }
        }

        let password = match has(Bug::PutsThePasswordInThePods) {
            true => {
                json!({"name": "PASSWORD", "value": String::from_utf8_lossy(&login.unwrap()["password"].0)})
            }
            false => {
                json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}})
            }
        };
        let env = json!([password, {"name": "TIER", "value": shop.spec.tier}]);
        let container = json!({"name": "shop", "image": format!("shop:{}", self.release), "env": env});
        let label = if has(Bug::UpgradeChangesTheSelector) {
            format!("shop-{}", self.release)
        } else {
            "shop".into()
        };
        let template = json!({"metadata": {"annotations": notes}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"app": label}}, "template": template});
        let pods = attempt
            .apply::<Deployment>(&from_value(json!({"metadata": {"name": name}, "spec": spec}))?)
            .await?;
        if !pods.ready && !has(Bug::IsReadyBeforeThePods) {
            return Ok(Progress::in_progress(
                "RollingOut",
                "its pods are starting",
                Duration::from_secs(600),
            ));
        }
        Ok(Progress::Ready)
    }
}

pub fn login() -> Secret {
    from_value(json!({"metadata": {"name": "login"}, "stringData": {"username": "postgres", "password": "hunter22"}})).unwrap()
}

pub fn scenario(bug: Option<Bug>) -> Scenario {
    let release = move |release| {
        let options = KindOptions::new();
        let options = if bug == Some(Bug::PrunesNothing) { options } else { options.prune_children() };
        Operator::new().manage_with(Shops { release, bug }, options)
    };
    let shop = Shop::new("shop", ShopSpec { tier: Tier::Free, banner: Some("open".into()) });
    Scenario::new(move |_| release(1)).upgrade(move |_| release(2)).object(&login()).object(&shop)
}
