//! What every benchmark measures with.

use std::{
    fmt,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

/// How many alternating runs there are.
pub fn rounds(default: usize) -> Result<usize> {
    std::env::var("ROUNDS").map_or(Ok(default), |text| text.trim().parse().context("ROUNDS"))
}

/// Runs ours and the peer in pairs, and gives each pair in that order. Who goes first alternates, so that a machine
/// that speeds up or slows down favours neither.
pub async fn pairs<P: Copy, T>(
    default: usize,
    [ours, peer]: [P; 2],
    run: impl AsyncFn(P) -> Result<T>,
) -> Result<Vec<[T; 2]>> {
    let mut pairs = Vec::new();
    for round in 0..rounds(default)? {
        if round % 2 == 0 {
            pairs.push([run(ours).await?, run(peer).await?]);
        } else {
            let theirs = run(peer).await?;
            pairs.push([run(ours).await?, theirs]);
        }
    }
    Ok(pairs)
}

/// The median of some runs' figures, with the least and the most.
pub struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        let at = |index: usize| figures.get(index).copied().unwrap_or(f64::NAN);
        Self { median: at(figures.len() / 2), least: at(0), most: at(figures.len().saturating_sub(1)) }
    }

    /// The ratios of our `figure` to the peer's, pair by pair. It prints each side's own figures.
    pub fn ratio<T>(pairs: &[[T; 2]], figure: impl Fn(&T) -> f64) -> Self {
        let side = |index: usize| Self::of(pairs.iter().map(|pair| figure(&pair[index])));
        println!("  ours {}, and the peer's {}", side(0), side(1));
        Self::of(pairs.iter().map(|[ours, theirs]| figure(ours) / figure(theirs)))
    }

    pub fn goal(&self, text: &str, most: f64) {
        println!("  => {self} {text}, for a goal of {most}: {}", verdict(self.median <= most));
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ({:.3} to {:.3})", self.median, self.least, self.most)
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// On the checkout's disk, since the usual temporary folder can be in memory.
pub fn folder() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub fn peak_mib(pid: u32) -> Result<f64> {
    Ok(Process::new(pid.try_into()?)?.status()?.vmhwm.context("no peak memory")? as f64 / 1024.0)
}

pub fn cpu_time(pid: u32) -> Result<Duration> {
    let threads = Process::new(pid.try_into()?)?.tasks()?.flatten();
    Ok(Duration::from_nanos(threads.flat_map(|thread| thread.schedstat()).map(|s| s.sum_exec_runtime).sum()))
}

/// The CPU time that a process uses within the next `time`.
pub fn cpu_time_within(pid: u32, time: Duration) -> Result<Duration> {
    let before = cpu_time(pid)?;
    std::thread::sleep(time);
    Ok(cpu_time(pid)?.saturating_sub(before))
}

pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort();
    samples.get((samples.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}

pub fn goal(text: &str, figure: f64, met: bool) {
    println!("  => {figure:.2} {text}: {}", verdict(met));
}

/// The time of a command, in seconds. Its output must have `wanted`.
pub fn command(command: &mut Command, wanted: &str) -> Result<Spread> {
    let mut times = Vec::new();
    for _ in 0..rounds(7)? {
        let (began, output) = (Instant::now(), command.output()?);
        times.push(began.elapsed().as_secs_f64());
        ensure!(String::from_utf8_lossy(&output.stdout).contains(wanted), "{command:?}: {output:?}");
    }
    Ok(Spread::of(times))
}

/// Builds the plugin, and gives its path.
pub fn plugin() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--quiet", "--locked", "--release", "--bin", "kubectl-rearm"]);
    // With this package's features, so that no dependency is built again.
    cargo.args(["-p", "kube-rearm-benches", "-p", "kube-rearm", "--features", "kube-rearm/cli"]);
    ensure!(cargo.status()?.success(), "the plugin did not build");
    Ok(std::env::current_exe()?.with_file_name("..").join("kubectl-rearm"))
}
