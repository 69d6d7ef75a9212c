//! No container without proof, whichever way a pod asks for one.

use bytes::Bytes;
use prost::Message;
use tonic::Code;

use super::{Pulled, message};
use crate::support::{Content, Credentials, Pod, PullPolicy, StartError, cri, grpc};

#[tokio::test]
async fn pod_without_secret_cannot_run_cached_private_image() {
    let it = Pulled::new().await;
    let id = &it.app.id;
    let names = [
        &it.app.name,
        &it.app.by_digest,
        &format!("sha256:{id}"),
        &format!("sha256:{}", &id[..12]),
    ];
    for name in names {
        for policy in [PullPolicy::IfNotPresent, PullPolicy::Never] {
            let thief = Pod::new("thief", name).policy(policy);
            assert!(!it.runs(&thief).await, "{name} {policy:?}");
            assert!(
                it.node
                    .stock_kubelet()
                    .start(&Pod::new("control", name).policy(policy))
                    .await
                    .is_ok()
            );
        }
    }
}

#[tokio::test]
async fn the_gate_refuses_a_create_that_skipped_every_other_step() {
    let it = Pulled::new().await;
    let thief = it.pod("thief").namespace("tenant");
    it.node.kubelet.run_sandbox(&thief).await.unwrap();
    for name in
        [&it.app.id, &format!("sha256:{}", it.app.id), &it.app.name, &it.app.id[..9].to_owned()]
    {
        let refusal = it.node.kubelet.create(&thief, name).await.unwrap_err();
        assert_eq!(refusal.code(), Code::PermissionDenied);
        assert!(
            refusal.message().contains("tenant/thief")
                && refusal.message().contains("imagePullSecret")
        );
    }
    assert!(it.node.runtime.calls("CreateContainer").is_empty());
}

#[tokio::test]
async fn naming_a_public_image_beside_a_private_id_opens_nothing() {
    let it = Pulled::new().await;
    let public = it.node.registry.push("public/base:1", &Content::new("base"));
    it.node.registry.make_public(&public);
    let thief = Pod::new("thief", &public.name);
    it.node.kubelet.start(&thief).await.unwrap();
    assert_eq!(
        it.node.kubelet.create(&thief, &it.app.id).await.unwrap_err().code(),
        Code::PermissionDenied
    );
}

#[tokio::test]
async fn a_create_without_a_pod_gets_no_one_elses_grant() {
    let it = Pulled::new().await;
    let nobody = Pod { uid: String::new(), ..it.pod("owner") };
    it.node.kubelet.run_sandbox(&nobody).await.unwrap();
    it.node.kubelet.pull_with(&nobody, Some(&it.alice)).await.unwrap();
    assert_eq!(
        it.node.kubelet.create(&nobody, &it.app.id).await.unwrap_err().code(),
        Code::PermissionDenied
    );
}

#[tokio::test]
async fn wrong_password_never_runs_and_sees_the_registrys_own_error() {
    let it = Pulled::new().await;
    let guesser = it.pod("guesser").credentials(&Credentials::new("alice", "wrong"));
    let error = message(it.node.kubelet.start_with_retries(&guesser).await.unwrap_err());
    assert!(error.contains("401 Unauthorized") && !error.contains("sha256:"), "{error}");
    assert_eq!(it.pulled_names(), [it.app.by_digest.as_str()], "retries must not repeat the login");
}

#[tokio::test]
async fn credentials_proven_for_one_repository_open_no_other() {
    let it = Pulled::new().await;
    let carol = it.node.registry.user_of("carol/", "carol", "carol-secret");
    let own = it.node.registry.push("carol/tool:1", &Content::new("tool"));
    assert!(it.runs(&Pod::new("honest", &own.name).credentials(&carol)).await);
    assert!(!it.runs(&it.pod("curious").credentials(&carol)).await);
}

#[tokio::test]
async fn an_image_volume_needs_proof_like_the_containers_own_image() {
    let it = Pulled::new().await;
    it.node.runtime.side_load("local.test/shell:1", &Content::new("shell"));
    let mounts = |name| Pod::new(name, "local.test/shell:1").volume(&it.app.name);
    let thief = mounts("thief");
    assert!(!it.runs(&thief).await);
    let refusal = it.node.kubelet.create(&thief, "local.test/shell:1").await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    let started = it.node.kubelet.start(&mounts("friend").credentials(&it.alice)).await.unwrap();
    assert_eq!(started.volumes, [it.app.id.as_str()]);
}

#[tokio::test]
async fn restoring_a_pod_needs_proof_for_its_images() {
    let it = Pulled::new().await;
    let refusal = it.node.kubelet.restore(&it.pod("thief")).await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    assert!(it.node.runtime.calls("RestorePod").is_empty());
    it.node.kubelet.restore(&it.owner).await.unwrap();
}

#[tokio::test]
async fn the_old_api_version_is_guarded_too() {
    let mut it = Pulled::new().await;
    it.node.kubelet.api = "v1alpha2";
    let thief = it.pod("thief");
    assert!(!it.runs(&thief).await);
    assert_eq!(
        it.node.kubelet.create(&thief, &it.app.id).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    assert!(it.runs(&it.pod("friend").credentials(&it.alice)).await);
}

#[tokio::test]
async fn a_pull_or_create_that_cannot_be_read_is_refused_and_not_forwarded() {
    let it = Pulled::new().await;
    let valid =
        grpc::frame(&it.node.kubelet.pull_request(&it.owner, Some(&it.alice)).encode_to_vec());
    let compressed = Bytes::from([&[1], &valid[1..]].concat());
    let twice = Bytes::from([&valid[..], &valid[..]].concat());
    for method in ["PullImage", "CreateContainer", "RestorePod"] {
        for body in [
            grpc::frame(&[0xff; 9]),
            grpc::frame(&[]),
            valid.slice(..9),
            compressed.clone(),
            twice.clone(),
        ] {
            let error =
                it.node.kubelet.client.unary_raw(&cri::path("v1", method), body).await.unwrap_err();
            assert!(error.message().starts_with("pullproof: cannot read"), "{error:?}");
        }
        assert!(it.node.runtime.calls(method).is_empty(), "{method}");
    }
}

#[tokio::test]
async fn after_a_kubelet_restart_the_gate_catches_what_the_status_could_not_place() {
    let it = Pulled::new().await;
    let (thief, friend) = (it.pod("thief"), it.pod("friend").credentials(&it.alice));
    for pod in [&thief, &friend] {
        it.node.kubelet.run_sandbox(pod).await.unwrap();
    }
    it.node.kubelet.restart().await;
    assert!(it.node.kubelet.start(&it.owner).await.is_ok());
    assert!(matches!(it.node.kubelet.start(&friend).await, Err(StartError::Create(_))));
    assert_eq!(it.node.kubelet.start(&friend).await.unwrap().user, "1234");
    assert!(!it.runs(&thief).await);
}
