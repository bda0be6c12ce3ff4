//! The file of schedules that once failed.

use std::{
    fs,
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use crate::testing::Violation;

const HEADING: &str = "# Schedules that once failed. Each scenario runs its own again. Check this file in.\n";

/// Which module makes a schedule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Generator {
    Aimed,
    Random,
}

/// What it takes to make one schedule of a scenario again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Case {
    pub seed: u64,
    pub generator: Generator,
    pub number: u32,
}

pub(super) struct Regressions {
    pub file: PathBuf,
    /// Tells this scenario's lines from those of others in the same file.
    pub scenario: String,
}

/// The file for a scenario that is written in `source`, as `file!()` gives that.
pub(super) fn default_file(source: &str) -> PathBuf {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let parts: Vec<_> =
        Path::new(source).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    // In a workspace, the path starts at the workspace's root. So its longest tail that exists in the package
    // is taken, or else the file's name.
    let mut tails = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
    let within =
        tails.find(|tail| package.join(tail).exists()).unwrap_or_else(|| parts.last().into_iter().collect());
    package.join("proptest-regressions").join(within).with_extension("scenarios.txt")
}

/// Reads the words that follow a line's scenario, such as `seed 0 aimed 12`.
fn parse_case(words: &[&str]) -> Option<Case> {
    let ["seed", seed, generator, number] = *words else { return None };
    let generator = match generator {
        "aimed" => Generator::Aimed,
        "random" => Generator::Random,
        _ => return None,
    };
    Some(Case { seed: seed.parse().ok()?, generator, number: number.parse().ok()? })
}

impl Regressions {
    fn unreadable(&self, why: impl std::fmt::Display) -> Violation {
        Violation::new("the saved schedules can be read", format!("{}: {why}", self.file.display()))
    }

    /// This scenario's saved cases. A line that cannot be read is an error, whichever scenario it is of.
    pub fn load(&self) -> Result<Vec<Case>, Violation> {
        let text = match fs::read_to_string(&self.file) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) => return Err(self.unreadable(error)),
        };
        let mut cases = Vec::new();
        // An editor may have put a byte order mark first.
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let without_comment = line.split('#').next().unwrap_or_default().to_lowercase();
            let words: Vec<_> = without_comment.split_whitespace().collect();
            let Some((scenario, rest)) = words.split_first() else { continue };
            let Some(case) = parse_case(rest) else {
                return Err(self.unreadable(format!("line {number} is not `SCENARIO seed N aimed|random N`")));
            };
            if *scenario == self.scenario {
                cases.push(case);
            }
        }
        Ok(cases)
    }

    pub fn save(&self, Case { seed, generator, number }: Case, violation: &Violation) -> io::Result<()> {
        if let Some(folder) = self.file.parent() {
            fs::create_dir_all(folder)?;
        }
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&self.file)?;
        let start = match fs::read(&self.file)?.last() {
            None => HEADING,
            Some(b'\n') => "",
            Some(_) => "\n",
        };
        let generator = match generator {
            Generator::Aimed => "aimed",
            Generator::Random => "random",
        };
        let rule = crate::text::one_line(&violation.rule);
        // In one write, since tests run side by side.
        file.write_all(
            format!("{start}{} seed {seed} {generator} {number} # {rule}\n", self.scenario).as_bytes(),
        )
    }
}
