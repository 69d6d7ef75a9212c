//! Where the API server cannot help, the nudge does the work.

use super::site::Site;
use crate::support::api::{self, Fault};
use crate::support::{Content, Flavour, Pod, PullPolicy, eventually, pause, soon};

#[tokio::test]
async fn a_secret_that_we_cannot_read_is_named_once_and_left_to_the_kubelet() {
    let site = Site::warm("").await;
    let pods = ["a", "b"].map(|name| site.pod(name, &[&site.bob]));
    site.api.put(api::secret("default", "bob", r#"{"auths": "hunter2"}"#));
    for pod in &pods {
        site.starts_after_nudge(pod).await;
    }
    eventually(|| site.daemon.stderr().contains("default/bob")).await;
    let log = site.daemon.stderr();
    assert_eq!(log.matches("default/bob").count(), 1, "{log}");
    assert!(!log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn an_old_kubelets_nudged_pull_is_answered_when_the_api_rules_out_always() {
    let site = Site::new(Flavour::Containerd, 29).warmed("").await;
    let pod = site.apply(Pod::new("web", &site.app.name).namespace("b").credentials(&site.alice));
    site.api.fail(&api::path("secrets", "b", "alice"), Fault::Status(403));
    site.starts_after_nudge(&pod).await;
    assert_eq!(site.registry.requests(), 1);
}

#[tokio::test]
async fn an_old_kubelets_pull_reaches_the_registry_when_the_api_is_down() {
    let site = Site::new(Flavour::Containerd, 29).warmed("").await;
    site.api.fail("/", Fault::Status(503));
    let moved = site.registry.push("team/app:v1", &Content::new("newer"));
    let pod = Pod::new("web", &moved.name).policy(PullPolicy::Always).credentials(&site.alice);
    assert_eq!(site.kubelet.start(&site.apply(pod)).await.unwrap().image_id, moved.id);
}

#[tokio::test]
async fn refusals_hold_and_pods_start_while_the_api_hangs_or_fails() {
    for fault in [Fault::Hang, Fault::Status(503), Fault::Status(401), Fault::Status(403)] {
        let site = Site::warm("").await;
        let granted = site.pod("granted", &[&site.alice]);
        site.starts_without_nudge(&granted).await;
        site.api.fail("/", fault);

        site.starts_after_nudge(&site.pod("known", &[&site.alice])).await;
        assert_eq!(site.registry.requests(), 1);
        site.starts_after_nudge(&site.pod("new", &[&site.bob])).await;
        site.never_runs(&site.pod("thief", &[])).await;
        site.starts_without_nudge(&granted).await;
    }
}

#[tokio::test]
async fn an_api_that_hangs_is_not_waited_on_for_each_pod_and_is_used_once_back() {
    let site = Site::warm("").await;
    site.api.fail("/", Fault::Hang);
    site.starts_after_nudge(&site.pod("a", &[&site.alice])).await;
    site.starts_after_nudge(&site.pod("b", &[&site.alice])).await;
    assert_eq!(site.api.count(&api::path("pods", "default", "b")), 0);
    site.api.recover();
    until_never_pod_runs(&site).await;
}

#[tokio::test]
async fn a_kubeconfig_that_appears_late_is_used() {
    let site = Site::new(Flavour::Containerd, 34);
    std::fs::remove_file(site.kubeconfig()).unwrap();
    let site = site.warmed("").await;
    site.starts_after_nudge(&site.pod("early", &[&site.alice])).await;
    site.api.write_kubeconfig(&site.kubeconfig());
    until_never_pod_runs(&site).await;
}

#[tokio::test]
async fn kubeconfig_none_asks_no_api_server_even_if_the_environment_names_one() {
    let mut site = Site::new(Flavour::Containerd, 34);
    let kubeconfig = site.kubeconfig();
    site.daemon.set("--kubeconfig", "none").env("KUBECONFIG", kubeconfig);
    let site = site.warmed("").await;
    site.starts_after_nudge(&site.pod("web", &[&site.alice])).await;
    assert_eq!(site.api.requests(), [""; 0]);
}

/// Only the API server can vouch for a pod that never pulls.
async fn until_never_pod_runs(site: &Site) {
    let pod = Pod::new("never", &site.app.name).policy(PullPolicy::Never).credentials(&site.alice);
    let pod = site.apply(pod);
    soon(async {
        while site.kubelet.start(&pod).await.is_err() {
            pause().await;
        }
    })
    .await;
}
