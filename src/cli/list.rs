//! `list`: what is not Ready, paused or being deleted, grouped by cause.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    sync::Arc,
};

use crate::{
    State,
    lifecycle::Lifecycle,
    query::{Criteria, Overview, Problem, Query, Resource, explanation::Surroundings},
    store::ResourceId,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    args::{Flags, List},
    cluster::Cluster,
    exit::Exit,
    holder::{full_kind, note_age},
    names::kinds,
    output::{bold, in_scope, length, relative, safe, table, title},
    presence::Absent,
    source::Source,
    streams::say,
    watch::{self, View},
    why,
};

/// How many of a group that only wait or work are named, unless the output is wide.
const ROWS: usize = 10;
/// How many characters of a message are shown, unless the output is wide.
const MESSAGE: usize = 200;

/// All that one reading has found.
#[derive(Default)]
struct Fleet {
    overview: Overview,
    /// The objects that their status does not explain, by the heading that they are listed under.
    unexplained: BTreeMap<String, Vec<Arc<ResourceId>>>,
    /// What each status says beside its lifecycle, by UID. Only a cluster gives this.
    surroundings: HashMap<String, Surroundings>,
    absent: Absent,
}

/// Keeps those of `all` that have one of the `typed` kinds, and warns of a kind that none has.
async fn keep_kinds(flags: &Flags, all: &mut Vec<Resource>, typed: &str) -> anyhow::Result<()> {
    // A query knows plurals and groups, so one resource that it finds shows which kind is meant.
    let query = Query::from_statuses(all.clone());
    let sample_of = |kind: &str| query.resources(&Criteria::new().kind(kind).limit(1)).items.pop();
    let mut samples = Vec::new();
    for kind in kinds(typed) {
        let mut sample = sample_of(kind);
        if sample.is_none() {
            // It may be a short name, which only a cluster knows.
            sample = sample_of(&full_kind(flags, kind).await?);
        }
        match sample {
            Some(sample) => samples.push(sample.id),
            None => say!("warning: no resource here has the kind {}", safe(kind)),
        }
    }
    all.retain(|one| samples.iter().any(|id| id.group == one.id.group && id.kind == one.id.kind));
    Ok(())
}

impl Fleet {
    async fn from_source(flags: &Flags, source: &Source<'_>, typed: Option<&str>) -> anyhow::Result<Self> {
        let mut all = source.fleet(flags).await?;
        note_age(flags, all.iter());
        if let Some(typed) = typed {
            keep_kinds(flags, &mut all, typed).await?;
        }
        let mut criteria = Criteria::new();
        if let Some(namespace) = flags.chosen_namespace().await {
            criteria = criteria.namespace(namespace);
        }
        Ok(Self { overview: Query::from_statuses(all).overview(&criteria), ..Self::default() })
    }

    async fn from_cluster(cluster: &Cluster<'_>, typed: Option<&str>) -> anyhow::Result<Self> {
        let all = cluster.fleet(typed).await?;
        let mut fleet = Self { absent: Absent::among(cluster, &all).await, ..Self::default() };
        let mut resources = Vec::new();
        for found in all {
            if let Some(finalizers) = found.held_by_others() {
                let heading = format!("Being deleted, and held by the finalizers {finalizers}");
                fleet.unexplained.entry(heading).or_default().push(found.id);
            } else if !found.is_current() {
                let heading = "Not yet seen by an operator at this generation".to_owned();
                fleet.unexplained.entry(heading).or_default().push(found.id);
            } else {
                fleet.surroundings.insert(found.id.uid.clone(), found.surroundings().clone());
                resources.extend(found.resource());
            }
        }
        fleet.overview = Query::from_statuses(resources).overview(&Criteria::new());
        Ok(fleet)
    }

    fn total(&self) -> u64 {
        self.overview.total + self.unexplained.values().flatten().count() as u64
    }

    /// How many are not Ready, which includes all that are unexplained.
    fn not_ready(&self) -> u64 {
        self.overview.not_ready() + self.unexplained.values().flatten().count() as u64
    }

    /// The resources of every problem.
    fn members(&self) -> impl Iterator<Item = &Resource> {
        self.overview.problems.iter().flat_map(Problem::members)
    }

    fn data(&self) -> Value {
        let unknown = Surroundings::default();
        let group = |problem: &Problem| {
            let row = |Resource { id, lifecycle, .. }: &Resource| {
                why::data(id, Some(lifecycle), self.surroundings.get(&id.uid).unwrap_or(&unknown))
            };
            let mut group = json!(problem);
            group["heading"] = heading(problem).into();
            group["resources"] = problem.members().iter().map(row).collect();
            group
        };
        let unexplained = self.unexplained.iter().map(|(heading, ids)| {
            let resources = Vec::from_iter(ids.iter().map(|id| why::data(id, None, &unknown)));
            json!({"heading": heading, "cause": null, "size": ids.len(), "resources": resources})
        });
        let Overview { states, paused, deleting, problems, .. } = &self.overview;
        let groups = Vec::from_iter(problems.iter().map(group).chain(unexplained));
        json!({
            "total": self.total(), "notReady": self.not_ready(), "states": states,
            "paused": paused, "deleting": deleting, "groups": groups,
        })
    }

