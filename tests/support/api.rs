//! A scriptable API server on loopback, with or without TLS.
#![allow(dead_code, reason = "each test binary uses its own part")]

// Spelt out, since some users include this file by its path.
#[path = "api/answers.rs"]
mod answers;
#[path = "api/connections.rs"]
mod connections;
#[path = "api/port_forward.rs"]
pub mod port_forward;
#[path = "api/store.rs"]
mod store;

use std::net::TcpListener;
use std::path::Path;

pub use answers::Fault;
use answers::{OPERATOR_TOKEN, Script};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use connections::{acceptor, serve};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use store::Target;
use tokio::sync::{oneshot, watch};

/// What the server accepts from the node until told otherwise.
pub const TOKEN: &str = "node-token";

pub struct ApiServer {
    listener: TcpListener,
    authority: CertifiedIssuer<'static, KeyPair>,
    script: watch::Sender<Script>,
    _stop: Option<oneshot::Sender<()>>,
}

impl ApiServer {
    /// On a thread of its own.
    pub fn start() -> Self {
        let (api, (stop, stopped)) = (Self::bind(), oneshot::channel());
        let server = api.serve(|| {});
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                tokio::spawn(server);
                stopped.await.ok()
            })
        });
        Self { _stop: Some(stop), ..api }
    }

    /// Answers nothing until [`Self::serve`] is spawned.
    pub fn bind() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "cluster authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let script = watch::Sender::new(Script { accepted: TOKEN.into(), ..Script::default() });
        Self { listener, authority, script, _stop: None }
    }

    /// On the caller's runtime, where a paused clock needs `on_request` to learn of the traffic.
    pub fn serve<F>(&self, on_request: F) -> impl Future<Output = ()> + use<F>
    where
        F: Fn() + Clone + Send + Sync + 'static,
    {
        let listener = self.listener.try_clone().unwrap();
        serve(listener, acceptor(&self.authority), self.script.clone(), on_request)
    }

    /// Without TLS: on a busy machine, a debug build's handshakes outlast the client's deadline.
    pub fn write_kubeconfig(&self, path: &Path) {
        self.write(path, "http", json!({ "token": TOKEN }));
    }

    /// Likewise. The operator's name is `sam`.
    pub fn write_operator_kubeconfig(&self, path: &Path) {
        self.write(path, "http", json!({ "token": OPERATOR_TOKEN }));
    }

    /// With TLS.
    pub fn write_kubeconfig_as(&self, path: &Path, user: Value) {
        self.write(path, "https", user);
    }

    fn write(&self, path: &Path, scheme: &str, user: Value) {
        let cluster = json!({
            "server": format!("{scheme}://{}", self.listener.local_addr().unwrap()),
            "certificate-authority-data": STANDARD.encode(self.authority.pem()),
        });
        let context = json!({ "cluster": "test", "user": "node", "namespace": "from-context" });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "node",
            "contexts": [{ "name": "node", "context": context }],
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "node", "user": user }],
        });
        std::fs::write(path, kubeconfig.to_string()).unwrap();
    }

    /// From now on only this token is accepted.
    pub fn require_token(&self, token: &str) {
        self.script.send_modify(|script| script.accepted = token.into());
    }

    /// A new certificate and its key as PEM. From now on only that certificate is accepted.
    pub fn require_new_certificate(&self) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::default().signed_by(&key, &self.authority).unwrap();
        self.script.send_modify(|script| script.accepted = certificate.der().to_vec());
        (certificate.pem(), key.serialize_pem())
    }

    /// Stores an object, under the next resource version unless it has one.
    pub fn put(&self, object: Value) {
        self.script.send_modify(|script| script.store.put(object));
    }

    pub fn get(&self, path: &str) -> Value {
        self.script.borrow().store.get(&target(path)).expect(path)
    }

    pub fn patch(&self, path: &str, patch: Value) {
        self.script
            .send_modify(|script| drop(script.store.patch(&target(path), &patch).expect(path)));
    }

    pub fn delete(&self, path: &str) {
        self.script.send_modify(|script| script.store.delete(&target(path)));
    }

    /// From now on a port-forward to the pod leads to this port on loopback.
    pub fn forward(&self, pod: &str, port: u16) {
        self.script.send_modify(|script| script.ports.extend([(pod.to_owned(), port)]));
    }

    /// Applies to every path that starts with `prefix`, so `/` is the whole server.
    pub fn fail(&self, prefix: &str, fault: Fault) {
        self.script.send_modify(|script| script.faults.extend([(prefix.to_owned(), fault)]));
    }

    pub fn recover(&self) {
        self.script.send_modify(|script| script.faults.clear());
    }

    /// The path and query of every request so far. Any but a GET is preceded by its method.
    pub fn requests(&self) -> Vec<String> {
        self.script.borrow().requests.clone()
    }

    /// The Events that were created so far.
    pub fn events(&self) -> Vec<Value> {
        self.script.borrow().events.clone()
    }

    pub fn count(&self, path: &str) -> usize {
        self.requests().iter().filter(|request| *request == path).count()
    }
}

pub fn path(resource: &str, namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{resource}/{name}")
}

fn target(path: &str) -> Target {
    Target::of(&path.parse().unwrap())
}

/// A pod with one container, `app`, whose policy is `IfNotPresent`.
pub fn pod(namespace: &str, name: &str, uid: &str, image: &str, secrets: &[&str]) -> Value {
    let secrets: Vec<_> = secrets.iter().map(|name| json!({ "name": name })).collect();
    json!({
        "kind": "Pod",
        "metadata": { "namespace": namespace, "name": name, "uid": uid },
        "spec": {
            "imagePullSecrets": secrets,
            "containers": [{ "name": "app", "image": image, "imagePullPolicy": "IfNotPresent" }],
        },
    })
}

pub fn pull_secret(namespace: &str, name: &str, host: &str, user: &str, password: &str) -> Value {
    let auth = STANDARD.encode(format!("{user}:{password}"));
    secret(namespace, name, &json!({ "auths": { host: { "auth": auth } } }).to_string())
}

pub fn secret(namespace: &str, name: &str, docker_config: &str) -> Value {
    json!({
        "kind": "Secret",
        "metadata": { "namespace": namespace, "name": name },
        "type": "kubernetes.io/dockerconfigjson",
        "data": { ".dockerconfigjson": STANDARD.encode(docker_config) },
    })
}
