//! `list`: what is not at rest, grouped by cause.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    sync::Arc,
};

use crate::{
    Checkpoint, State,
    lifecycle::Lifecycle,
    query::{Criteria, Overview, Problem, ProblemKind, Query, Resource},
    store::ResourceId,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    args::{Flags, List, kinds},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    holder::{full_kind, note_age},
    output::{bold, length, relative, safe, table},
    presence::Absent,
    source::Source,
    streams::say,
    watch::{self, View},
    why,
};

/// How many of a group that only wait or work are named, unless the output is wide.
const ROWS: usize = 10;

#[derive(Default)]
struct Fleet {
    overview: Overview,
    /// The objects of which no status says how they stand, by what is the matter with them.
    unseen: BTreeMap<String, Vec<Arc<ResourceId>>>,
    /// By UID.
    checkpoints: HashMap<String, Checkpoint>,
    absent: Absent,
}

impl Fleet {
    async fn from_source(flags: &Flags, source: &Source<'_>, typed: Option<&str>) -> anyhow::Result<Self> {
        let mut all = source.fleet(flags).await?;
        note_age(flags, all.iter());
        if let Some(typed) = typed {
            let query = Query::from_statuses(all.clone());
            let (sample, mut chosen) =
                (|kind: &str| query.resources(&Criteria::new().kind(kind).limit(1)).items.pop(), Vec::new());
            for kind in kinds(typed) {
                let found = match sample(kind) {
                    None => sample(&full_kind(flags, kind).await?),
                    found => found,
                };
                if found.is_none() {
                    say!("warning: no resource here has the kind {}", safe(kind));
                }
                chosen.extend(found.map(|one| one.id));
            }
            all.retain(|one| chosen.iter().any(|id| (&id.group, &id.kind) == (&one.id.group, &one.id.kind)));
        }
        let criteria = flags.chosen_namespace().await.into_iter().fold(Criteria::new(), Criteria::namespace);
        Ok(Self { overview: Query::from_statuses(all).overview(&criteria), ..Self::default() })
    }

    async fn from_cluster(cluster: &Cluster<'_>, typed: Option<&str>) -> anyhow::Result<Self> {
        let all = cluster.fleet(typed).await?;
        let (mut fleet, mut resources) =
            (Self { absent: Absent::among(cluster, &all).await, ..Self::default() }, Vec::new());
        for found in all {
            let matter = match (found.held_by_others(), found.is_current()) {
                (Some(finalizers), _) => format!("Being deleted, and held by the finalizers {finalizers}"),
                (None, false) => "Not yet seen by an operator at this generation".into(),
                (None, true) => {
                    let Found { id, life, checkpoint, .. } = found;
                    fleet.checkpoints.extend(checkpoint.map(|checkpoint| (id.uid.clone(), checkpoint)));
                    resources.extend(life.map(|life| Resource::new(id, life)));
                    continue;
                }
            };
            fleet.unseen.entry(matter).or_default().push(found.id);
        }
        fleet.overview = Query::from_statuses(resources).overview(&Criteria::new());
        Ok(fleet)
    }

    /// In all, and those that are not Ready.
    fn counts(&self) -> (u64, u64) {
        let total = self.overview.total + self.unseen.values().flatten().count() as u64;
        (total, total - self.overview.states.get(&State::Ready).unwrap_or(&0))
    }

    fn data(&self) -> Value {
        let group = |problem: &Problem| {
            let row = |Resource { id, lifecycle, .. }: &Resource| {
                why::data(id, Some(lifecycle), self.checkpoints.get(&id.uid))
            };
            let mut group = json!(problem);
            (group["heading"], group["resources"]) =
                (heading(problem).into(), problem.members().iter().map(row).collect());
            group
        };
        let unseen = self.unseen.iter().map(|(heading, ids)| {
            json!({"heading": heading, "cause": null, "size": ids.len(), "resources": Vec::from_iter(ids.iter().map(|id| why::data(id, None, None)))})
        });
        let ((total, unready), Overview { states, paused, deleting, problems, .. }) =
            (self.counts(), &self.overview);
        let groups = Vec::from_iter(problems.iter().map(group).chain(unseen));
        json!({"total": total, "notReady": unready, "states": states, "paused": paused, "deleting": deleting, "groups": groups})
    }

