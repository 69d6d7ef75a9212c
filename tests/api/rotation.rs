//! Credentials that are replaced long before their proof expires.

use serde_json::json;

use super::as_kubelet::as_kubelet;
use super::site::{SHORT_PERIOD, Site, let_proofs_expire, manifest};
use crate::support::api;
use crate::support::{Content, Credentials, Pod, PullPolicy};

const EARLY: &str = "2026-01-01T00:00:00Z";
const POD_BEGINS: &str = "2026-01-02T00:00:00Z";
const LATE: &str = "2026-01-03T00:00:00Z";

/// Its Secret has this UID, and now holds this token.
pub fn pod_with_token(site: &Site, name: &str, uid: &str, token: &Credentials) -> Pod {
    let pod = site.pod(name, &[token]);
    let mut secret = api::pull_secret(
        "default",
        &token.username,
        "registry.test",
        &token.username,
        &token.password,
    );
    secret["metadata"]["uid"] = uid.into();
    site.api.put(secret);
    pod
}

async fn pulled_with_first_token() -> (Site, Credentials) {
    let site = Site::warm("").await;
    let first = site.registry.user("robot", "token-1");
    site.kubelet.start(&pod_with_token(&site, "before", "u1", &first)).await.unwrap();
    (site, Credentials::new("robot", "token-2"))
}

#[tokio::test]
async fn in_an_outage_a_secret_gets_the_grace_of_the_token_that_it_held_before() {
    let (site, next) = pulled_with_first_token().await;
    site.registry.answer(503);
    let pod = pod_with_token(&site, "after", "u1", &next);
    site.starts_without_nudge(&pod).await;
    site.audited(&pod, "grace").await;
    site.never_runs(&pod_with_token(&site, "namesake", "u2", &next)).await;
}

#[tokio::test]
async fn an_outage_that_only_the_new_token_meets_gives_no_grace() {
    let (site, next) = pulled_with_first_token().await;
    site.runtime.fail_next("PullImage", tonic::Status::unknown("invalid header field value"));
    site.never_runs(&pod_with_token(&site, "after", "u1", &next)).await;
}

/// Its only Secret is for another registry, and was last written at `changed`.
fn pod_with_other_secret(site: &Site, name: &str, changed: &str) -> Pod {
    let mut secret = api::pull_secret("default", name, "other.test", "user", "password");
    secret["metadata"]["managedFields"] = json!([{ "time": changed }]);
    site.api.put(secret);
    let pod = Pod::new(name, &site.app.name);
    let mut object = manifest(&pod);
    object["metadata"]["creationTimestamp"] = POD_BEGINS.into();
    object["spec"]["imagePullSecrets"] = json!([{ "name": name }]);
    site.api.put(object);
    pod
}

#[tokio::test]
async fn a_providers_image_stays_open_while_the_provider_fails() {
    let Some(mut site) = as_kubelet(json!({ "matchImages": ["registry.test"] })) else { return };
    site.kubelet.node_credentials = vec![site.registry.user("node", "token-1")];
    site.daemon.config(SHORT_PERIOD).start().await;
    let first = pod_with_other_secret(&site, "first", EARLY);
    site.kubelet.start(&first).await.unwrap();
    assert_eq!(site.audited(&first, "pulled").await["source"], "node");

    let_proofs_expire().await;
    site.kubelet.node_credentials.clear();
    site.starts_after_nudge(&pod_with_other_secret(&site, "second", EARLY)).await;
    site.starts_without_nudge(&site.pod("third", &[])).await;
    site.daemon.stop().await;
    let record = std::fs::read_dir(site.daemon.state_dir().join("images")).unwrap().next();
    let record = std::fs::read_to_string(record.unwrap().unwrap().path()).unwrap();
    assert!(!record.contains("deniedSince"), "an anonymous denial counted against the node");
}

#[tokio::test]
async fn a_token_is_not_the_nodes_if_a_secret_of_its_pod_has_changed() {
    let Some(mut site) = as_kubelet(json!({ "matchImages": ["registry.test"] })) else { return };
    site.daemon.start().await;
    let first = pod_with_other_secret(&site, "first", LATE).credentials(&site.alice);
    site.kubelet.start(&first).await.unwrap();
    site.never_runs(&site.pod("thief", &[])).await;
}

