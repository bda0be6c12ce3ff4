//! The test with which docs/testing.md begins.

use k8s_openapi::api::core::v1::ConfigMap;
use kube_rearm::{Attempt, Failure, Operator, Progress, Reconciler, Status, async_trait, testing::Scenario};

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "example.io", version = "v1", kind = "Site", namespaced, status = "Status")]
struct SiteSpec {
    banner: Option<String>,
}

struct Sites;

#[async_trait]
impl Reconciler for Sites {
    type Resource = Site;

    async fn reconcile(&self, site: &Site, attempt: &Attempt) -> Result<Progress, Failure> {
        if let Some(text) = &site.spec.banner {
            let name = &site.metadata.name;
            let banner = serde_json::json!({"metadata": {"name": name}, "data": {"text": text}});
            attempt.apply::<ConfigMap>(&serde_json::from_value(banner)?).await?;
        }
        Ok(Progress::Ready)
    }
}

#[test]
fn the_manual_shows_this_reconciler_and_its_report() {
    let manual = include_str!("../../../docs/testing.md");
    let source = include_str!("first.rs");
    crate::assert_has!(
        manual,
        source[source.find("use k8s").unwrap()..source.find("#[test]").unwrap()].trim()
    );
    let scenario = Scenario::new(|_| Operator::new().manage(Sites)).regressions(None);
    let found = scenario.object(&Site::new("web", SiteSpec { banner: None })).check().unwrap_err();
    crate::assert_has!(manual, found.to_string().replace(found.as_test(), "").trim());
}
