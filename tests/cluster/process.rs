//! An example program, as a child that can be signalled and whose log can be read.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    bed::*,
    common::{example, plugin::run},
};

/// The ServiceAccount of the manifests under deploy/.
pub const DEPLOYED: Option<(&str, &str)> = Some(("neutron-operator", "neutron-operator"));

/// Dropping it is SIGKILL.
pub struct Process {
    pub child: Child,
    log: Arc<Mutex<String>>,
}

impl Bed {
    /// One of its routes for metrics and probes.
    pub fn probe(&self, operator: &Process, path: &str) -> (u16, String) {
        self.fetch(&format!("{}/{path}", operator.url("REARM_METRICS_LISTEN")))
    }

    pub fn start(&self, program: &str, settings: &[(&str, &str)]) -> Process {
        let kubeconfig =
            if program == "neutron" { self.kubeconfig_with(DEPLOYED, None) } else { self.kubeconfig.clone() };
        // So that a limit on file size gives an error, as a full disk does, and no signal.
        let mut command = Command::new("bash");
        command.args(["-c", "trap '' XFSZ; exec \"$0\""]).arg(example(program));
        command
            .env("KUBECONFIG", kubeconfig)
            .env("REARM_STORE", self.store())
            .env("REARM_NAMESPACES", &self.namespace);
        command
            .envs([("REARM_LISTEN", "127.0.0.1:0"), ("REARM_METRICS_LISTEN", "127.0.0.1:0")])
            .env_remove("RUST_LOG");
        Process::spawn(command.envs(settings.iter().copied()))
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (log, lines) =
            (Arc::new(Mutex::new(String::new())), BufReader::new(child.stderr.take().unwrap()).lines());
        let own = log.clone();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| *own.lock() += &(line + "\n"))
        });
        Self { child, log }
    }

    /// Waits for it, and gives the rest of its line.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        until(|| format!("{text} in:\n{}", self.log()), || self.log().contains(text));
        self.log().split_once(text).unwrap().1.lines().next().unwrap().into()
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    pub fn url(&self, setting: &str) -> String {
        self.logs(&format!("{setting}: listening on "))
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("bash").args(["-c", "kill -s $0 $1", name, &self.child.id().to_string()]), "").ok();
    }

    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        let log = self.log.clone();
        until(|| log.lock().clone(), || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            allow_for_a_create_in_doubt();
        }
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
