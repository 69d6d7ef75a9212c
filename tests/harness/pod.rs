//! Tenants, and their pods on the first node.

use serde_json::{Value, json};

use super::cluster::{CONTROL_PLANE, Cluster};
use super::wait::eventually;

pub const PASSWORD: &str = "alice-4f9c1e7a-password";
const SECRET: &str = "login";

pub struct Pod<'a> {
    cluster: &'a Cluster,
    namespace: String,
    name: String,
}

pub fn docker_config() -> String {
    let login = json!({"username": "alice", "password": PASSWORD});
    json!({"auths": {format!("{CONTROL_PLANE}:5000"): login}}).to_string()
}

impl Cluster {
    /// Waits for the service account that its pods need.
    pub fn add_namespace(&self, name: &str) {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let account = format!("-n {name} get serviceaccount default");
        eventually("the namespace takes pods", || self.kubectl(&account).succeeded());
    }

    /// The pull secret `login`.
    pub fn add_login(&self, namespace: &str) {
        self.apply(json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson",
            "metadata": {"namespace": namespace, "name": SECRET},
            "stringData": {".dockerconfigjson": docker_config()},
        }));
    }

    /// `NAMESPACE/NAME`, or a name in `default`.
    pub fn pod(&self, name: &str) -> Pod<'_> {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        Pod { cluster: self, namespace: namespace.into(), name: name.into() }
    }
}

impl Pod<'_> {
    pub fn create(self, image: &str) -> Self {
        self.create_with(image, json!([]))
    }

    pub fn create_with_login(self, image: &str) -> Self {
        self.create_with(image, json!([{"name": SECRET}]))
    }

    fn create_with(self, image: &str, secrets: Value) -> Self {
        let metadata = json!({"namespace": self.namespace, "name": self.name});
        let spec = json!({
            "nodeName": "node-1", "dnsPolicy": "Default", "automountServiceAccountToken": false,
            "imagePullSecrets": secrets, "containers": [{"name": "app", "image": image}],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        self.cluster.apply(pod);
        self
    }

    /// Its container's status.
    pub fn container(&self) -> Value {
        let pod = self.cluster.get(&format!("pod {} -n {}", self.name, self.namespace));
        pod["status"]["containerStatuses"][0].clone()
    }

    pub fn is_running(&self) -> bool {
        self.container()["state"]["running"].is_object()
    }

    #[track_caller]
    pub fn assert_runs(self) -> Self {
        eventually(&format!("pod {} runs", self.name), || self.is_running());
        self
    }

    /// Returns the kubelet's account of why it waits.
    #[track_caller]
    pub fn assert_does_not_start(&self) -> String {
        let state = || self.container()["state"].to_string();
        let verdicts = ["\"running\"", "ErrImagePull", "ImagePullBackOff", "CreateContainerError"];
        eventually(&format!("pod {} has a verdict", self.name), || {
            let state = state();
            verdicts.iter().any(|verdict| state.contains(verdict))
        });
        assert!(!self.is_running(), "pod {} runs", self.name);
        state()
    }

    #[track_caller]
    pub fn assert_restarts_once(&self) {
        eventually(&format!("pod {} runs again", self.name), || {
            self.container()["restartCount"] == 1 && self.is_running()
        });
    }

    #[track_caller]
    pub fn assert_never_restarted(&self) {
        assert!(self.is_running(), "{}", self.container());
        assert_eq!(self.container()["restartCount"], 0);
    }

    pub fn delete(self) {
        let Self { cluster, namespace, name } = self;
        cluster.kubectl(&format!("-n {namespace} delete pod {name} --grace-period 1")).exits(0);
    }
}
