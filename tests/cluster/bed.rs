//! One test's part of the test bed: a namespace, and a Neutron project of the same name.

use std::{
    cell::Cell,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use kube::{Client, config::Kubeconfig};
pub use kube_rearm::{Class, Failure, KindOptions, Operator, Progress};
pub use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::common::{
    example, http_client,
    plugin::{PROGRAM, Ran, run},
};
pub use crate::{
    assert_has,
    common::{MINUTE, SECOND, thing::*},
    script,
};

pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use `testbed/run test`"))
}

thread_local! {
    /// How long this test waits for any one thing.
    static PATIENCE: Cell<Duration> = const { Cell::new(MINUTE) };
}

/// A kill can come between the record of a create and its call. The next operator must then wait out the call's
/// time-out and the read lag, which for Neutron are 75 s, and perhaps the Lease.
pub fn allow_for_a_create_in_doubt() {
    PATIENCE.set(3 * MINUTE);
}

#[track_caller]
pub fn until(what: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE.get(), "it never came to pass: {}", what());
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub struct Bed {
    pub namespace: String,
    pub client: Client,
    pub kubeconfig: PathBuf,
    pub runtime: Runtime,
    pub folder: tempfile::TempDir,
    _lock: File,
}

impl Bed {
    pub fn new() -> Self {
        Self::on(setting("KUBECONFIG").as_ref(), File::lock_shared)
    }

    /// With no other test running.
    pub fn alone() -> Self {
        Self::on(setting("KUBECONFIG").as_ref(), File::lock)
    }

    /// With what runs a verb of `testbed/kubernetes.sh` on that server.
    pub fn on_own_server(name: &str) -> (Self, impl Fn(&str) + use<>) {
        let folder = PathBuf::from(format!("{}/kubernetes-{name}", setting("TESTBED")));
        let kubeconfig = folder.join("kubeconfig");
        let server = move |verb: &str| {
            assert!(Command::new("testbed/kubernetes.sh").arg(verb).arg(&folder).status().unwrap().success())
        };
        server("up");
        (Self::on(&kubeconfig, File::lock_shared), server)
    }

    fn on(kubeconfig: &Path, lock: fn(&File) -> std::io::Result<()>) -> Self {
        // Without it, KUBECONFIG could be someone's real cluster.
        assert!(kubeconfig.starts_with(setting("TESTBED")));
        let held = File::create(Path::new(&setting("TESTBED")).join("tests.lock")).unwrap();
        lock(&held).unwrap();
        let (runtime, namespace) = (Runtime::new().unwrap(), format!("test-{:08x}", fastrand::u32(..)));
        let client = connect(&runtime, kubeconfig);
        let folder = tempfile::tempdir().unwrap();
        let bed = Self { namespace, client, kubeconfig: kubeconfig.into(), runtime, folder, _lock: held };
        bed.kubectl(&format!("create namespace {}", bed.namespace), "").ok();

        let installed =
            File::options().create(true).append(true).open(kubeconfig.with_file_name("installed")).unwrap();
        installed.lock().unwrap();
        if installed.metadata().unwrap().len() == 0 {
            bed.install(kube_rearm::crd::<Thing>());
            bed.install(run(Command::new(example("minimal")).arg("--crd"), "").json());
            bed.install_neutron_crds();
            bed.kubectl("apply --server-side -k deploy/ha -n neutron-operator", "").ok();
            installed.set_len(1).unwrap();
        }
        bed
    }