#[tokio::test]
async fn a_token_is_not_the_nodes_if_a_change_to_a_secret_was_backdated() {
    for is_made_anew in [false, true] {
        let provider = json!({ "matchImages": ["registry.test"] });
        let Some(mut site) = as_kubelet(provider) else { return };
        site.daemon.start().await;
        let first = pod_with_other_secret(&site, "first", EARLY).credentials(&site.alice);
        if !is_made_anew {
            let sidecar = site.registry.push("sidecar:1", &Content::new("sidecar"));
            site.kubelet.start(&first.clone().with_image(&sidecar.name)).await.unwrap();
        }
        let mut secret = api::pull_secret("default", "first", "other.test", "user", "new");
        secret["metadata"]["managedFields"] = json!([{ "time": EARLY }]);
        secret["metadata"]["creationTimestamp"] = if is_made_anew { LATE } else { EARLY }.into();
        site.api.put(secret);
        site.kubelet.start(&first).await.unwrap();
        site.never_runs(&site.pod("thief", &[])).await;
    }
}

/// A daemon behind a kubelet whose credential provider exchanges service account tokens.
async fn with_token_exchange(config: &str) -> Option<Site> {
    let mut site = as_kubelet(json!({ "matchImages": ["*.test"], "tokenAttributes": {} }))?;
    site.daemon.config(config).start().await;
    Some(site)
}

/// It has no Secret, and its service account has this UID.
fn pod_of_account(site: &Site, pod: Pod, uid: &str) -> Pod {
    let metadata = json!({ "namespace": "default", "name": "app", "uid": uid });
    site.api.put(json!({ "kind": "ServiceAccount", "metadata": metadata }));
    let mut object = manifest(&pod);
    object["spec"]["serviceAccountName"] = "app".into();
    site.api.put(object);
    pod
}

#[tokio::test]
async fn a_denied_token_does_not_hide_the_next_one_of_the_same_service_account() {
    let Some(site) = with_token_exchange("").await else { return };
    site.kubelet.start(&site.pod("owner", &[&site.alice])).await.unwrap();
    let pod = pod_of_account(&site, Pod::new("second", &site.app.name), "u1");
    let pod = pod.credentials(&Credentials::new("denied", "token")).credentials(&site.bob);
    site.kubelet.start(&pod).await.unwrap();
}

#[tokio::test]
async fn a_service_accounts_token_goes_only_to_the_registry_that_it_is_for() {
    let Some(site) = with_token_exchange("recheckPeriod: 1ns").await else { return };
    let first = pod_of_account(&site, Pod::new("first", &site.app.name), "u1");
    site.kubelet.start(&first.credentials(&site.alice)).await.unwrap();
    let other = site.runtime.registry("other.test");
    let copy = other.push("copy:1", &site.app.content);
    site.runtime.side_load(&copy.name, &copy.content);
    let second = pod_of_account(&site, Pod::new("second", &copy.name), "u1");
    site.kubelet.start(&second.credentials(&other.user("elsewhere", "token"))).await.ok();
    assert_eq!((site.registry.logins("elsewhere"), other.logins("elsewhere")), (0, 1));
}

#[tokio::test]
async fn a_service_accounts_tokens_share_one_proof_and_its_grace() {
    let Some(mut site) = with_token_exchange("").await else { return };
    let pod = |site: &Site, name: &str, uid: &str, policy| {
        let pod = pod_of_account(site, Pod::new(name, &site.app.name).policy(policy), uid);
        pod.credentials(&site.registry.user(name, "a token of its own"))
    };
    site.kubelet.start(&pod(&site, "first", "u1", PullPolicy::IfNotPresent)).await.unwrap();
    site.starts_without_nudge(&pod(&site, "never", "u1", PullPolicy::Never)).await;
    site.never_runs(&pod(&site, "namesake", "u2", PullPolicy::Never)).await;
    assert_eq!(site.registry.logins("never"), 0);

    site.daemon.config("recheckPeriod: 1ns").restart().await;
    site.registry.down();
    let in_outage = pod(&site, "in-outage", "u1", PullPolicy::IfNotPresent);
    site.kubelet.start(&in_outage).await.unwrap();
    site.audited(&in_outage, "grace").await;
}
