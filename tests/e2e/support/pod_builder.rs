//! Describes a pod: one container, `main`, with `IfNotPresent` and no secret unless told otherwise.

use serde_json::{Value, json};

use super::{Account, Image, Pod, Tenant};

#[must_use]
pub struct PodBuilder<'a> {
    tenant: &'a Tenant,
    image: &'a Image,
    manifest: Value,
}

impl<'a> PodBuilder<'a> {
    pub(super) fn new(tenant: &'a Tenant, name: &str, image: &'a Image) -> Self {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "nodeName": "node",
                "dnsPolicy": "Default",
                "terminationGracePeriodSeconds": 1,
                "containers": [image.container("main")],
            },
        });
        Self { tenant, image, manifest }
    }

    /// Gives the pod a secret with this account, for the image's registry.
    pub fn login(self, account: Account) -> Self {
        let name = account.password.split('-').next().unwrap();
        self.tenant.set_secret(name, &self.image.registry.host, account);
        self.secret(name)
    }

    pub fn secret(self, name: &str) -> Self {
        self.spec("imagePullSecrets", json!([{"name": name}]))
    }

    /// Names the image in another way.
    pub fn naming(self, reference: &str) -> Self {
        self.container("image", reference.into())
    }

    pub fn policy(self, policy: &str) -> Self {
        self.container("imagePullPolicy", policy.into())
    }

    pub fn container(mut self, key: &str, value: Value) -> Self {
        self.manifest["spec"]["containers"][0][key] = value;
        self
    }

    pub fn spec(mut self, key: &str, value: Value) -> Self {
        self.manifest["spec"][key] = value;
        self
    }

    pub fn metadata(mut self, key: &str, value: Value) -> Self {
        self.manifest["metadata"][key] = value;
        self
    }

    pub fn create(self) -> Pod {
        let node = self.tenant.node;
        Pod::new(node, &node.api.create(&self.tenant.path("pods"), &self.manifest))
    }
}

impl Image {
    pub fn container(&self, name: &str) -> Value {
        json!({"name": name, "image": self.name, "imagePullPolicy": "IfNotPresent"})
    }
}
