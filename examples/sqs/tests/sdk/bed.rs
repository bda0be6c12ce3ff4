//! moto, behind a front that gives the answers of SQS which moto does not know.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[derive(Default)]
pub struct Front {
    /// An action, and the code and message that it is refused with.
    pub refusal: Option<(&'static str, &'static str, &'static str)>,
    pub calls: Vec<String>,
}

pub struct Bed {
    pub runtime: Runtime,
    pub front: Arc<Mutex<Front>>,
    pub url: String,
    pub moto: String,
    namespace: String,
    _moto: Process,
}

pub fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "ring is what the operator uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub fn serve(runtime: &Runtime, router: axum::Router) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, router).into_future());
    url
}

#[track_caller]
pub fn until(what: impl Fn() -> Value, holds: impl Fn(&Value) -> bool) -> Value {
    let start = Instant::now();
    loop {
        let found = what();
        if holds(&found) {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "it never came to pass: {found:#}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Bed {
    pub fn new() -> Self {
        let testbed = std::env::var("TESTBED").expect("start it with testbed/run");
        assert!(
            std::env::var("KUBECONFIG").unwrap().starts_with(&testbed),
            "it must be the test bed's cluster"
        );
        let mut command = Command::new("moto_server");
        let mut child = command
            .args(["-H", "127.0.0.1", "-p", "0"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let moto = lines.find_map(|line| Some(line.split_once("Running on ")?.1.trim().to_owned())).unwrap();
        std::thread::spawn(move || lines.count());

        let (runtime, front) = (Runtime::new().unwrap(), Arc::new(Mutex::new(Front::default())));
        let (own, behind) = (front.clone(), moto.clone());
        let pass = async move |headers: HeaderMap, body: Bytes| {
            // STS, which is asked for the account, names its action in the body.
            let target = headers.get("x-amz-target").map_or("STS", |target| target.to_str().unwrap());
            let action = target.replace("AmazonSQS.", "");
            own.lock().calls.push(action.clone());
            let refusal = own.lock().refusal.filter(|(refused, ..)| *refused == action);
            if let Some((_, code, message)) = refusal {
                let id =
                    format!("request-{}", own.lock().calls.iter().filter(|call| **call == action).count());
                let body = json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": message});
                let headers =
                    [("x-amzn-requestid".parse().unwrap(), id.parse().unwrap())].into_iter().collect();
                return (StatusCode::BAD_REQUEST, headers, body.to_string().into());
            }
            let reply = http().post(&behind).headers(headers).body(body).send().await.unwrap();
            (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap())
        };
        let url = serve(&runtime, axum::Router::new().fallback(pass));
        let namespace = format!("sqs-{:08x}", fastrand::u32(..));
        let bed = Self { runtime, front, url, moto, namespace, _moto: Process(child) };
        let crd = Command::new(env!("CARGO_BIN_EXE_sqs-operator")).arg("--crd").output().unwrap().stdout;
        bed.kubectl(&format!("create namespace {}", bed.namespace), b"");
        bed.kubectl("apply --server-side -f -", &crd);
        until(
            || bed.kubectl("get crd queues.sqs.kube-rearm.io -o json", b""),
            |crd| crd["status"].to_string().contains("InitialNamesAccepted"),
        );
        bed
    }

    /// With a store of its own. It is given all of its settings, so it can find no real account.
    pub fn start(&self) -> (Process, tempfile::TempDir) {
        let (store, mut command) =
            (tempfile::tempdir().unwrap(), Command::new(env!("CARGO_BIN_EXE_sqs-operator")));
        command
            .env_clear()
            .env("KUBECONFIG", std::env::var("KUBECONFIG").unwrap())
            .env("REARM_STORE", store.path());
        command.envs([("REARM_NAMESPACES", &self.namespace), ("AWS_ENDPOINT_URL", &self.url)]);
        command.envs([
            ("REARM_LISTEN", "off"),
            ("REARM_LEASE", "off"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command.envs([
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
        ]);
        (Process(command.stderr(Stdio::null()).spawn().unwrap()), store)
    }

    pub fn kubectl(&self, words: &str, input: &[u8]) -> Value {
        let mut command = Command::new("kubectl");
        command
            .args(words.split(' '))
            .args(["-n", &self.namespace])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "kubectl {words}");
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    pub fn apply(&self, name: &str, spec: Value, annotations: Value) {
        let metadata = json!({"name": name, "annotations": annotations});
        let queue = json!({"apiVersion": "sqs.kube-rearm.io/v1alpha1", "kind": "Queue", "metadata": metadata, "spec": spec});
        self.kubectl("apply -f -", queue.to_string().as_bytes());
    }

    pub fn annotate(&self, name: &str, setting: &str) {
        self.kubectl(&format!("annotate --overwrite queue {name} kube-rearm.io/{setting}"), b"");
    }

    #[track_caller]
    pub fn wait(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(|| self.kubectl(&format!("get queue {name} --ignore-not-found -o json"), b""), holds)
    }

    #[track_caller]
    pub fn ready(&self, name: &str) -> Value {
        self.wait(name, |found| found["status"]["lifecycle"]["state"] == "Ready")
    }

    /// Gives its latest failure.
    #[track_caller]
    pub fn fails_with(&self, name: &str, code: &str) -> Value {
        let latest = |found: &Value| {
            let life = &found["status"]["lifecycle"];
            life.get("latestFailure").unwrap_or(&life["rootCause"]).clone()
        };
        latest(&self.wait(name, |found| latest(found)["code"] == code))
    }

    /// A call behind the operator's back.
    pub fn sqs(&self, action: &str, body: Value) -> Value {
        let request = http().post(&self.moto).header("x-amz-target", format!("AmazonSQS.{action}"));
        let scope = "AWS4-HMAC-SHA256 Credential=test/20300101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0";
        let request =
            request.header("authorization", scope).header("content-type", "application/x-amz-json-1.0");
        let call = async { request.body(body.to_string()).send().await?.error_for_status()?.text().await };
        serde_json::from_str(&self.runtime.block_on(call).unwrap()).unwrap_or_default()
    }

    pub fn queues(&self) -> usize {
        self.sqs("ListQueues", json!({}))["QueueUrls"].as_array().map_or(0, Vec::len)
    }

    pub fn delete_queues(&self) {
        for url in self.sqs("ListQueues", json!({}))["QueueUrls"].as_array().into_iter().flatten() {
            self.sqs("DeleteQueue", json!({"QueueUrl": url}));
        }
    }

    pub fn calls(&self, action: &str) -> usize {
        self.front.lock().calls.iter().filter(|call| *call == action).count()
    }
}