    fn command(&self, program: &str, arguments: &str, input: &str) -> Ran {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments.split(' '));
        if !arguments.contains(" -n ") {
            command.args(["-n", &self.namespace]);
        }
        run(&mut command, input)
    }

    pub fn kubectl(&self, arguments: &str, input: &str) -> Ran {
        self.command("kubectl", arguments, input)
    }

    pub fn rearm(&self, arguments: &str) -> Ran {
        self.command(PROGRAM, arguments, "")
    }

    pub fn install(&self, crd: impl serde::Serialize) {
        let crd = json!(crd);
        self.kubectl("apply --server-side --force-conflicts -f -", &crd.to_string()).ok();
        let path = format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}",
            crd["metadata"]["name"].as_str().unwrap()
        );
        until(|| path.clone(), || condition(&self.get(&path), "Established")["status"] == "True");
    }

    /// `kubectl wait` fails at once on a CRD that has no conditions yet, so it is repeated.
    pub fn install_neutron_crds(&self) {
        self.kubectl("apply --server-side -f deploy/crds", "").ok();
        until(String::new, || self.kubectl("wait --for=condition=Established -f deploy/crds", "").code == 0);
    }

    /// A kubeconfig for a ServiceAccount, or through another port.
    pub fn kubeconfig_with(&self, account: Option<(&str, &str)>, port: Option<u16>) -> PathBuf {
        let mut config: Value =
            serde_saphyr::from_str(&fs::read_to_string(&self.kubeconfig).unwrap()).unwrap();
        if let Some((namespace, name)) = account {
            config["users"][0]["user"]["token"] =
                self.kubectl(&format!("create token {name} -n {namespace}"), "").ok().trim().into();
            config["contexts"][0]["context"]["namespace"] = namespace.into();
        }
        if let Some(port) = port {
            config["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
        }
        let path = self.folder.path().join(format!("kubeconfig-{}", fastrand::u64(..)));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Makes a ServiceAccount with no rights, and gives its kubeconfig.
    pub fn account(&self) -> PathBuf {
        self.kubectl("create serviceaccount guest", "").ok();
        self.kubeconfig_with(Some((&self.namespace, "guest")), None)
    }

    pub fn grant(&self, verbs: &str, resources: &str) {
        let (name, account) = (fastrand::u32(..), format!("{}:guest", self.namespace));
        self.kubectl(&format!("create role r{name} --verb={verbs} --resource={resources}"), "").ok();
        self.kubectl(&format!("create rolebinding r{name} --role=r{name} --serviceaccount={account}"), "")
            .ok();
    }

    /// `Kind/name` in this namespace, or a path as it is.
    fn path(&self, object: &str) -> String {
        let (kind, name) = object.split_once('/').unwrap();
        let version = api_version(kind);
        match kind {
            "" => object.into(),
            _ => {
                let root = if version == "v1" { "api" } else { "apis" };
                format!("/{root}/{version}/namespaces/{}/{}s/{name}", self.namespace, kind.to_lowercase())
            }
        }
    }

    fn request(&self, method: &str, path: String, kind: &str, body: &Value) -> Value {
        let request = http::Request::builder().method(method).uri(path).header("content-type", kind);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        match self.runtime.block_on(self.client.request(request.body(body).unwrap())) {
            Err(kube::Error::Api(status)) if status.code == 404 && method == "GET" => Value::Null,
            answer => answer.unwrap(),
        }
    }

    /// Null if it does not exist.
    pub fn get(&self, object: &str) -> Value {
        self.request("GET", self.path(object), "application/json", &Value::Null)
    }

    pub fn life(&self, object: &str) -> Value {
        self.get(object)["status"]["lifecycle"].take()
    }

    pub fn apply(&self, object: &str, spec: Value) {
        let (kind, name) = object.split_once('/').unwrap();
        let part = match kind {
            "Secret" => "stringData",
            "ConfigMap" => "data",
            _ => "spec",
        };
        let mut body =
            json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}, part: spec});
        if api_version(kind).starts_with("neutron") {
            body["spec"]["projectId"] = self.namespace.clone().into();
        }
        self.request(
            "PATCH",
            self.path(object) + "?fieldManager=test&force=true",
            "application/apply-patch+yaml",
            &body,
        );
    }

    pub fn patch(&self, object: &str, patch: Value) {
        self.request("PATCH", self.path(object), "application/merge-patch+json", &patch);
    }

    pub fn annotate(&self, object: &str, key: &str, value: &str) {
        self.patch(object, json!({"metadata": {"annotations": {format!("kube-rearm.io/{key}"): value}}}));
    }

    pub fn delete(&self, object: &str) {
        self.request("DELETE", self.path(object), "application/json", &Value::Null);
    }

    #[track_caller]
    pub fn wait(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut found = Value::Null;
        until(
            || format!("{:#}", self.get(object)),
            || {
                found = self.get(object);
                holds(&found)
            },
        );
        found
    }

    /// Waits for the state at the current generation, and gives `status.lifecycle`.
    #[track_caller]
    pub fn reaches(&self, object: &str, state: &str) -> Value {
        let holds = |found: &Value| {
            let life = &found["status"]["lifecycle"];
            life["state"] == state && life["generation"] == found["metadata"]["generation"]
        };
        self.wait(object, holds)["status"]["lifecycle"].take()
    }

    /// Sets the retry annotation, and waits for that attempt to fail.
    pub fn fail_again(&self, object: &str) {
        let count = self.life(object)["latestFailure"]["count"].as_u64();
        self.annotate(object, "retry", &fastrand::u64(..).to_string());
        self.wait(object, |found| found["status"]["lifecycle"]["latestFailure"]["count"].as_u64() > count);
    }

    /// Runs it in this process until the test ends.
    pub fn operate(&self, operator: Operator) -> tokio::task::JoinHandle<Result<(), kube_rearm::Error>> {
        self.runtime.spawn(operator.run())
    }

    /// One that is kept to this namespace and folder.
    pub fn operator(&self) -> Operator {
        let operator = Operator::new().client(self.client.clone()).namespaces([&self.namespace]);
        operator.store(self.store()).listen(None).shutdown_on(std::future::pending())
    }

    pub fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    pub fn history(&self, object: &str) -> String {
        self.rearm(&format!("history {object} --store {}", self.store().display())).ok()
    }

    /// Gives its URL.
    pub fn serve(&self, router: axum::Router) -> String {
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        self.runtime.spawn(axum::serve(listener, router).into_future());
        url
    }

    pub fn fetch(&self, url: &str) -> (u16, String) {
        self.runtime.block_on(async {
            let reply = http_client().get(url).send().await.unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        })
    }
}

pub fn connect(runtime: &Runtime, kubeconfig: &Path) -> Client {
    runtime.block_on(async {
        let config = kube::Config::from_custom_kubeconfig(
            Kubeconfig::read_from(kubeconfig).unwrap(),
            &Default::default(),
        )
        .await;
        config.unwrap().try_into().unwrap()
    })
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "Secret" | "ConfigMap" | "Event" => "v1",
        "Deployment" => "apps/v1",
        "Network" | "Subnet" | "Port" => "neutron.kube-rearm.io/v1alpha1",
        "Widget" | "Site" => "example.kube-rearm.io/v1",
        _ => "test.kube-rearm.io/v1",
    }
}

/// Null where it is absent.
pub fn condition(object: &Value, kind: &str) -> Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|one| one["type"] == kind)
        .cloned()
        .unwrap_or_default()
}
