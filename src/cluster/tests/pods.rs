use futures_util::future::join_all;

use super::*;
use crate::cluster::pod::{ImageUse, PullPolicy};

#[tokio::test]
async fn every_image_of_a_pod_is_listed_with_its_policy() {
    let fixture = Fixture::new();
    let mut pod = mock::pod("team", "a", "a", IMAGE, &["login", "", "other", "login"]);
    let spec = &mut pod["spec"];
    spec["imagePullSecrets"].as_array_mut().unwrap().push(json!({}));
    spec["initContainers"] = json!([{ "name": "init", "image": "i", "imagePullPolicy": "Never" }]);
    spec["ephemeralContainers"] =
        json!([{ "name": "debug", "image": "d", "imagePullPolicy": "?" }]);
    spec["volumes"] = json!([
        { "name": "scratch", "emptyDir": {} },
        { "name": "model", "image": { "reference": "m", "pullPolicy": "Always" } },
    ]);
    fixture.api.put(pod);
    let pod = fixture.read("a").await.unwrap();
    let expected = [
        ("app", false, IMAGE, PullPolicy::IfNotPresent),
        ("init", false, "i", PullPolicy::Never),
        ("debug", false, "d", PullPolicy::Always),
        ("model", true, "m", PullPolicy::Always),
    ];
    let expected = expected.map(|(container, is_volume, image, policy)| ImageUse {
        container: container.into(),
        is_volume,
        image: image.into(),
        policy,
    });
    assert_eq!(pod.images, expected);
    assert_eq!(pod.pull_secrets, ["login", "other"]);
}

#[tokio::test]
async fn the_workload_is_the_controller_or_its_deployment() {
    let fixture = Fixture::new();
    for (name, kind, owner, controller, expected) in [
        ("a", "ReplicaSet", "web-5d4f", true, Some("Deployment/web")),
        ("b", "ReplicaSet", "by-hand", true, Some("ReplicaSet/by-hand")),
        ("c", "Job", "report-5d4f", true, Some("Job/report-5d4f")),
        ("d", "ConfigMap", "settings", false, None),
    ] {
        let mut pod = mock::pod("team", name, name, IMAGE, &[]);
        pod["metadata"]["labels"] = json!({ "pod-template-hash": "5d4f" });
        pod["metadata"]["ownerReferences"] =
            json!([{ "kind": kind, "name": owner, "controller": controller }]);
        fixture.api.put(pod);
        assert_eq!(fixture.read(name).await.unwrap().workload.as_deref(), expected);
    }
}

#[tokio::test]
async fn a_pod_that_was_deleted_or_replaced_is_gone() {
    let fixture = Fixture::new();
    fixture.new_pod("a", &[]).await;
    assert_eq!(fixture.cluster.pod("team", "a", "earlier-uid").await, Err(ApiError::Gone));
    assert_eq!(fixture.read("elsewhere").await, Err(ApiError::Gone));
    fixture.api.fail("/api", Fault::Status(404));
    assert_eq!(fixture.read("deleted").await, Err(ApiError::Gone));
    fixture.api.fail("/api", Fault::Status(403));
    assert_eq!(fixture.read("hidden").await, Err(ApiError::Forbidden("scripted failure".into())));
    assert_eq!(fixture.cluster.state(), ApiState::Up);
}

#[tokio::test]
async fn readers_of_a_pod_share_an_answer_for_a_moment() {
    let fixture = Fixture::new();
    let path = mock::path("pods", "team", "a");
    fixture.put_pod("a", &[]);
    assert!(join_all([(); 10].map(|()| fixture.read("a"))).await.iter().all(Result::is_ok));
    fixture.connect();
    fixture.read("a").await.unwrap();
    assert_eq!(fixture.api.count(&path), 1);
    skip(PAST_REUSE).await;
    fixture.read("a").await.unwrap();
    assert_eq!(fixture.api.count(&path), 2);
}
