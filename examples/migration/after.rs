//! An operator for `Site`. `--crd` prints its CRD.

mod site;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{Client, CustomResourceExt};
use kube_rearm::{Attempt, Failure, KindOptions, Operator, Progress};
use site::{FINALIZER, Site};

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct SiteStatus {
    serving: i32,
    #[serde(flatten)]
    rearm: kube_rearm::Status,
}

struct Sites(Client);

#[kube_rearm::async_trait]
impl kube_rearm::Reconciler for Sites {
    type Resource = Site;

    async fn reconcile(&self, site: &Site, attempt: &Attempt) -> Result<Progress, Failure> {
        let serving = site.apply_children(&self.0).await?;
        attempt.set_status(SiteStatus { serving, ..Default::default() });
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, site: &Site, _: &Attempt) -> Result<Progress, Failure> {
        Ok(site.unlist(&self.0).await.map(|()| Progress::Ready)?)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|argument| argument == "--crd") {
        println!("{}", serde_json::to_string_pretty(&Site::crd())?);
        return Ok(());
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let client = Client::try_default().await?;
    let options =
        KindOptions::new().disposable().finalizer(FINALIZER).owns::<ConfigMap>().owns::<Deployment>();
    Operator::from_env()?.client(client.clone()).manage_with(Sites(client), options).run().await?;
    Ok(())
}
