//! A healthy API server keeps pods out of the kubelet's pull queue.

use futures_util::future::join_all;
use serde_json::json;

use super::site::{Site, manifest};
use crate::support::api;
use crate::support::{Content, Credentials, Flavour, Pod, PullPolicy, eventually};

#[tokio::test]
async fn pods_with_a_known_secret_start_with_no_nudge_and_no_registry_request() {
    for (flavour, minor) in
        [(Flavour::Containerd, 34), (Flavour::Containerd, 29), (Flavour::Crio, 34)]
    {
        let site = Site::new(flavour, minor).warmed("").await;
        let pods: Vec<_> = (0..20).map(|n| site.pod(&format!("web-{n}"), &[&site.alice])).collect();
        for started in join_all(pods.iter().map(|pod| site.starts_without_nudge(pod))).await {
            assert_eq!((started.user.as_str(), &started.image_id), ("1234", &site.app.id));
        }
        assert_eq!(site.registry.requests(), 1);
        site.never_runs(&site.pod("thief", &[])).await;
    }
}

#[tokio::test]
async fn pods_with_a_new_secret_share_one_check_by_digest() {
    let site = Site::warm("").await;
    site.runtime.clear_log();
    site.registry.hang();
    let pods: Vec<_> = (0..20).map(|n| site.pod(&format!("web-{n}"), &[&site.bob])).collect();
    let release = async {
        let is_read = |pod: &Pod| site.api.count(&api::path("pods", "default", &pod.name)) > 0;
        eventually(|| site.registry.logins("bob") > 0 && pods.iter().all(is_read)).await;
        site.registry.up();
    };
    tokio::join!(join_all(pods.iter().map(|pod| site.starts_without_nudge(pod))), release);

    let [check] = &site.runtime.pulls()[..] else { panic!("{:?}", site.runtime.pulls()) };
    assert_eq!(check.image.as_ref().unwrap().image, site.app.by_digest);
    assert_eq!(check.auth, Some(site.bob.auth()));
    assert!(check.sandbox_config.is_some());
}

#[tokio::test]
async fn a_bad_password_is_tried_once_however_many_pods_hold_it() {
    let site = Site::warm("").await;
    let wrong = Credentials::new("bob", "wrong");
    let pods: Vec<_> = (0..5).map(|n| site.pod(&format!("web-{n}"), &[&wrong])).collect();
    join_all(pods.iter().map(|pod| site.never_runs(pod))).await;
    assert_eq!(site.registry.logins("bob"), 1);
}

#[tokio::test]
async fn a_secret_that_now_holds_a_bad_password_starts_no_new_pod() {
    let site = Site::warm("").await;
    site.starts_without_nudge(&site.pod("before", &[&site.alice])).await;
    site.never_runs(&site.pod("after", &[&Credentials::new("alice", "wrong")])).await;
}

#[tokio::test]
async fn a_known_secret_spares_the_pods_others_a_login() {
    let site = Site::warm("").await;
    let wrong = Credentials::new("carol", "wrong");
    site.starts_without_nudge(&site.pod("known", &[&wrong, &site.alice])).await;
    assert_eq!(site.registry.requests(), 1);
    site.starts_without_nudge(&site.pod("new", &[&wrong, &site.bob])).await;
}

#[tokio::test]
async fn a_secret_for_another_registry_is_neither_sent_nor_believed() {
    let site = Site::warm("").await;
    for (name, owner) in [("proven", &site.alice), ("unproven", &site.bob)] {
        let pod = Pod::new(name, &site.app.name);
        let Credentials { username, password } = owner;
        site.api.put(api::pull_secret("default", name, "other.test", username, password));
        site.api.put(manifest(&pod.clone().credentials(&Credentials::new(name, ""))));
        site.never_runs(&pod).await;
    }
    assert_eq!((site.registry.logins("alice"), site.registry.logins("bob")), (1, 0));
}

#[tokio::test]
async fn never_runs_with_the_right_secret_only() {
    let site = Site::warm("").await;
    let never = |name| Pod::new(name, &site.app.name).policy(PullPolicy::Never);
    site.kubelet.start(&site.apply(never("known").credentials(&site.alice))).await.unwrap();
    site.kubelet.start(&site.apply(never("new").credentials(&site.bob))).await.unwrap();
    site.never_runs(&site.apply(never("thief"))).await;
}

#[tokio::test]
async fn an_image_volume_is_opened_by_the_pods_secret() {
    let site = Site::warm("").await;
    let base = site.registry.push("base:v1", &Content::new("base"));
    site.registry.make_public(&base);
    site.kubelet.start(&site.apply(Pod::new("opener", &base.name))).await.unwrap();
    let pod = |name| Pod::new(name, &base.name).volume(&site.app.name).policy(PullPolicy::Never);
    let started = site.kubelet.start(&site.apply(pod("bob").credentials(&site.bob))).await.unwrap();
    assert_eq!(started.volumes, [site.app.id.as_str()]);
    site.never_runs(&site.apply(pod("thief"))).await;
}

#[tokio::test]
async fn always_follows_a_moved_tag_on_an_old_kubelet() {
    let site = Site::new(Flavour::Containerd, 29).warmed("").await;
    for (name, owner) in [("known", &site.alice), ("new", &site.bob)] {
        let moved = site.registry.push("team/app:v1", &Content::new(name));
        let pod = Pod::new(name, &moved.name).policy(PullPolicy::Always).credentials(owner);
        let before = site.registry.requests();
        assert_eq!(site.kubelet.start(&site.apply(pod)).await.unwrap().image_id, moved.id);
        assert_eq!(site.registry.requests(), before + 1, "{name}");
    }
}

