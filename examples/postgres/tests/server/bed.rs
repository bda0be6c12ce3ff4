//! One test's namespace, its operator, and a way into PostgreSQL.

use std::{
    io::Write,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
pub use serde_json::{Value, json};
use tokio::runtime::Runtime;

const OPERATOR: &str = env!("CARGO_BIN_EXE_postgres-operator");
pub const ADMIN: (&str, &str) = ("postgres", "opensesame");
pub const ALL: &str = "pgrole,databases";

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use `testbed/run test`"))
}

pub fn port() -> u16 {
    setting("POSTGRES_PORT").parse().unwrap()
}

#[track_caller]
pub fn until(what: impl Fn() -> String, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(90), "it never came to pass: {}", what());
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Signs in and runs `sql`. It gives the first column of each row.
pub fn sql(
    (user, password): (&str, &str),
    database: &str,
    sql: &str,
) -> Result<Vec<String>, tokio_postgres::Error> {
    Runtime::new().unwrap().block_on(async {
        let mut config = tokio_postgres::Config::new();
        config.host("127.0.0.1").port(port()).user(user).password(password).dbname(database);
        let (client, connection) = config.connect(tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        let first_column = |message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        Ok(client.simple_query(sql).await?.into_iter().filter_map(first_column).collect())
    })
}

/// Dropping it is SIGKILL.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub struct Cluster {
    pub namespace: String,
    kubeconfig: PathBuf,
    pub folder: tempfile::TempDir,
}

/// One test deletes the CRDs, so they take turns.
pub fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

impl Cluster {
    pub fn new() -> Self {
        Self::on(setting("KUBECONFIG").into(), format!("pg{:08x}", fastrand::u32(..)))
    }

    /// Another API server, with a namespace of the same name. The test bed stops it.
    pub fn second(&self) -> Self {
        let folder = PathBuf::from(format!("{}/kubernetes-{}", setting("TESTBED"), self.namespace));
        assert!(
            Command::new("../../testbed/kubernetes.sh").arg("up").arg(&folder).status().unwrap().success()
        );
        Self::on(folder.join("kubeconfig"), self.namespace.clone())
    }

    fn on(kubeconfig: PathBuf, namespace: String) -> Self {
        assert!(kubeconfig.starts_with(setting("TESTBED")), "it must be the test bed's cluster");
        let cluster = Self { namespace, kubeconfig, folder: tempfile::tempdir().unwrap() };
        cluster.kubectl(&format!("create namespace {}", cluster.namespace), "");
        cluster.install();
        cluster.use_port(port());
        cluster
    }

    /// Applies what the operator prints, as a user would.
    pub fn install(&self) {
        let manifests =
            Command::new(OPERATOR).args(["--manifests", "-n", &self.namespace]).output().unwrap().stdout;
        self.kubectl("apply -f -", std::str::from_utf8(&manifests).unwrap());
        for plural in ["roles", "databases"] {
            let established = r#"jsonpath={.status.conditions[?(@.type=="Established")].status}"#;
            let ask = format!("get crd/{plural}.postgres.kube-rearm.io -o {established}");
            until(|| ask.clone(), || self.try_kubectl(&ask, "").is_ok_and(|status| status == "True"));
        }
    }

    pub fn use_port(&self, port: u16) {
        self.secret(
            "server",
            json!({"host": "127.0.0.1", "port": port.to_string(), "username": ADMIN.0, "password": ADMIN.1}),
        );
    }

    /// Starts the operator as its own ServiceAccount, with default settings but for where it runs.
    pub fn operate(&self) -> Process {
        let mut config: Value = self.kubectl("config view --raw -o json", "").parse().unwrap();
        config["users"][0]["user"] =
            json!({"token": self.kubectl("create token postgres-operator", "").trim()});
        config["contexts"][0]["context"]["namespace"] = json!(self.namespace);
        let kubeconfig = self.folder.path().join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let log =
            std::fs::File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        let mut command = Command::new(OPERATOR);
        command.env("KUBECONFIG", kubeconfig).env("REARM_STORE", self.folder.path().join("store"));
        command.env("REARM_NAMESPACES", &self.namespace).env("REARM_LISTEN", "off").stderr(log);
        Process(command.spawn().unwrap())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn try_kubectl(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments.split(' ')).args(["-n", &self.namespace]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str, input: &str) -> String {
        self.try_kubectl(arguments, input)
            .unwrap_or_else(|error| panic!("kubectl {arguments}: {error}\n{}", self.log()))
    }

    /// Null where it does not exist.
    pub fn get(&self, object: &str) -> Value {
        self.kubectl(&format!("get {object} --ignore-not-found -o json"), "").parse().unwrap_or_default()
    }

    pub fn secret(&self, name: &str, values: Value) {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values});
        self.kubectl("apply --server-side --force-conflicts -f -", &secret.to_string());
    }

    pub fn value(&self, secret: &str, key: &str) -> String {
        let encoded = self.get(&format!("secret/{secret}"))["data"][key].take();
        let bytes = serde_json::from_value::<k8s_openapi::ByteString>(encoded).unwrap_or_default();
        String::from_utf8(bytes.0).unwrap()
    }

    /// What an object is called on the server, which all tests share.
    pub fn name(&self, object: &str) -> String {
        format!("{}_{object}", self.namespace)
    }

    pub fn apply(&self, kind: &str, name: &str, mut spec: Value) {
        spec["serverRef"] = json!("server");
        spec.as_object_mut().unwrap().entry("name").or_insert(json!(self.name(name)));
        let object = json!({"apiVersion": "postgres.kube-rearm.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.kubectl("apply -f -", &object.to_string());
    }

    /// Waits until the Ready condition has this reason at the present generation, and gives its message.
    #[track_caller]
    pub fn reaches(&self, object: &str, reason: &str) -> String {
        let ready = || {
            let found = self.get(object);
            let mut conditions = found["status"]["conditions"].as_array().into_iter().flatten();
            let is_current = |one: &&Value| {
                one["type"] == "Ready" && one["observedGeneration"] == found["metadata"]["generation"]
            };
            conditions.find(is_current).cloned().unwrap_or_default()
        };
        until(|| format!("{:#}\n{}", self.get(object), self.log()), || ready()["reason"] == reason);
        ready()["message"].as_str().unwrap_or_default().into()
    }

    /// Runs `statement` with what the Role's connection Secret says.
    pub fn sql_as(
        &self,
        role: &str,
        database: &str,
        statement: &str,
    ) -> Result<Vec<String>, tokio_postgres::Error> {
        let [user, password] =
            ["username", "password"].map(|key| self.value(&format!("{role}-connection"), key));
        sql((&user, &password), database, statement)
    }
}
