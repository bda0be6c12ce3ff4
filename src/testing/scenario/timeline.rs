//! A run as people read it: each step, with the calls and events that followed.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    lifecycle::{Event, Fact, Target, time::elapsed},
    testing::{
        Object, Simulator, Step, Violation,
        hazard::Hazard,
        ledger::{Access, Call},
    },
    text::cut,
};

/// How many lines that do not stand out are shown at each end of what followed one step.
const AT_EACH_END: usize = 4;
/// How many lines that stand out are shown, at most, between those ends.
const MOST_NOTABLE: usize = 12;

struct Line {
    at: Timestamp,
    text: String,
    /// A write, or a call that a fault struck.
    is_notable: bool,
}

pub(super) struct Timeline {
    start: Timestamp,
    /// The lines, in parts that each begin with a step.
    parts: Vec<Vec<Line>>,
    /// The sequence number of the last event shown, by store and UID.
    events_shown: BTreeMap<(String, String), u64>,
    /// The version of each object that was last applied.
    applied: BTreeMap<Target, Object>,
    calls_shown: usize,
    child_writes_shown: usize,
}

fn line_of(call: &Call) -> Line {
    let by = call.by.as_ref().map_or("no attempt".into(), ToString::to_string);
    let fault = match call.struck {
        Some(Hazard::LostReply) => ", and the reply is lost",
        Some(Hazard::LateCall) => ", and it lands later",
        Some(Hazard::FailedCall) => " (a fault)",
        _ => "",
    };
    let text = format!("    {by}: > {} -> {}{fault}", call.what, call.answer);
    Line { at: call.at, text, is_notable: call.access == Access::Write || call.struck.is_some() }
}

/// Whether an event is worth a line. The calls themselves are shown, so the actions that record them
/// would say it all twice.
fn is_telling(event: &Event) -> bool {
    let is_routine = matches!(event.0, Fact::Observed { .. } | Fact::Started { .. });
    !is_routine && !event.is_internal() && event.action().is_none()
}

/// Shortens one part to its two ends and its first notable lines.
fn abridge(lines: Vec<Line>) -> Vec<Line> {
    let count = lines.len();
    let mut notable_so_far = 0;
    let mut kept = Vec::new();
    let mut left_out = Vec::new();
    for (index, line) in lines.into_iter().enumerate() {
        notable_so_far += usize::from(line.is_notable);
        // The line at index 0 is the step itself.
        let is_near_an_end = index <= AT_EACH_END || index + AT_EACH_END >= count;
        let stands_out = line.is_notable && notable_so_far <= MOST_NOTABLE;
        if is_near_an_end || stands_out {
            kept.extend(summarise(std::mem::take(&mut left_out)));
            kept.push(line);
        } else {
            left_out.push(line);
        }
    }
    debug_assert!(left_out.is_empty(), "the last line is always kept");
    kept
}

/// One line in the place of these, unless they are so few that they may as well be shown.
fn summarise(lines: Vec<Line>) -> Vec<Line> {
    if lines.len() < 3 {
        return lines;
    }
    vec![Line { at: lines[0].at, text: format!("    … {} more", lines.len()), is_notable: false }]
}

impl Timeline {
    pub fn new(start: Timestamp) -> Self {
        Self {
            start,
            parts: Vec::new(),
            events_shown: BTreeMap::new(),
            applied: BTreeMap::new(),
            calls_shown: 0,
            child_writes_shown: 0,
        }
    }

    /// Begins the part for a step. An edit is shown as what it changes, which a long spec would hide.
    pub fn begin_step(&mut self, sim: &Simulator, step: &Step) {
        let mut text = step.to_string();
        if let Step::Apply(object) = step
            && let Some(earlier) = self.applied.insert(object.target.clone(), object.clone())
            && sim.uid(object).is_some()
            && let Some(change) = object.patch_from(&earlier).get("spec")
        {
            text = format!("edit {} {}", object.target, cut(&change.to_string(), 160));
        }
        self.begin_part(sim, text);
    }

    /// Begins a part, with a line that says what is about to be done.
    pub fn begin_part(&mut self, sim: &Simulator, text: String) {
        self.catch_up(sim);
        self.parts.push(vec![Line { at: sim.now(), text, is_notable: false }]);
    }

    /// Adds to the present part the calls, the writes of children and the events that are new.
    fn catch_up(&mut self, sim: &Simulator) {
        let objects = sim.objects.lock();
        let ledger = sim.world().ledger.lock();
        let mut new: Vec<_> = ledger.calls.iter().skip(self.calls_shown).map(line_of).collect();
        self.calls_shown = ledger.calls.len();
        for write in &objects.journal.writes[self.child_writes_shown..] {
            let text = format!("    {}: {}", write.by, write.describe());
            new.push(Line { at: write.at, text, is_notable: true });
        }
        self.child_writes_shown = objects.journal.writes.len();
        for (id, life) in sim.store.resources() {
            let log = (sim.store.id().into(), id.uid.clone());
            let shown = self.events_shown.insert(log, life.sequence).unwrap_or(0);
            if shown >= life.sequence {
                continue;
            }
            for record in sim.store.records(&id.uid).unwrap_or_default() {
                if record.sequence > shown && is_telling(&record.event) {
                    new.push(Line {
                        at: record.at,
                        text: format!("    {id}: {}", record.event),
                        is_notable: false,
                    });
                }
            }
        }
        new.sort_by_key(|line| line.at);
        if let Some(part) = self.parts.last_mut() {
            part.append(&mut new);
        }
    }

    /// The timeline as text. It ends where the rule broke, if that is known.
    pub fn end(mut self, sim: &Simulator, broke_at: Option<Timestamp>, violation: &Violation) -> String {
        self.catch_up(sim);
        let end = broke_at.unwrap_or(sim.now());
        for part in &mut self.parts {
            part.retain(|line| line.at <= end);
        }
        let last = Line { at: end, text: format!("broken: {}", violation.rule), is_notable: true };
        let print = |Line { at, text, .. }| {
            let ms = elapsed(self.start, at).as_millis();
            format!(
                "{:>4}:{:02}:{:02}.{:03}  {text}\n",
                ms / 3_600_000,
                ms / 60_000 % 60,
                ms / 1000 % 60,
                ms % 1000
            )
        };
        self.parts.into_iter().flat_map(abridge).chain([last]).map(print).collect()
    }
}
