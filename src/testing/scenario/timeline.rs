//! A run as people read it: each step, with the calls and events that followed.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    lifecycle::{Event, Fact, time::elapsed},
    testing::{
        Simulator, Violation,
        hazard::Hazard,
        ledger::{Access, Call},
    },
};

/// How many lines that do not stand out are shown at each end of what followed one step.
const AT_EACH_END: usize = 4;
/// How many that do.
const MOST_NOTABLE: usize = 12;

struct Line {
    at: Timestamp,
    text: String,
    /// A write, or a call that a fault struck.
    is_notable: bool,
}

pub(super) struct Timeline {
    start: Timestamp,
    /// Each begins with a step.
    parts: Vec<Vec<Line>>,
    /// The last event shown, by store and UID.
    events_shown: BTreeMap<(String, String), u64>,
    calls_shown: usize,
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

/// The calls themselves are shown, so the actions that record them would say it all twice.
fn is_telling(event: &Event) -> bool {
    let is_routine = matches!(event.0, Fact::Observed { .. } | Fact::Started { .. });
    !is_routine && !event.is_internal() && event.action().is_none()
}

fn abridge(lines: Vec<Line>) -> Vec<Line> {
    let (count, mut notable, mut left_out, mut kept) = (lines.len(), 0, Vec::new(), Vec::new());
    for (index, line) in lines.into_iter().enumerate() {
        notable += usize::from(line.is_notable);
        if index > AT_EACH_END && index + AT_EACH_END < count && !(line.is_notable && notable <= MOST_NOTABLE)
        {
            left_out.push(line);
            continue;
        }
        if let [first, _, _, ..] = &left_out[..] {
            left_out = vec![Line {
                at: first.at,
                text: format!("    … {} more", left_out.len()),
                is_notable: false,
            }];
        }
        kept.append(&mut left_out);
        kept.push(line);
    }
    kept
}

impl Timeline {
    pub fn new(start: Timestamp) -> Self {
        Self { start, parts: Vec::new(), events_shown: BTreeMap::new(), calls_shown: 0 }
    }

    /// Of what is about to be done.
    pub fn say(&mut self, sim: &Simulator, text: String) {
        self.catch_up(sim);
        self.parts.push(vec![Line { at: sim.now(), text, is_notable: false }]);
    }

    fn catch_up(&mut self, sim: &Simulator) {
        let (store, ledger) = (&sim.stores.0, sim.world().ledger.lock());
        let mut new: Vec<_> = ledger.calls.iter().skip(self.calls_shown).map(line_of).collect();
        self.calls_shown = ledger.calls.len();
        for (id, life) in store.resources() {
            let shown =
                self.events_shown.insert((store.id().into(), id.uid.clone()), life.sequence).unwrap_or(0);
            let records = (shown < life.sequence).then(|| store.records(&id.uid).ok()).flatten();
            for record in
                records.iter().flatten().filter(|one| one.sequence > shown && is_telling(&one.event))
            {
                new.push(Line {
                    at: record.at,
                    text: format!("    {id}: {}", record.event),
                    is_notable: false,
                });
            }
        }
        new.sort_by_key(|line| line.at);
        self.parts.last_mut().into_iter().for_each(|part| part.append(&mut new));
    }

    /// It ends where the rule broke, if that is known.
    pub fn end(mut self, sim: &Simulator, broke_at: Option<Timestamp>, violation: &Violation) -> String {
        self.catch_up(sim);
        let end = broke_at.unwrap_or(sim.now());
        self.parts.iter_mut().for_each(|part| part.retain(|line| line.at <= end));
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
