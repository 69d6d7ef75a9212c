//! The API server, as the administrator.

use http::{Method, Request};
use serde_json::Value;

use super::wait::RUNTIME;

pub struct Api(kube::Client);

impl Api {
    pub(super) fn connect() -> Self {
        Self(RUNTIME.block_on(kube::Client::try_default()).unwrap())
    }

    /// Paths start below `/api/v1/`.
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.send(Method::GET, path, "application/json", &Value::Null) {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            answer => Some(answer.unwrap()),
        }
    }

    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.send(Method::POST, path, "application/json", object).unwrap()
    }

    pub fn patch(&self, path: &str, patch: &Value) {
        self.send(Method::PATCH, path, "application/strategic-merge-patch+json", patch).unwrap();
    }

    pub fn delete(&self, path: &str) {
        self.send(Method::DELETE, path, "application/json", &Value::Null).unwrap();
    }

    fn send(&self, method: Method, path: &str, kind: &str, body: &Value) -> kube::Result<Value> {
        let request = Request::builder()
            .method(method)
            .uri(format!("/api/v1/{path}"))
            .header("content-type", kind)
            .body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() });
        RUNTIME.block_on(self.0.request(request.unwrap()))
    }
}
