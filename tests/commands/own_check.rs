//! Pods that pullproof allows and Kubernetes' own check refuses. The tests play that check's part.

use prost::Message;
use serde_json::{Value, json};

use super::doctor::assert_finds;
use super::{command, json};
use crate::api::as_kubelet::as_kubelet_with;
use crate::api::site::Site;
use crate::support::{Flavour, Pod, PullPolicy, cri};

async fn site(gate: bool, config: &str) -> Option<Site> {
    let flag = format!("--feature-gates=KubeletEnsureSecretPulledImages={gate}");
    let site = as_kubelet_with(&[&flag], json!({ "matchImages": ["other.test"] }))?;
    Some(site.warmed(config).await)
}

async fn is_told_present(site: &Site, pod: &Pod, times: usize) {
    site.kubelet.run_sandbox(pod).await.unwrap();
    for _ in 0..times {
        assert!(site.kubelet.image_status(pod).await.unwrap().is_some());
    }
}

async fn explained(site: &Site, pod: &Pod) -> Value {
    let reply = json(site, &["explain", &format!("{}/{}", pod.namespace, pod.name)]).await;
    let container = &reply["pod"]["containers"][0];
    json!([container["verdict"], container["reason"]])
}

async fn reported(site: &Site) -> Value {
    let log = site.daemon.audit_log();
    let exit = site.daemon.run(&["report", "-o", "json", log.to_str().unwrap()]).await;
    let report: Value = serde_json::from_str(&exit.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|it| json!([it["pods"][0], it["outcome"], it["reason"]])).collect()
}

async fn the_kubelet_is_named(mut site: Site) {
    let pulls = site.pod("pulls", &[]);
    is_told_present(&site, &pulls, 1).await;
    site.kubelet.pull(&pulls).await.unwrap_err();
    site.kubelet.image_status(&pulls).await.unwrap();
    let never = site.apply(Pod::new("never", &site.app.name).policy(PullPolicy::Never));
    is_told_present(&site, &never, 2).await;
    site.audited(&never, "kubelet-check").await;
    let known = site.pod("known", &[&site.alice]);
    site.starts_without_nudge(&known).await;
    let new = site.pod("new", &[&site.bob]);
    is_told_present(&site, &new, 1).await;
    let image = site.kubelet.pull(&new).await.unwrap();
    site.kubelet.image_status(&new).await.unwrap();
    site.kubelet.create(&new, &image).await.unwrap();

    for pod in [&known, &new] {
        assert_eq!(explained(&site, pod).await[0], "allowed");
    }
    assert_finds(&site, "kubelet-check", "ok", "as recommended").await;
    for is_up in [true, false] {
        if !is_up {
            site.daemon.stop().await;
        }
        for pod in [&pulls, &never] {
            assert_eq!(explained(&site, pod).await, json!(["refused", "kubelet-check"]));
        }
    }
    let said = command(&site, &["explain", "default/pulls"]).await.stdout;
    for part in ["401 Unauthorized", "imagePullCredentialsVerificationPolicy"] {
        assert!(said.contains(part), "{said}");
    }
    let expected = ["never", "pulls"].map(|pod| [pod, "refused", "kubelet-check"]);
    assert_eq!(reported(&site).await, json!(expected));
}

#[tokio::test]
async fn the_kubelet_is_named_for_refusing_a_pod_in_an_exempt_namespace() {
    let Some(site) = site(true, "exemptNamespaces: [default]").await else { return };
    the_kubelet_is_named(site).await;
}

#[tokio::test]
async fn the_kubelet_is_named_for_refusing_a_pod_while_the_mode_is_off() {
    let Some(site) = site(true, "").await else { return };
    assert!(command(&site, &["mode", "off"]).await.stderr.contains("own credential check"));
    the_kubelet_is_named(site).await;
}

#[tokio::test]
async fn the_kubelet_is_not_named_once_pullproof_refuses_the_pod_too() {
    let Some(site) = site(true, "mode: off").await else { return };
    let thief = site.pod("thief", &[]);
    is_told_present(&site, &thief, 1).await;
    site.kubelet.pull(&thief).await.unwrap_err();
    json(&site, &["mode", "enforce"]).await;
    assert_eq!(explained(&site, &thief).await, json!(["refused", "no-proof"]));
    site.never_runs(&thief).await;
    assert_ne!(explained(&site, &thief).await[1], "kubelet-check");
}

#[tokio::test]
async fn a_kubelet_whose_check_is_off_is_not_named() {
    let Some(mut site) = site(false, "exemptNamespaces: [default]").await else { return };
    let pod = site.apply(Pod::new("waiting", &site.app.name).policy(PullPolicy::Never));
    is_told_present(&site, &pod, 3).await;
    assert_eq!(explained(&site, &pod).await, json!(["allowed", "exempt-namespace"]));
    site.daemon.stop().await;
    assert_eq!(reported(&site).await, json!([]));
}

async fn restart_as(site: &mut Site, flavour: Flavour) {
    site.runtime.handle(&cri::path("v1", "Version"), move |mut exchange| async move {
        exchange.body().await.unwrap();
        exchange.reply(Ok(&flavour.version().encode_to_vec())).unwrap();
    });
    site.daemon.restart().await;
}

/// There the kubelet finds no record of a pull, and pulls whenever another pod's pull is running.
#[tokio::test]
async fn on_an_old_crio_a_pull_that_a_neighbour_caused_needs_no_registry() {
    let Some(mut site) = site(true, "").await else { return };
    site.registry.down();
    for (flavour, is_answered) in [(Flavour::Crio, true), (Flavour::NewCrio, false)] {
        restart_as(&mut site, flavour).await;
        let pod = site.pod(&format!("pod-{is_answered}"), &[&site.alice]);
        is_told_present(&site, &pod, 1).await;
        assert_eq!(site.kubelet.pull(&pod).await.is_ok(), is_answered);
        site.kubelet.start(&pod).await.unwrap();
        assert!(site.kubelet.pull(&pod).await.is_err(), "a pull after the creation is not ours");
    }
}

#[tokio::test]
async fn doctor_knows_on_which_crio_the_kubelets_check_has_no_effect() {
    let Some(mut site) = site(true, "mode: off").await else { return };
    for (flavour, result, text) in
        [(Flavour::Crio, "warn", "NEITHER CHECK"), (Flavour::NewCrio, "ok", "as recommended")]
    {
        restart_as(&mut site, flavour).await;
        site.starts_without_nudge(&site.pod(result, &[&site.alice])).await;
        assert_finds(&site, "kubelet-check", result, text).await;
        let status = command(&site, &["status"]).await.stdout;
        assert_eq!(status.contains("is on too"), result == "ok", "{status}");
    }
}