    /// The first line of the text.
    fn summary(&self, flags: &Flags) -> String {
        match self.total() {
            0 if flags.all_namespaces => "No resources found.\n".into(),
            0 => "No resources found in this namespace. -A looks in all.\n".into(),
            total => {
                let mut line = format!("{} of {total} not Ready.", self.not_ready());
                if self.overview.failing_checks > 0 {
                    write!(line, " {} Ready with a failing check.", self.overview.failing_checks).ok();
                }
                if self.overview.paused > 0 {
                    write!(line, " {} paused.", self.overview.paused).ok();
                }
                if self.overview.deleting > 0 {
                    write!(line, " {} being deleted.", self.overview.deleting).ok();
                }
                line + "\n"
            }
        }
    }

    fn text(&self, flags: &Flags) -> String {
        let mut out = self.summary(flags);
        for why in self.absent.all() {
            writeln!(out, "{} {}.", bold("No operator is running:"), safe(why)).ok();
        }
        for problem in &self.overview.problems {
            describe(flags, &mut out, problem);
        }
        for (heading, ids) in &self.unexplained {
            writeln!(out, "\n{}", bold(&safe(heading))).ok();
            rows(flags, &mut out, ids.iter().map(|id| (&**id, None)));
        }
        out
    }

    /// All whose change is news to someone who watches.
    fn gist(&self) -> String {
        // Why an operator is absent can include an age, so only their number is compared.
        let absent = self.absent.all().count();
        let mut gist = format!("{} {} {absent} {:?} ", self.total(), self.not_ready(), self.unexplained);
        for Resource { id, lifecycle: life } in self.members() {
            let causes =
                [life.root_cause(), life.latest_failure()].map(|cause| cause.map(|cause| &cause.fingerprint));
            write!(
                gist,
                "{} {causes:?} {:?} {} {}",
                id.uid,
                life.note(),
                life.is_paused(),
                life.is_deleting()
            )
            .ok();
        }
        gist
    }

    fn view(self, flags: &Flags) -> View {
        let unexplained = self.unexplained.values().flatten().cloned();
        View {
            // A fleet can be large, so only the form that will be printed is built.
            data: if flags.is_text() { Value::Null } else { self.data() },
            text: if flags.is_text() { self.text(flags) } else { String::new() },
            ids: self.members().map(|one| one.id.clone()).chain(unexplained).collect(),
            is_ready: self.not_ready() == 0,
            gist: self.gist(),
        }
    }
}

pub async fn run(flags: &Flags, args: &List) -> anyhow::Result<Exit> {
    let kind = args.kind.as_deref();
    if flags.names_source() {
        let read = async || Ok(Fleet::from_source(flags, &Source::given(flags)?, kind).await?.view(flags));
        return watch::show(flags, &args.mode, read).await;
    }
    let cluster = Cluster::connect(flags).await?;
    watch::show(flags, &args.mode, async || Ok(Fleet::from_cluster(&cluster, kind).await?.view(flags))).await
}

fn heading(problem: &Problem) -> String {
    let Some(cause) = &problem.cause else { return problem.title.clone() };
    format!("{} (cause {})", title(cause), safe(String::from_iter(problem.id.chars().take(8))))
}

/// Appends one problem: its heading, its fields and its resources.
fn describe(flags: &Flags, out: &mut String, problem: &Problem) {
    writeln!(out, "\n{}{}", bold(&safe(heading(problem))), in_scope(&problem.scope)).ok();

    let mut extent = format!("{} for {}", problem.size, length(problem.since, Timestamp::now()));
    let breakdown = problem.breakdown();
    if !breakdown.is_empty() {
        write!(extent, ": {breakdown}").ok();
    }
    flags.field(out, if problem.ready == 0 { "Holds up" } else { "Concerns" }, extent);

    if let Some(cause) = &problem.cause {
        flags.field(out, problem.cause_label(), flags.brief(&cause.message, MESSAGE));
    }
    for (label, text) in problem.details() {
        flags.field(out, label, flags.brief(text, 2 * MESSAGE));
    }
    flags.next_step(out, problem.next_step.as_ref());
    rows(flags, out, problem.members().iter().map(|one| (&*one.id, Some(&*one.lifecycle))));
}

/// Whether a resource is listed however long its group is.
fn needs_attention(life: &Lifecycle) -> bool {
    life.root_cause().is_some() || life.is_paused() || life.is_deleting()
}

/// Appends a table of all that need attention, and the first few of the others.
fn rows<'a>(
    flags: &Flags,
    out: &mut String,
    all: impl Iterator<Item = (&'a ResourceId, Option<&'a Lifecycle>)>,
) {
    let limit = flags.limit_unless_wide(ROWS);
    let mut shown = Vec::new();
    let mut others: usize = 0;
    for (id, life) in all {
        if !life.is_some_and(needs_attention) {
            others += 1;
            if others > limit {
                continue;
            }
        }
        shown.push(row(id, life));
    }
    *out += &textwrap::indent(&table(&["NAMESPACE", "NAME", "STATE", "NEXT ATTEMPT"], shown), "  ");
    let hidden = others.saturating_sub(limit);
    if hidden > 0 {
        writeln!(out, "  … and {hidden} more, none of them failing: -o wide shows them").ok();
    }
}

fn row(id: &ResourceId, life: Option<&Lifecycle>) -> Vec<String> {
    let state = life.map_or(State::Pending, Lifecycle::state);
    let deleting = if life.is_some_and(Lifecycle::is_deleting) { ", deleting" } else { "" };
    let next_attempt = if life.is_some_and(Lifecycle::is_paused) {
        "paused".into()
    } else {
        life.and_then(Lifecycle::next_attempt_at).map_or("-".into(), relative)
    };
    vec![
        safe(id.namespace.as_deref().unwrap_or("-")),
        safe(format!("{}/{}", id.kind.to_lowercase(), id.name)),
        format!("{state}{deleting}"),
        next_attempt,
    ]
}
