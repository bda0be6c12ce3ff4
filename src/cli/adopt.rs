//! `adopt`. It only sets an annotation, and the operator decides.

use crate::annotations;
use anyhow::bail;
use kube::ResourceExt;
use serde_json::json;

use super::{
    args::{Adopt, Flags},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    guard::{check_managed, connect},
    names::Names,
    output::safe,
    streams::say,
};

/// The id of the outside resource that the object has inherited, until someone confirms it.
pub fn inherited(found: &Found) -> Option<&str> {
    // A checkpoint that has come with a backup speaks of what the earlier object was to the resource.
    if !found.is_own() {
        return None;
    }
    found.life.as_ref()?.inherited_id()
}

/// Whether the object's seed is another object's UID, as after a restore.
fn has_earlier_seed(found: &Found) -> bool {
    found.object.annotations().get(annotations::IDENTITY).is_some_and(|seed| *seed != found.id.uid)
}

/// The objects that `--all` stands for: each that has inherited a resource.
async fn all_inherited(cluster: &Cluster<'_>, names: &Names) -> anyhow::Result<Vec<Found>> {
    let fleet = cluster.fleet(names.only_kind("--all")?).await?;
    let (inheriting, others): (Vec<_>, Vec<_>) = fleet.into_iter().partition(|one| inherited(one).is_some());
    let unknown = others.iter().filter(|found| has_earlier_seed(found) && !found.is_ready()).count();
    if unknown > 0 {
        say!(
            "warning: {unknown} with an earlier object's identity are not Ready, and may yet inherit: run this again later"
        );
    }
    Ok(inheriting)
}

pub async fn run(flags: &Flags, args: &Adopt) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let change = &args.change;
    let targets = if change.targets.all {
        all_inherited(&cluster, &change.targets.names).await?
    } else {
        cluster.select(&change.targets).await?
    };
    check_managed(&cluster, &targets, change).await?;
    if args.id.is_some() && targets.len() > 1 {
        bail!(Usage("--id is for one object".into()));
    }

    // Every id is settled before any object is changed, so that one without an id changes nothing.
    let mut requests = Vec::new();
    for found in &targets {
        let Some(id) = args.id.as_deref().or(inherited(found)) else {
            bail!("{} has inherited nothing: name a resource with --id", found.id);
        };
        requests.push((found, id));
    }
    let mut adoptions = Vec::new();
    for (found, id) in requests {
        // The echo of an earlier adoption, which a backup carries, would make this request look handled.
        let request = json!({annotations::ADOPT: id, annotations::ADOPTED: null});
        if cluster.annotate(found, request, change.dry_run, cluster.if_gone(change)).await? {
            adoptions.push((found, id));
        }
    }

    let items: Vec<_> = adoptions.iter().map(|(found, id)| json!({"resource": found.id, "id": id})).collect();
    let verb = if change.is_dry_run() { "would adopt" } else { "will adopt" };
    flags.show_named(&json!({"items": items}), adoptions.iter().map(|(found, _)| &*found.id), || {
        if adoptions.is_empty() {
            return "Nothing here is inherited.\n".into();
        }
        adoptions.iter().map(|(found, id)| format!("{} {verb} {}\n", safe(&found.id), safe(id))).collect()
    })?;
    Ok(Exit::Done)
}
