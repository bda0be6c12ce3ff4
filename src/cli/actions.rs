//! `actions`: what the operator has created, changed and deleted across the fleet.

use std::cmp::Reverse;

use anyhow::ensure;

use super::{
    args::{self, Flags},
    cluster::Cluster,
    exit::{Exit, Usage},
    holder::full_kind,
    names,
    output::{describe, paragraphs, safe, table, time},
    source::{Source, Unreached},
    streams::say,
};
use crate::query::{ActionEntry, Actions, Criteria};

/// How many characters of an action's changes are shown, unless the output is wide.
const CHANGES: usize = 100;

/// What the command line asks for, but for the kinds.
fn criteria(flags: &Flags, args: &args::Actions) -> anyhow::Result<Criteria> {
    Ok(Criteria {
        namespace: flags.given_namespace(),
        verb: args.verb,
        trigger: args.trigger,
        search: args.search.clone(),
        ..args.window.criteria()?
    })
}

async fn ask(flags: &Flags, source: &Source<'_>, args: &args::Actions) -> anyhow::Result<Vec<Actions>> {
    let criteria = criteria(flags, args)?;
    let limit = args.limit.get();
    let mut answers = Vec::new();
    for kind in names::kinds(args.kind.as_deref().unwrap_or_default()) {
        let mut answer = source.actions(&criteria.clone().kind(kind), limit).await?;
        if answer.items.is_empty() {
            // The kind may be a short name, which only a cluster knows.
            answer = source.actions(&criteria.clone().kind(full_kind(flags, kind).await?), limit).await?;
        }
        answers.push(answer);
    }
    if answers.is_empty() {
        answers.push(source.actions(&criteria, limit).await?);
    }
    Ok(answers)
}

/// Asks each operator that can be found. A status has no list of actions, so this fails if none answers.
async fn from_cluster(flags: &Flags, args: &args::Actions) -> anyhow::Result<Vec<Actions>> {
    let cluster = Cluster::connect(flags).await?;
    let mut answers = Vec::new();
    for address in Source::every_address(&cluster).await {
        let asked = async { ask(flags, &Source::discover(&cluster, Some(address)).await?, args).await };
        match asked.await {
            Ok(more) => answers.extend(more),
            Err(error) => say!("warning: one operator's actions are left out: {}", describe(&error)),
        }
    }
    if answers.is_empty() {
        return Err(anyhow::anyhow!("give --server, --store or --archive").context(Unreached(String::new())));
    }
    Ok(answers)
}

/// The answers as one, with its newest `limit` actions. Operators that share an archive all have the same ones.
fn merged(mut answers: Vec<Actions>, limit: usize) -> Actions {
    let mut all = answers.pop().unwrap_or_default();
    for answer in answers {
        all.coverage.join(answer.coverage);
        all.next = all.next.or(answer.next);
        let known = all.items.len();
        for entry in answer.items {
            if !all.items[..known].contains(&entry) {
                all.items.push(entry);
            }
        }
    }
    all.items.sort_by_key(|entry| Reverse(entry.at));
    if let Some(first_left_out) = all.items.get(limit) {
        all.next = Some(first_left_out.at.to_string());
    }
    all.items.truncate(limit);
    all
}

pub async fn run(flags: &Flags, args: &args::Actions) -> anyhow::Result<Exit> {
    ensure!(flags.selector.is_none(), Usage("history holds no labels, so `actions` takes no -l".into()));
    ensure!(
        !args.kind.as_ref().is_some_and(|typed| typed.contains('/')),
        Usage("`actions` takes a KIND at most: for one resource, use `history`".into())
    );
    // Bad usage is refused before any operator is asked.
    drop(criteria(flags, args)?);
    let answers = match Source::named(flags)? {
        Some(source) => ask(flags, &source, args).await?,
        None => from_cluster(flags, args).await?,
    };
    let actions = merged(answers, args.limit.get());

    flags.notice(&args.window.reading())?;
    let mut ids = Vec::from_iter(actions.items.iter().map(|entry| &*entry.resource));
    ids.sort();
    ids.dedup();
    let data = serde_json::json!({"items": actions.items, "more": actions.next.is_some(), "coverage": actions.coverage});
    flags.show_named(&data, ids, || text(flags, &actions))?;
    Ok(Exit::Done)
}

fn row(flags: &Flags, ActionEntry { resource, at, action, outcome }: &ActionEntry) -> Vec<String> {
    let mut changes = Vec::from_iter(action.fields.iter().map(ToString::to_string));
    changes.extend((action.more_fields > 0).then(|| format!("and {} more", action.more_fields)));
    vec![
        time(*at),
        safe(resource),
        safe(format!("{} {}", action.verb, action.subject())),
        action.trigger.to_string(),
        outcome.map_or("none yet".into(), |outcome| outcome.to_string()),
        flags.brief(changes.join(", "), CHANGES),
    ]
}

fn text(flags: &Flags, actions: &Actions) -> String {
    let mut out = flags.coverage(&actions.coverage);
    if actions.items.is_empty() {
        return out + &paragraphs(&actions.coverage.none("such actions"));
    }
    // Oldest first, as in a log, so that the newest stand above the prompt.
    let rows = actions.items.iter().rev().map(|entry| row(flags, entry));
    out += &table(&["TIME", "OBJECT", "ACTION", "TRIGGER", "OUTCOME", "CHANGES"], rows);
    if actions.next.is_some() {
        out += &format!(
            "These are the newest {}. For earlier ones, give --limit or --until.\n",
            actions.items.len()
        );
    }
    out
}
