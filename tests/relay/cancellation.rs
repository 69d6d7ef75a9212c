//! A call that one side gives up on ends on the other side too.

use std::future::poll_fn;

use bytes::Bytes;
use h2::Reason;
use rustix::process::Signal;

use super::{DECIDED, OpenCall, UNKNOWN, request_with, version};
use crate::support::{Node, grpc, pause, soon};

/// Resets a call that waits for its answer, and returns the code that the runtime sees.
async fn reset_waiting_call(node: &Node, path: &str, reason: Reason) -> Reason {
    let mut calls = node.runtime.take_over(path);
    let (_response, mut request) = node.kubelet.client.open(grpc::request(path)).await;
    request.send_data(request_with(b""), true).unwrap();
    let mut call = calls.next().await;
    call.body().await.unwrap();

    request.send_reset(reason);

    soon(call.reset()).await.unwrap()
}

#[tokio::test]
async fn cancelling_a_waiting_call_cancels_it_at_the_runtime() {
    let node = Node::start().await;
    for path in [UNKNOWN, DECIDED] {
        assert_eq!(reset_waiting_call(&node, path, Reason::CANCEL).await, Reason::CANCEL, "{path}");
    }
}

#[tokio::test]
async fn request_cancelled_half_way_never_looks_complete_to_the_runtime() {
    let node = Node::start().await;
    let mut calls = node.runtime.take_over(UNKNOWN);
    let (_response, mut request) = node.kubelet.client.open(grpc::request(UNKNOWN)).await;
    request.send_data(Bytes::from_static(b"\0\0\0\0\x09half"), false).unwrap();
    let mut call = calls.next().await;
    soon(grpc::read_chunk(call.request.body_mut())).await.unwrap();

    request.send_reset(Reason::CANCEL);

    assert_eq!(call.body().await.unwrap_err().reason(), Some(Reason::CANCEL));
}

#[tokio::test]
async fn cancelling_a_two_way_stream_cancels_it_at_the_runtime() {
    let node = Node::start().await;
    let mut call = OpenCall::new(&node, UNKNOWN).await;
    call.client_sends.send_reset(Reason::CANCEL);
    let error = soon(grpc::read(&mut call.runtime_reads)).await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::CANCEL));
}

#[tokio::test]
async fn cancelling_an_idle_event_stream_cancels_it_at_the_runtime() {
    let node = Node::start().await;
    let mut call = OpenCall::new(&node, "/runtime.v1.RuntimeService/GetContainerEvents").await;
    call.client_sends.send_data(grpc::frame(b""), true).unwrap();
    soon(grpc::read(&mut call.runtime_reads)).await.unwrap();

    call.client_sends.send_reset(Reason::CANCEL);

    let reason = soon(poll_fn(|cx| call.runtime_sends.poll_reset(cx))).await;
    assert_eq!(reason.unwrap(), Reason::CANCEL);
}

#[tokio::test]
async fn client_that_dies_has_its_calls_cancelled() {
    let node = Node::start().await;
    for path in [UNKNOWN, DECIDED] {
        let mut calls = node.runtime.take_over(path);
        let (_response, mut request) = node.kubelet.client.open(grpc::request(path)).await;
        request.send_data(request_with(b""), true).unwrap();
        let mut call = calls.next().await;
        call.body().await.unwrap();

        node.kubelet.client.disconnect().await;

        assert_eq!(soon(call.reset()).await.unwrap(), Reason::CANCEL, "{path}");
    }
}

#[tokio::test]
async fn runtimes_reset_code_reaches_the_client() {
    let node = Node::start().await;
    let reasons = [Reason::CANCEL, Reason::REFUSED_STREAM, Reason::ENHANCE_YOUR_CALM, 77.into()];
    for reason in reasons {
        for path in [UNKNOWN, DECIDED] {
            let mut calls = node.runtime.take_over(path);
            let (response, mut request) = node.kubelet.client.open(grpc::request(path)).await;
            request.send_data(request_with(b""), true).unwrap();
            calls.next().await.respond.send_reset(reason);
            assert_eq!(soon(response).await.unwrap_err().reason(), Some(reason), "{path}");
        }

        let mut call = OpenCall::new(&node, UNKNOWN).await;
        call.runtime_sends.send_reset(reason);
        let error = soon(grpc::read(&mut call.client_reads)).await.unwrap_err();
        assert_eq!(error.reason(), Some(reason), "in the middle of a stream");
    }
}

#[tokio::test]
async fn clients_reset_code_reaches_the_runtime() {
    let node = Node::start().await;
    let seen = reset_waiting_call(&node, UNKNOWN, Reason::ENHANCE_YOUR_CALM).await;
    assert_eq!(seen, Reason::ENHANCE_YOUR_CALM);
}

#[tokio::test]
async fn request_cancelled_before_it_left_never_arrives_whole() {
    let node = Node::start().await;
    let mut calls = node.runtime.take_over(UNKNOWN);
    version(&node.kubelet.client).await.unwrap();
    node.daemon.signal(Signal::STOP);
    let (_response, mut request) = node.kubelet.client.open(grpc::request(UNKNOWN)).await;
    request.send_data(request_with(b""), true).unwrap();
    pause().await;
    request.send_reset(Reason::CANCEL);
    pause().await;

    node.daemon.signal(Signal::CONT);

    assert_eq!(calls.next().await.body().await.unwrap_err().reason(), Some(Reason::CANCEL));
}
