//! A checkpoint image, whose container the runtime builds on another image in its cache.

use tonic::Status;

use super::{Pulled, app_content, message};
use crate::api::site::Site;
use crate::support::{Content, Flavour, Node, Pod, PullPolicy, Pushed};

async fn restoring(flavour: Flavour, config: &str) -> Pulled {
    let mut node = Node::new(flavour, 34);
    node.runtime.restore_checkpoints();
    node.daemon.config(config);
    Pulled::on(node).await
}

/// A public checkpoint whose base is the private image.
fn publish_checkpoint(node: &Node) -> Pushed {
    let content = Content::new("dump").checkpoint_of(&app_content());
    let checkpoint = node.registry.push("tenant/dump:1", &content);
    node.registry.make_public(&checkpoint);
    checkpoint
}

#[tokio::test]
async fn a_checkpoint_does_not_run_a_private_base_for_a_pod_without_its_secret() {
    for flavour in Flavour::ALL {
        let it = restoring(flavour, "{}").await;
        let checkpoint = publish_checkpoint(&it.node);
        let thief = Pod::new("thief", &checkpoint.name);
        let refusal = message(it.node.kubelet.start_with_retries(&thief).await.unwrap_err());
        assert!(refusal.contains(&it.app.repository), "{refusal}");
        assert_eq!(it.node.runtime.containers().len(), 1, "only the owner's is left");

        let restored = it.node.kubelet.start(&it.owner.with_image(&checkpoint.name)).await;
        assert_eq!(restored.unwrap().image_id, it.app.id);
        let unguarded = it.node.stock_kubelet().start(&thief).await;
        assert_eq!(unguarded.unwrap().image_id, it.app.id);
    }
}

#[tokio::test]
async fn a_pod_whose_secret_can_pull_the_base_is_restored() {
    let site = Site::new(Flavour::Containerd, 34);
    site.runtime.restore_checkpoints();
    let site = site.warmed("{}").await;
    let checkpoint = publish_checkpoint(&site);
    let bobs = site.apply(Pod::new("bobs", &checkpoint.name).credentials(&site.bob));
    assert_eq!(site.kubelet.start(&bobs).await.unwrap().image_id, site.app.id);
    assert!(site.kubelet.start(&site.apply(Pod::new("thief", &checkpoint.name))).await.is_err());
}

#[tokio::test]
async fn an_image_that_ran_as_an_ordinary_one_is_gated_once_it_becomes_a_checkpoint() {
    let it = restoring(Flavour::Containerd, "{}").await;
    let ordinary = it.node.registry.push("tenant/dump:1", &Content::new("dump"));
    it.node.registry.make_public(&ordinary);
    let thief = Pod::new("thief", &ordinary.name).policy(PullPolicy::Always);
    assert!(it.runs(&thief).await);
    assert_eq!(publish_checkpoint(&it.node).id, ordinary.id);
    assert!(!it.runs(&thief).await);
}

#[tokio::test]
async fn a_container_whose_base_cannot_be_learnt_is_refused_unless_its_pod_is_exempt() {
    let it = restoring(Flavour::Crio, "{}").await;
    let thief = Pod::new("thief", &publish_checkpoint(&it.node).name);
    it.node.runtime.fail("ListContainers", Status::internal("broken"));
    let refusal = message(it.node.kubelet.start(&thief).await.unwrap_err());
    assert!(refusal.contains("base image") && refusal.contains("try again"), "{refusal}");
    it.node.daemon.audit_line(|line| line["reason"] == "unknown-checkpoint-base").await;
    assert_eq!(it.node.runtime.containers().len(), 1);
    assert!(it.runs(&Pod::new("system", &thief.image).namespace("kube-system")).await);
}

#[tokio::test]
async fn audit_mode_lets_a_checkpoint_run_and_judges_its_base() {
    let it = restoring(Flavour::Crio, "mode: audit").await;
    assert!(it.runs(&Pod::new("thief", &publish_checkpoint(&it.node).name)).await);
    let base = format!("sha256:{}", it.app.id);
    let line =
        it.node.daemon.audit_line(|it| it["pod"]["name"] == "thief" && it["image"]["id"] == *base);
    assert_ne!(line.await["outcome"], "allowed");
}

#[tokio::test]
async fn a_runtime_that_restores_no_checkpoints_is_not_asked_about_new_containers() {
    for flavour in Flavour::ALL {
        let it = Pulled::on(Node::new(flavour, 34)).await;
        it.node.runtime.fail("ListContainers", Status::internal("broken"));
        assert!(it.runs(&it.owner).await);
    }
}
