//! What the daemon learns from a peer that it takes for the kubelet.

use std::fs;

use serde_json::json;

use super::as_kubelet::as_kubelet;
use super::site::{SHORT_PERIOD, Site, let_proofs_expire};
use crate::support::api::{self, Fault};
use crate::support::{Credentials, Pod, PullPolicy};

fn unrelated_provider() -> serde_json::Value {
    json!({ "matchImages": ["other.test"] })
}

#[tokio::test]
async fn the_kubeconfig_and_node_name_come_from_the_kubelet() {
    let Some(site) = as_kubelet(unrelated_provider()) else { return };
    let site = site.warmed("").await;
    let pod = site.pod("web", &[&site.alice]);
    site.starts_without_nudge(&pod).await;
    assert_eq!(site.audited(&pod, "proof").await["node"], "learnt");
}

#[tokio::test]
async fn a_pull_with_the_nodes_docker_config_opens_the_image() {
    let Some(mut site) = as_kubelet(unrelated_provider()) else { return };
    let login = json!({ "username": site.bob.username, "password": site.bob.password });
    fs::write("config.json", json!({ "auths": { "registry.test": login } }).to_string()).unwrap();
    site.kubelet.node_credentials = vec![site.bob.clone()];
    site.daemon.start().await;
    let first = site.pod("first", &[]);
    site.kubelet.start(&first).await.unwrap();
    assert_eq!(site.audited(&first, "pulled").await["source"], "node");
    let second = site.pod("second", &[]);
    site.starts_without_nudge(&second).await;
    site.audited(&second, "node-credentials").await;
    assert_eq!(site.registry.requests(), 1);
}

#[tokio::test]
async fn a_providers_pull_opens_the_image_also_for_never_after_expiry() {
    let Some(mut site) = as_kubelet(json!({ "matchImages": ["*.test"] })) else { return };
    site.kubelet.node_credentials = vec![site.registry.user("node", "token-1")];
    site.daemon.config(SHORT_PERIOD).start().await;
    site.kubelet.start(&site.pod("first", &[])).await.unwrap();
    let_proofs_expire().await;
    let never = site.apply(Pod::new("never", &site.app.name).policy(PullPolicy::Never));
    site.starts_without_nudge(&never).await;
    site.audited(&never, "node-credentials").await;
}

#[tokio::test]
async fn a_tenants_pull_from_a_providers_registry_opens_nothing() {
    let Some(mut site) = as_kubelet(json!({ "matchImages": ["*.test"] })) else { return };
    site.kubelet.node_credentials = vec![Credentials::new("node", "has no access")];
    let site = site.warmed("").await;
    site.never_runs(&site.pod("thief", &[])).await;
}

/// The first pod lists no secret, yet pulls with alice's credentials.
async fn a_pull_without_secrets_opens_nothing(mut site: Site) {
    site.daemon.start().await;
    site.kubelet.start(&site.pod("first", &[]).credentials(&site.alice)).await.unwrap();
    site.never_runs(&site.pod("thief", &[])).await;
}

#[tokio::test]
async fn a_provider_that_takes_the_pods_token_opens_nothing() {
    let provider = json!({ "matchImages": ["*.test"], "tokenAttributes": {} });
    let Some(site) = as_kubelet(provider) else { return };
    a_pull_without_secrets_opens_nothing(site).await;
}

#[tokio::test]
async fn credentials_of_unknown_origin_open_nothing() {
    let Some(site) = as_kubelet(unrelated_provider()) else { return };
    a_pull_without_secrets_opens_nothing(site).await;
}

#[tokio::test]
async fn a_provider_opens_nothing_for_a_pod_that_we_cannot_read() {
    let Some(site) = as_kubelet(json!({ "matchImages": ["*.test"] })) else { return };
    site.api.fail(&api::path("pods", "default", "first"), Fault::Status(500));
    a_pull_without_secrets_opens_nothing(site).await;
}
