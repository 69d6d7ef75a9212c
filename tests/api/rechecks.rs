//! What happens once a proof has expired.

use super::site::{SHORT_PERIOD, Site, let_proofs_expire};
use crate::support::api::Fault;
use crate::support::{Content, Pod, PullPolicy, Registry};

#[tokio::test]
async fn an_expired_proof_is_renewed_by_one_check_even_for_never() {
    let site = Site::warm(SHORT_PERIOD).await;
    let_proofs_expire().await;
    let pod = Pod::new("web", &site.app.name).policy(PullPolicy::Never).credentials(&site.alice);
    site.starts_without_nudge(&site.apply(pod)).await;
    assert_eq!(site.registry.logins("alice"), 2);
}

#[tokio::test]
async fn revoked_credentials_end_with_their_proof_and_get_no_grace_later() {
    let site = Site::warm(SHORT_PERIOD).await;
    site.registry.revoke(&site.alice);
    let_proofs_expire().await;
    site.never_runs(&site.pod("denied", &[&site.alice])).await;
    site.registry.down();
    site.never_runs(&site.pod("in-outage", &[&site.alice])).await;
}

async fn only_proven_credentials_get_grace(outage: fn(&Registry), api_fault: Option<Fault>) {
    let site = Site::warm(SHORT_PERIOD).await;
    let public = site.registry.push("public:v1", &Content::new("public"));
    site.registry.make_public(&public);
    site.kubelet.start(&site.apply(Pod::new("opener", &public.name))).await.unwrap();
    let_proofs_expire().await;
    outage(&site.registry);
    if let Some(fault) = api_fault {
        site.api.fail("/", fault);
    }

    let proven = site.pod("proven", &[&site.alice]);
    assert_eq!(site.kubelet.start(&proven).await.unwrap().user, "1234");
    assert_eq!(site.audited(&proven, "grace").await["outcome"], "allowed");
    site.starts_without_nudge(&site.apply(Pod::new("public", &public.name))).await;

    // Its own pull might hang for good, so it goes straight to the gate.
    let unproven = site.pod("unproven", &[&site.bob]);
    site.kubelet.run_sandbox(&unproven).await.unwrap();
    assert_eq!(site.kubelet.image_status(&unproven).await.unwrap(), None);
    let refusal = site.kubelet.create(&unproven, &site.app.id).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::PermissionDenied, "{refusal}");
}

#[tokio::test]
async fn grace_covers_a_registry_that_is_down() {
    only_proven_credentials_get_grace(Registry::down, None).await;
    only_proven_credentials_get_grace(|registry| registry.answer(429), None).await;
}

#[tokio::test]
async fn grace_covers_a_registry_that_hangs() {
    only_proven_credentials_get_grace(Registry::hang, None).await;
}

#[tokio::test]
async fn grace_needs_no_api_server() {
    only_proven_credentials_get_grace(Registry::down, Some(Fault::Hang)).await;
    only_proven_credentials_get_grace(Registry::hang, Some(Fault::Status(503))).await;
}

#[tokio::test]
async fn a_registry_can_have_its_own_period() {
    let site = Site::warm("registries: {strict.test: {recheckPeriod: 1s}}").await;
    let strict = site.runtime.registry("strict.test");
    let carol = strict.user("carol", "secret");
    let image = strict.push("app:v1", &Content::new("strict"));
    let pod = |name| site.apply(Pod::new(name, &image.name).credentials(&carol));
    site.kubelet.start(&pod("a")).await.unwrap();
    let_proofs_expire().await;
    site.starts_without_nudge(&pod("b")).await;
    site.starts_without_nudge(&site.pod("c", &[&site.alice])).await;
    assert_eq!((strict.requests(), site.registry.requests()), (2, 1));
}

#[tokio::test]
async fn a_registry_can_go_without_grace() {
    let site =
        Site::warm("recheckPeriod: 1s\nregistries: {registry.test: {outageGrace: 0s}}").await;
    let_proofs_expire().await;
    site.registry.down();
    site.never_runs(&site.pod("web", &[&site.alice])).await;
}

#[tokio::test]
async fn a_restart_is_not_rechecked_by_default() {
    let site = Site::warm(SHORT_PERIOD).await;
    let pod = site.pod("web", &[&site.bob]);
    site.kubelet.start(&pod).await.unwrap();
    site.registry.revoke(&site.bob);
    let_proofs_expire().await;
    site.starts_without_nudge(&pod).await;
    assert_eq!(site.registry.logins("bob"), 1);
}

#[tokio::test]
async fn recheck_restarts_stops_only_the_pod_whose_credentials_were_revoked() {
    let site = Site::warm("recheckPeriod: 1s\nrecheckRestarts: true").await;
    let (kept, revoked) = (site.pod("kept", &[&site.alice]), site.pod("revoked", &[&site.bob]));
    site.kubelet.start(&kept).await.unwrap();
    site.kubelet.start(&revoked).await.unwrap();
    site.registry.revoke(&site.bob);
    let_proofs_expire().await;
    let before = site.registry.logins("alice");
    site.kubelet.start(&kept).await.unwrap();
    assert!(site.registry.logins("alice") > before);
    site.never_runs(&revoked).await;
}

#[tokio::test]
async fn after_a_reboot_every_pod_that_ran_comes_back_with_no_registry_and_no_api() {
    let mut site = Site::warm("recheckPeriod: 1s\noutageGrace: 0s").await;
    let pods = [site.pod("a", &[&site.alice]), site.pod("b", &[&site.bob])];
    for pod in &pods {
        site.kubelet.start(pod).await.unwrap();
    }
    site.daemon.stop().await;
    site.runtime.wipe_pods();
    site.runtime.restart().await;
    site.kubelet.restart().await;
    site.registry.down();
    site.api.fail("/", Fault::Hang);
    let_proofs_expire().await;
    site.daemon.start().await;
    for pod in &pods {
        site.starts_without_nudge(pod).await;
    }
    site.never_runs(&site.pod("new", &[&site.alice])).await;
}