#[tokio::test]
async fn a_check_leaves_a_moved_tag_where_the_node_has_it() {
    let site = Site::warm("").await;
    site.registry.push("team/app:v1", &Content::new("newer"));
    let started = site.starts_without_nudge(&site.pod("bob", &[&site.bob])).await;
    assert_eq!(started.image_id, site.app.id);
    assert!(site.runtime.image(&site.app.name).unwrap().id.ends_with(&site.app.id));
}

#[tokio::test]
async fn the_secrets_of_another_pod_with_the_same_name_open_nothing() {
    let site = Site::warm("").await;
    site.pod("web", &[&site.alice]);
    site.never_runs(&Pod::new("web", &site.app.name)).await;
    assert!(site.api.count(&api::path("pods", "default", "web")) > 0);
}

#[tokio::test]
async fn open_exempt_and_granted_images_cost_no_api_request() {
    let mut site = Site::new(Flavour::Containerd, 34);
    site.runtime.side_load("registry.test/preloaded:v1", &Content::new("preloaded"));
    site.daemon.start().await;
    let public = site.registry.push("public:v1", &Content::new("public"));
    site.registry.make_public(&public);
    site.kubelet.start(&site.apply(Pod::new("opener", &public.name))).await.unwrap();
    assert_eq!(site.api.requests(), [""; 0]);

    let owner = site.pod("owner", &[&site.alice]);
    site.kubelet.start(&owner).await.unwrap();
    // Nothing that was read for the owner is at hand after this.
    site.daemon.restart().await;
    let before = site.api.requests();
    site.kubelet.start(&owner).await.unwrap();
    for pod in [
        Pod::new("public", &public.name).credentials(&site.bob),
        Pod::new("preloaded", "registry.test/preloaded:v1"),
        Pod::new("system", &site.app.name).namespace("kube-system"),
        Pod::new("static", &site.app.name).static_pod(),
    ] {
        site.starts_without_nudge(&site.apply(pod)).await;
    }
    assert_eq!(site.api.requests(), before);
}

#[tokio::test]
async fn audit_lines_name_the_secret_and_the_workload_but_no_password() {
    let mut site = Site::new(Flavour::Containerd, 34);
    site.daemon.start().await;
    for (name, owner, reason) in
        [("a", &site.alice, "pulled"), ("b", &site.alice, "proof"), ("c", &site.bob, "checked")]
    {
        let pod = site.apply(Pod::new(name, &site.app.name).namespace("shop").credentials(owner));
        let mut manifest = manifest(&pod);
        manifest["metadata"]["labels"] = json!({ "pod-template-hash": "5d4f" });
        manifest["metadata"]["ownerReferences"] =
            json!([{ "kind": "ReplicaSet", "name": "web-5d4f", "controller": true }]);
        site.api.put(manifest);
        site.kubelet.start(&pod).await.unwrap();
        let line = site.audited(&pod, reason).await;
        assert_eq!(line["source"], format!("secret:shop/{}", owner.username), "{line}");
        assert_eq!(line["workload"], "Deployment/web", "{line}");
    }
    site.daemon.stop().await;
    let written = json!(site.daemon.audit()).to_string() + &site.daemon.stderr();
    assert!(!written.contains("hunter2"), "{written}");
}

#[tokio::test]
async fn secrets_past_a_pods_share_of_entries_are_left_to_the_kubelet() {
    let site = Site::warm("").await;
    let pod_with = |name, entries: usize| {
        let pod = site.pod(name, &[&Credentials::new(name, ""), &site.alice]);
        let login = json!({"username": "u", "password": "p"});
        let auths: serde_json::Map<_, _> =
            (0..entries).map(|n| (format!("other{n}.test"), login.clone())).collect();
        site.api.put(api::secret("default", name, &json!({ "auths": auths }).to_string()));
        Pod { credentials: vec![site.alice.clone()], ..pod }
    };
    site.starts_without_nudge(&pod_with("within", 255)).await;
    site.starts_after_nudge(&pod_with("past", 256)).await;
}

#[tokio::test]
async fn pods_that_start_together_share_one_read_of_their_secret() {
    let site = Site::warm("").await;
    let pods: Vec<_> = (0..10).map(|n| site.pod(&format!("web-{n}"), &[&site.alice])).collect();
    let reads = || site.api.count(&api::path("secrets", "default", "alice"));
    let before = reads();
    for pod in &pods {
        site.kubelet.run_sandbox(pod).await.unwrap();
    }
    for pod in &pods {
        assert!(site.kubelet.image_status(pod).await.unwrap().is_some());
    }
    assert_eq!(reads() - before, 1);
}

#[tokio::test]
async fn a_pod_that_comes_to_its_image_late_is_judged_on_its_secret_as_it_is_then() {
    let site = Site::warm("").await;
    let [slow, quick] = ["slow", "quick"].map(|name| site.pod(name, &[&site.alice]));
    site.kubelet.run_sandbox(&slow).await.unwrap();
    site.starts_without_nudge(&quick).await;
    let host = site.app.name.split('/').next().unwrap();
    site.api.put(api::pull_secret("default", "alice", host, "alice", "no longer hers"));
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert!(site.kubelet.image_status(&slow).await.unwrap().is_none());
}