    fn text(&self, flags: &Flags) -> String {
        let flagged = [(self.overview.paused, "paused"), (self.overview.deleting, "being deleted")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let mut out = match self.counts() {
            (0, _) if flags.all_namespaces => "No resources found.\n".into(),
            (0, _) => "No resources found in this namespace. -A looks in all.\n".into(),
            (total, unready) => format!(
                "{unready} of {total} not Ready.{}\n",
                String::from_iter(flagged.map(|(count, what)| format!(" {count} {what}.")))
            ),
        };
        out.extend(
            self.absent.all().map(|why| format!("{} {}.\n", bold("No operator is running:"), safe(why))),
        );
        for problem in &self.overview.problems {
            describe(flags, &mut out, problem);
        }
        for (heading, ids) in &self.unseen {
            writeln!(out, "\n{}", bold(&safe(heading))).ok();
            rows(flags, &mut out, ids.iter().map(|id| (&**id, None)));
        }
        out
    }

    fn view(self, flags: &Flags) -> View {
        let members = || self.overview.problems.iter().flat_map(Problem::members);
        let news = |one: &Resource| {
            let life = &one.lifecycle;
            let causes =
                [life.root_cause(), life.latest_failure()].map(|cause| cause.map(|cause| &cause.fingerprint));
            format!("{} {causes:?} {:?} {} {}", one.id.uid, life.note(), life.is_paused(), life.is_deleting())
        };
        let absent = self.absent.all().count();
        View {
            data: if flags.is_text() { Value::Null } else { self.data() },
            text: if flags.is_text() { self.text(flags) } else { String::new() },
            ids: members().map(|one| one.id.clone()).chain(self.unseen.values().flatten().cloned()).collect(),
            is_ready: self.counts().1 == 0,
            gist: format!(
                "{:?} {absent} {:?} {}",
                self.counts(),
                self.unseen,
                String::from_iter(members().map(news))
            ),
        }
    }
}

pub async fn run(flags: &Flags, args: &List) -> anyhow::Result<Exit> {
    let kind = args.kind.as_deref();
    if flags.names_source() {
        let look = async || Ok(Fleet::from_source(flags, &Source::given(flags)?, kind).await?.view(flags));
        return watch::show(flags, &args.mode, look).await;
    }
    let cluster = Cluster::connect(flags).await?;
    watch::show(flags, &args.mode, async || Ok(Fleet::from_cluster(&cluster, kind).await?.view(flags))).await
}

fn heading(problem: &Problem) -> String {
    let Some(cause) = &problem.cause else { return problem.title.clone() };
    format!("{} (cause {})", super::output::title(cause), safe(String::from_iter(problem.id.chars().take(8))))
}

fn describe(flags: &Flags, out: &mut String, problem: &Problem) {
    let scope =
        if problem.scope.is_empty() { String::new() } else { format!(" in scope {}", safe(&problem.scope)) };
    writeln!(out, "\n{}{scope}", bold(&safe(heading(problem)))).ok();
    let parts = if problem.kind == ProblemKind::Failure {
        format!(": {} failing, {} waiting behind", problem.failing, problem.waiting)
    } else {
        String::new()
    };
    flags.field(
        out,
        "Holds up",
        format!("{} for {}{parts}", problem.size, length(problem.since, Timestamp::now())),
    );
    problem.cause.iter().for_each(|cause| flags.field(out, "Root cause", flags.brief(&cause.message, 200)));
    let held = problem.members().first().and_then(|first| {
        first.lifecycle.note().filter(|_| problem.kind == ProblemKind::Deletion).map(|note| (first, note))
    });
    held.iter().for_each(|(first, note)| flags.field(out, "Held", format!("{}: {note}", first.id)));
    for latest in &problem.latest {
        flags.field(
            out,
            "Latest",
            format!("for {}: {}", latest.resources, flags.brief(&latest.summary, 200)),
        );
    }
    flags.next_step(out, problem.next_step.as_ref());
    rows(flags, out, problem.members().iter().map(|one| (&*one.id, Some(&*one.lifecycle))));
}

fn rows<'a>(
    flags: &Flags,
    out: &mut String,
    all: impl Iterator<Item = (&'a ResourceId, Option<&'a Lifecycle>)>,
) {
    let (mut others, mut hidden) = (0, 0);
    let shown = all.filter(|(_, life)| {
        let needs_someone =
            life.is_some_and(|life| life.root_cause().is_some() || life.is_paused() || life.is_deleting());
        others += usize::from(!needs_someone);
        let is_shown = needs_someone || others <= ROWS || flags.is_wide();
        hidden += usize::from(!is_shown);
        is_shown
    });
    let rows = shown.map(|(id, life)| {
        let due = life.and_then(Lifecycle::next_attempt_at).map_or("-".into(), relative);
        let deleting = if life.is_some_and(Lifecycle::is_deleting) { ", deleting" } else { "" };
        vec![
            safe(id.namespace.as_deref().unwrap_or("-")),
            safe(format!("{}/{}", id.kind.to_lowercase(), id.name)),
            format!("{}{deleting}", life.map_or(State::Pending, Lifecycle::state)),
            if life.is_some_and(Lifecycle::is_paused) { "paused".into() } else { due },
        ]
    });
    *out += &textwrap::indent(&table(&["NAMESPACE", "NAME", "STATE", "NEXT ATTEMPT"], rows), "  ");
    if hidden > 0 {
        writeln!(out, "  … and {hidden} more, none of them failing: -o wide shows them").ok();
    }
}
