//! An image whose tag was overwritten, or that has a name at which it was never pulled.

use std::time::Duration;

use super::site::*;
use crate::api::site::Site;
use crate::support::{Content, Pod, PullPolicy, Pulled, app_content, runs};

#[tokio::test]
async fn a_recheck_moves_no_tag_when_the_registry_has_dropped_the_digest() {
    for (is_by_digest, is_revoked) in [(true, false), (false, false), (false, true)] {
        let mut node = containerd_node();
        let site = new_site(&node);
        node.daemon.config("recheckPeriod: 1s").start().await;
        let (alice, old) =
            (site.user("alice", "secret"), site.push("app:v1", &Content::new("old")));
        let name = if is_by_digest { &old.by_digest } else { &old.name };
        let pod = |pod| Pod::new(pod, name).credentials(&alice);
        node.kubelet.start(&pod("first")).await.unwrap();
        site.delete(&old);
        site.push("app:v1", &Content::new("new"));
        if is_revoked {
            site.revoke(&alice);
        }
        tokio::time::sleep(Duration::from_millis(1100)).await;
        assert_eq!(runs(&node, &pod("second")).await, !is_revoked);
        assert!(node.runtime.image(name).unwrap().id.ends_with(&old.id));
    }
}

#[tokio::test]
async fn a_repository_with_no_manifest_left_renews_nothing() {
    let mut node = containerd_node();
    let site = new_site(&node);
    node.daemon.config("recheckPeriod: 1ns").start().await;
    let (alice, old) = (site.user("alice", "secret"), site.push("app:v1", &Content::new("old")));
    let pod = |pod| Pod::new(pod, &old.name).credentials(&alice);
    node.kubelet.start(&pod("first")).await.unwrap();
    site.delete(&old);
    assert!(!runs(&node, &pod("second")).await);
}

#[tokio::test]
async fn a_proof_serves_under_a_new_name_and_is_rechecked_where_it_was_made() {
    const ALIAS: &str = "registry.test/other/alias:1";
    let site = Site::warm("recheckPeriod: 1ns").await;
    site.runtime.side_load(ALIAS, &site.app.content);
    let pod = |name, secret| site.apply(Pod::new(name, ALIAS).credentials(secret));
    site.starts_without_nudge(&pod("same", &site.alice)).await;
    site.never_runs(&pod("other", &site.bob)).await;
    site.registry.revoke(&site.alice);
    site.never_runs(&pod("revoked", &site.alice)).await;

    let without_api = Pulled::new().await;
    without_api.node.runtime.side_load(ALIAS, &app_content());
    assert!(without_api.runs(&Pod::new("same", ALIAS).credentials(&without_api.alice)).await);
    assert!(!without_api.runs(&Pod::new("none", ALIAS)).await);
}

#[tokio::test]
async fn a_public_image_that_was_pulled_with_a_login_runs_for_never_after_an_anonymous_check() {
    let site = Site::warm("").await;
    let public = site.registry.push("public:v1", &Content::new("public"));
    site.registry.make_public(&public);
    let owner = Pod::new("owner", &public.name).credentials(&site.alice);
    site.kubelet.start(&site.apply(owner)).await.unwrap();
    let never = |name, image| site.apply(Pod::new(name, image).policy(PullPolicy::Never));
    site.starts_without_nudge(&never("anyone", &public.name)).await;
    site.never_runs(&never("thief", &site.app.name)).await;
}
