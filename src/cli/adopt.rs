//! `adopt`. It only sets an annotation, and the operator decides.

use crate::annotations;
use anyhow::{Context, bail};
use serde_json::json;

use super::{
    args::{Adopt, DryRun, Flags, Names},
    cluster::Cluster,
    control::{check_managed, connect},
    exit::{Exit, Usage},
    found::Found,
    output::safe,
    streams::say,
};

pub fn inherited(found: &Found) -> Option<&str> {
    // A checkpoint that has come with a backup speaks of what the earlier object was to the resource.
    found.life.as_ref().filter(|_| found.is_own())?.inherited_id()
}

async fn all_inherited(cluster: &Cluster<'_>, names: &Names) -> anyhow::Result<Vec<Found>> {
    let (heirs, others): (Vec<_>, Vec<_>) =
        cluster.fleet(names.only_kind("--all")?).await?.into_iter().partition(|one| inherited(one).is_some());
    let has_earlier_seed = |found: &&Found| {
        let seed = found.object.metadata.annotations.as_ref().and_then(|all| all.get(annotations::IDENTITY));
        seed.is_some_and(|seed| *seed != found.id.uid)
    };
    let unknown = others.iter().filter(has_earlier_seed).filter(|found| !found.is_ready()).count();
    if unknown > 0 {
        say!(
            "warning: {unknown} with an earlier object's identity are not Ready, and may yet inherit: run this again later"
        );
    }
    Ok(heirs)
}

pub async fn run(flags: &Flags, args: &Adopt) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let change = &args.change;
    let targets = match change.targets.all {
        true => all_inherited(&cluster, &change.targets.names).await?,
        false => cluster.select(&change.targets).await?,
    };
    check_managed(&cluster, &targets, change).await?;
    if args.id.is_some() && targets.len() > 1 {
        bail!(Usage("--id is for one object".into()));
    }
    let mut pairs = Vec::new();
    for found in &targets {
        let nothing = || format!("{} has inherited nothing: name a resource with --id", found.id);
        pairs.push((found, args.id.as_deref().or(inherited(found)).with_context(nothing)?));
    }
    for (found, id) in &pairs {
        cluster
            .annotate(found, json!({annotations::ADOPT: id, annotations::ADOPTED: null}), change.dry_run)
            .await?;
    }
    let items: Vec<_> = pairs.iter().map(|(found, id)| json!({"resource": found.id, "id": id})).collect();
    let verb = if change.dry_run == DryRun::None { "will adopt" } else { "would adopt" };
    flags.show_named(&json!({"items": items}), targets.iter().map(|found| &*found.id), || {
        match pairs.as_slice() {
            [] => "Nothing here is inherited.\n".into(),
            pairs => {
                pairs.iter().map(|(found, id)| format!("{} {verb} {}\n", safe(&found.id), safe(id))).collect()
            }
        }
    })?;
    Ok(Exit::Done)
}
