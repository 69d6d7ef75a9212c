//! The objects that the API server holds.

use std::collections::{BTreeMap, HashMap};

use http::Uri;
use serde_json::Value;

#[derive(Default)]
pub struct Store {
    /// By resource, namespace and name.
    objects: BTreeMap<[String; 3], Value>,
    pub version: u64,
}

/// What a request is about. A part that it does not name is empty.
#[derive(Clone)]
pub struct Target {
    pub resource: String,
    namespace: String,
    pub name: String,
    pub subresource: String,
    pub query: HashMap<String, String>,
}

impl Store {
    pub fn put(&mut self, mut object: Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let metadata = &mut object["metadata"];
        self.version += 1;
        if metadata["resourceVersion"].is_null() {
            metadata["resourceVersion"] = self.version.to_string().into();
        }
        let key = [resource, text(&metadata["namespace"]), text(&metadata["name"])];
        self.objects.insert(key, object);
    }

    pub fn get(&self, target: &Target) -> Option<Value> {
        self.objects.get(&target.key()).cloned()
    }

    pub fn delete(&mut self, target: &Target) {
        self.objects.remove(&target.key());
    }

    pub fn list(&self, target: &Target) -> Vec<Value> {
        let of_resource = self.objects.iter().filter(|([it, ..], _)| *it == target.resource);
        of_resource.map(|(_, object)| object).filter(|it| target.selects(it)).cloned().collect()
    }

    /// A JSON merge patch.
    pub fn patch(&mut self, target: &Target, patch: &Value) -> Option<Value> {
        let mut object = self.get(target)?;
        merge(&mut object, patch);
        object["metadata"]["resourceVersion"] = Value::Null;
        self.put(object);
        self.get(target)
    }
}

impl Target {
    pub fn of(uri: &Uri) -> Self {
        let path = Vec::from_iter(uri.path().split('/').skip_while(|part| *part != "v1").skip(1));
        let (namespace, path) = match &path[..] {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            path => ("", path),
        };
        let [resource, name, subresource] =
            [0, 1, 2].map(|at| path.get(at).unwrap_or(&"").to_string());
        let query = url::form_urlencoded::parse(uri.query().unwrap_or("").as_bytes());
        let query = query.into_owned().collect();
        Self { resource, namespace: namespace.into(), name, subresource, query }
    }

    fn key(&self) -> [String; 3] {
        [&self.resource, &self.namespace, &self.name].map(String::clone)
    }

    fn selects(&self, object: &Value) -> bool {
        let (metadata, term) = (&object["metadata"], |key| self.query.get(key)?.split_once('='));
        (self.namespace.is_empty() || metadata["namespace"] == self.namespace)
            && term("labelSelector").is_none_or(|(key, value)| metadata["labels"][key] == value)
            && term("fieldSelector").is_none_or(|(_, name)| metadata["name"] == name)
    }
}

fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *object = patch.clone() };
    for (key, value) in fields {
        merge(&mut object[key], value);
    }
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}
