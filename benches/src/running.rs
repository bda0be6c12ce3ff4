//! An operator in a process of its own, so that its memory and CPU can be read.

use std::{path::Path, process::Stdio, time::Instant};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::{mpsc, watch},
};

use crate::{measure, server::Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Rearm,
    Plain,
    RearmManaged,
    PlainManaged,
}

pub struct Running {
    pub child: Child,
    pub attempts: watch::Receiver<usize>,
    /// When each attempt on the Widget `0` began.
    pub first: mpsc::UnboundedReceiver<Instant>,
}

/// What an operator has taken since the start of its process.
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Running {
    pub fn start(program: Program, server: &Server, store: &Path) -> Result<Self> {
        Self::with(program, server, store, &[])
    }

    pub fn with(program: Program, server: &Server, store: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        let role = match program {
            Program::Rearm => "--rearm",
            Program::Plain => "--plain",
            Program::RearmManaged => "--rearm-managed",
            Program::PlainManaged => "--plain-managed",
        };
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(role).stdout(Stdio::piped()).kill_on_drop(true);
        command.envs(settings.iter().copied());
        let mut child = command.env("KUBECONFIG", &server.kubeconfig).env("REARM_STORE", store).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let (count, attempts) = watch::channel(0);
        let (began, first) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok(Some(name)) = lines.next_line().await {
                (name == "0").then(|| began.send(Instant::now()));
                count.send_modify(|count| *count += 1);
            }
        });
        Ok(Self { child, attempts, first })
    }

    /// What it has taken so far. `began` is a time just before it was started.
    pub fn cost_since(&self, began: Instant) -> Result<Cost> {
        Ok(Cost {
            seconds: began.elapsed().as_secs_f64(),
            cpu_seconds: measure::cpu_time(self.pid()?)?.as_secs_f64(),
            peak_mib: measure::peak_mib(self.pid()?)?,
        })
    }

    pub fn pid(&self) -> Result<u32> {
        self.child.id().context("the operator has ended")
    }
}
