//! The runtime comes and goes, and pullproof stays.

use rustix::process::{Resource, Rlimit, prlimit};
use tokio::net::UnixStream;
use tonic::Code;

use super::{DECIDED, OpenCall, UNKNOWN, request_with, version};
use crate::support::{Client, Flavour, Node, eventually};

#[tokio::test]
async fn daemon_starts_without_the_runtime_and_finds_it_later() {
    let mut node = Node::new(Flavour::Containerd, 34);
    node.runtime.stop().await;
    node.daemon.start().await;
    let client = &node.kubelet.client;

    for path in [UNKNOWN, DECIDED] {
        let error = client.unary_raw(path, request_with(b"")).await.unwrap_err();
        assert_eq!(error.code(), Code::Unavailable, "{error}");
        assert!(error.message().contains(node.runtime.socket().to_str().unwrap()), "{error}");
    }

    node.runtime.start();
    assert_eq!(version(client).await.unwrap(), "containerd");
    assert_eq!(node.daemon.stderr().matches("answering Unavailable").count(), 1);
}

#[tokio::test]
async fn runtime_that_dies_during_a_call_shows_as_unavailable() {
    let node = Node::start().await;
    for path in [UNKNOWN, DECIDED] {
        let mut calls = node.runtime.take_over(path);
        let runtime = async {
            let _unanswered = calls.next().await;
            node.runtime.restart().await;
        };
        let (outcome, ()) =
            tokio::join!(node.kubelet.client.unary_raw(path, request_with(b"")), runtime);

        let error = outcome.unwrap_err();
        assert_eq!(error.code(), Code::Unavailable, "{error}");
        assert!(error.message().starts_with("pullproof:"), "{error}");
        assert_eq!(version(&node.kubelet.client).await.unwrap(), "containerd");
    }
}

#[tokio::test]
async fn runtime_that_dies_during_a_stream_shows_as_unavailable() {
    let node = Node::start().await;
    let mut call = OpenCall::new(&node, UNKNOWN).await;
    node.runtime.stop().await;
    assert_eq!(call.status().await.code(), Code::Unavailable);
}

#[tokio::test]
async fn calls_after_each_runtime_restart_share_one_new_connection() {
    let node = Node::start().await;
    for restarts in 1..=10 {
        let mut cut = OpenCall::new(&node, UNKNOWN).await;
        node.runtime.restart().await;
        cut.status().await;

        let calls = (0..20).map(|_| version(&node.kubelet.client));
        futures_util::future::try_join_all(calls).await.unwrap();
        assert_eq!(node.runtime.connections(), 1 + restarts);
    }
}

#[tokio::test]
async fn running_out_of_file_descriptors_stops_no_call_and_passes() {
    let node = Node::start().await;
    version(&node.kubelet.client).await.unwrap();
    let few = Rlimit { current: Some(64), maximum: Some(64) };
    prlimit(Some(node.daemon.pid()), Resource::Nofile, few).unwrap();

    let mut crowd = Vec::new();
    for _ in 0..80 {
        crowd.push(UnixStream::connect(node.daemon.socket()).await.unwrap());
    }
    eventually(|| node.daemon.stderr().contains("cannot accept a connection")).await;
    assert_eq!(version(&node.kubelet.client).await.unwrap(), "containerd");

    drop(crowd);
    assert_eq!(version(&Client::new(&node.daemon.socket())).await.unwrap(), "containerd");
}
