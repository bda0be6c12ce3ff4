//! The file of schedules that once failed.

use std::{
    fs,
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use crate::testing::Violation;

const HEADING: &str = "# Schedules that once failed. Each scenario runs its own again. Check this file in.\n";

/// One schedule of one scenario.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Case {
    pub seed: u64,
    pub is_aimed: bool,
    pub number: u32,
}

pub(super) struct Regressions {
    pub file: PathBuf,
    /// Tells this scenario's lines from those of others in the same file.
    pub scenario: String,
}

/// For a scenario that is written in `source`, as `file!()` gives that.
pub(super) fn default_file(source: &str) -> PathBuf {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let parts: Vec<_> =
        Path::new(source).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    // In a workspace, the path starts at the workspace's root.
    let mut tails = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
    let within =
        tails.find(|tail| package.join(tail).exists()).unwrap_or_else(|| parts.last().into_iter().collect());
    package.join("proptest-regressions").join(within).with_extension("scenarios.txt")
}

impl Regressions {
    fn trouble(&self, what: impl std::fmt::Display) -> Violation {
        Violation::new("the saved schedules can be read", format!("{}: {what}", self.file.display()))
    }

    pub fn load(&self) -> Result<Vec<Case>, Violation> {
        let text = match fs::read_to_string(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| self.trouble(error))?,
        };
        let mut cases = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.split('#').next().unwrap_or_default().to_lowercase();
            let words: Vec<_> = line.split_whitespace().collect();
            let case = || match words[..] {
                [_, "seed", seed, kind @ ("aimed" | "random"), number] => Some(Case {
                    seed: seed.parse().ok()?,
                    is_aimed: kind == "aimed",
                    number: number.parse().ok()?,
                }),
                _ => None,
            };
            if let Some(scenario) = words.first() {
                let wrong = || self.trouble(format!("line {number} is not `SCENARIO seed N aimed|random N`"));
                cases.extend(Some(case().ok_or_else(wrong)?).filter(|_| *scenario == self.scenario));
            }
        }
        Ok(cases)
    }

    pub fn save(&self, Case { seed, is_aimed, number }: Case, violation: &Violation) -> io::Result<()> {
        self.file.parent().map(fs::create_dir_all).transpose()?;
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&self.file)?;
        let start = match fs::read(&self.file)?.last() {
            None => HEADING,
            Some(b'\n') => "",
            Some(_) => "\n",
        };
        let (kind, rule) =
            (if is_aimed { "aimed" } else { "random" }, crate::text::one_line(&violation.rule));
        // In one write, since tests run side by side.
        file.write_all(format!("{start}{} seed {seed} {kind} {number} # {rule}\n", self.scenario).as_bytes())
    }
}
