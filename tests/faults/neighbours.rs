//! The runtime and the kubelet misbehave.

use tonic::{Code, Status};

use super::{assert_promises_hold, assert_relays};
use crate::support::{Content, Pod, Pulled, StartError};

#[tokio::test]
async fn while_the_runtime_is_away_calls_are_unavailable_and_no_record_is_lost() {
    let mut it = Pulled::new().await;
    it.node.runtime.stop().await;
    it.node.daemon.restart().await;
    let Err(StartError::Inspect(status)) = it.node.kubelet.start(&it.owner).await else { panic!() };
    assert_eq!(status.code(), Code::Unavailable);
    it.node.runtime.start();
    it.node.registry.down();
    assert_promises_hold(&it).await;
}

#[tokio::test]
async fn a_runtime_that_restarts_after_storing_an_image_opens_nothing() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let owner = Pod::new("owner", &tool.name).credentials(&it.alice);
    let hold = it.node.runtime.hold_next_reply("PullImage");
    let (started, ()) = tokio::join!(it.node.kubelet.start(&owner), async {
        hold.reached().await;
        it.node.runtime.restart().await;
    });
    assert!(started.is_err() && it.node.runtime.image(&tool.name).is_some());
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
    assert!(it.runs(&owner).await);
}

#[tokio::test]
async fn a_hanging_listing_holds_up_only_the_pull_that_needs_it() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let puller = Pod::new("puller", &tool.name).credentials(&it.alice);
    let hold = it.node.runtime.hold_next("ListImages");
    let (ran, ()) = tokio::join!(it.runs(&puller), async {
        hold.reached().await;
        assert_promises_hold(&it).await;
        assert!(it.runs(&it.owner).await);
        hold.release().await;
    });
    assert!(ran);
}

#[tokio::test]
async fn a_runtime_that_cannot_list_its_images_opens_nothing_and_still_pulls() {
    let it = Pulled::new().await;
    it.node.runtime.fail("ListImages", Status::internal("broken"));
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    assert!(it.runs(&Pod::new("owner", &tool.name).credentials(&it.alice)).await);
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
    assert_promises_hold(&it).await;
}

#[tokio::test]
async fn a_kubelet_that_restarts_mid_pull_opens_nothing() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let owner = Pod::new("owner", &tool.name).credentials(&it.alice);
    let hold = it.node.runtime.hold_next_despite_cancel("PullImage");
    tokio::select! {
        _ = it.node.kubelet.start(&owner) => panic!("the pull is held"),
        () = hold.reached() => {}
    }
    it.node.kubelet.restart().await;
    hold.cancelled().await;
    hold.release().await;
    assert_relays(&it).await;
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
    assert!(it.runs(&owner).await);
}

#[tokio::test]
async fn a_clean_up_whose_listing_predates_a_pull_does_not_drop_its_record() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let owner = Pod::new("owner", &tool.name).credentials(&it.alice);
    it.node.runtime.side_load("local.test/old:1", &Content::new("old"));
    let pull = it.node.runtime.hold_next("PullImage");
    let (ran, ()) = tokio::join!(it.runs(&owner), async {
        pull.reached().await;
        let listing = it.node.runtime.hold_next_reply("ListImages");
        let (removed, ()) = tokio::join!(it.node.kubelet.remove_image("local.test/old:1"), async {
            listing.reached().await;
            pull.release().await;
            it.node.daemon.audit_line(|line| line["image"]["name"] == *tool.name).await;
            listing.release().await;
        });
        removed.unwrap();
    });
    assert!(ran);
    it.node.registry.down();
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
    assert!(it.runs(&Pod::new("friend", &tool.name).credentials(&it.alice)).await);
}

#[tokio::test]
async fn an_image_removed_before_its_pull_returns_is_simply_pulled_again() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let owner = Pod::new("owner", &tool.name).credentials(&it.alice);
    let hold = it.node.runtime.hold_next_reply("PullImage");
    let (ran, ()) = tokio::join!(it.runs(&owner), async {
        hold.reached().await;
        it.node.kubelet.remove_image(&tool.id).await.unwrap();
        hold.release().await;
    });
    assert!(ran);
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
}

#[tokio::test]
async fn a_listing_that_hangs_for_good_is_given_up_and_opens_nothing() {
    let it = Pulled::new().await;
    let tool = it.node.registry.push("team/tool:1", &Content::new("tool"));
    let _never_released = it.node.runtime.hold_next("ListImages");
    assert!(it.runs(&Pod::new("puller", &tool.name).credentials(&it.alice)).await);
    assert!(!it.runs(&Pod::new("thief", &tool.name)).await);
}
