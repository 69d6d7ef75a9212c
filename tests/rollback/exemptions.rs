//! Images and pods that need no proof, and the pods from before the first start.

use super::scene::{Scene, Stop};
use crate::api::adoption::until_restricted;
use crate::support::api::Fault;
use crate::support::{Content, Pod, PullPolicy};

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn preloaded_pinned_and_listed_images_and_exempt_pods() {
    let mut scene = Scene::new();
    scene.runtime.side_load("local.test/tool:1", &Content::new("tool"));
    scene.daemon.config("exemptImages: [registry.test/team/listed]").start().await;
    let (pinned, listed) = (scene.push("pinned"), scene.push("listed"));
    scene.start_owner(scene.alices_pod("of-pinned", &pinned)).await;
    scene.start_owner(scene.alices_pod("of-listed", &listed)).await;
    scene.runtime.pin(&pinned.name);
    for (n, image) in ["local.test/tool:1", &pinned.name, &listed.name].into_iter().enumerate() {
        let anyone = |name| Pod::new(&format!("{name}-{n}"), image).policy(PullPolicy::Never);
        scene.start_owner(scene.apply(anyone("early"))).await;
        scene.expect_allowed(scene.apply(anyone("late")));
    }

    let system = Pod::new("system", &scene.app.name).namespace("kube-system");
    scene.start_owner(scene.apply(system.credentials(&scene.alice))).await;
    scene.start_owner(Pod::new("static", &scene.app.name).static_pod()).await;
    scene.refuse_thief(scene.pod("thief", &[])).await;
    scene.expect_stored(r#""preloaded":["local.test/tool"]"#);
    scene.expect_stored(r#""pinned":true"#);
    scene.expect_stored(r#""basis":"exempt""#);
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn an_adoption_that_the_api_has_settled() {
    let (mut scene, resident) = node_with_a_resident().await;
    scene.daemon.start().await;
    scene.start_owner(resident).await;
    until_restricted(&scene).await;
    scene.refuse_thief(scene.pod("thief", &[])).await;
    scene.expect_allowed(scene.pod("replica-in-grace", &[&scene.alice]));
    scene.expect_stored(r#""stale":true"#);
    scene.roll_back_and_forward().await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn an_adoption_that_the_old_program_has_to_settle() {
    let (mut scene, resident) = node_with_a_resident().await;
    scene.api.fail("/", Fault::Status(503));
    scene.daemon.start().await;
    scene.start_owner(resident).await;
    scene.expect_stored(r#""adoptionPending":true"#);
    scene.expect_stored(r#""basis":"adopted""#);
    scene.stop(Stop::Clean).await;
    scene.api.recover();
    scene.expect_refused(scene.pod("thief", &[]));
    scene.roll_back_and_forward_after(Stop::Clean).await;
}

#[tokio::test]
#[ignore = "needs the old program; `make rollback` runs it"]
async fn a_borrower_about_whom_the_registry_has_yet_to_answer() {
    let (mut scene, resident) = node_with_a_resident().await;
    let borrower = scene.pod("borrower", &[]);
    scene.stock_kubelet().start(&borrower).await.unwrap();
    scene.daemon.start().await;
    scene.start_owner(resident).await;
    scene.audited(&borrower, "no-proof").await;
    scene.expect_allowed(borrower);
    scene.expect_stored(r#""dispute":{"#);
    scene.roll_back_and_forward().await;
}

/// Alice's pod runs the private image, and the daemon has never run.
async fn node_with_a_resident() -> (Scene, Pod) {
    let scene = Scene::new();
    let resident = scene.pod("resident", &[&scene.alice]);
    scene.stock_kubelet().start(&resident).await.unwrap();
    scene.registry.down();
    (scene, resident)
}
