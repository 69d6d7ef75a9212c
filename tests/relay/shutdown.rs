//! SIGTERM lets calls in flight finish.

use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tonic::Code;

use super::{DECIDED, OpenCall, UNKNOWN, request_with, unknown_field};
use crate::support::{Node, eventually, grpc, soon};

#[tokio::test]
async fn call_in_flight_at_sigterm_still_gets_its_answer() {
    for path in [UNKNOWN, DECIDED] {
        let mut node = Node::start().await;
        let mut calls = node.runtime.take_over(path);
        let runtime = async {
            let mut call = calls.next().await;
            node.daemon.signal(Signal::TERM);
            eventually(|| !node.daemon.socket().exists()).await;
            call.reply(Ok(&unknown_field(b"late"))).unwrap();
        };
        let (outcome, ()) =
            tokio::join!(node.kubelet.client.unary_raw(path, request_with(b"")), runtime);

        assert_eq!(outcome.unwrap(), unknown_field(b"late"));
        assert!(node.daemon.wait().await.success());
    }
}

#[tokio::test]
async fn event_streams_are_ended_at_once_and_do_not_hold_up_the_stop() {
    const EVENTS: &str = "/runtime.v1.RuntimeService/GetContainerEvents";
    let mut node = Node::start().await;
    let mut calls = node.runtime.take_over(EVENTS);
    let mut busy = OpenCall::among(&node, EVENTS, &mut calls).await;
    busy.client_sends.send_data(grpc::frame(b""), true).unwrap();
    // Go's servers send no headers before the first event.
    let (quiet, mut request) = node.kubelet.client.open(grpc::request(EVENTS)).await;
    request.send_data(grpc::frame(b""), true).unwrap();
    let _quiet_at_runtime = calls.next().await;

    node.daemon.stop().await;

    assert_eq!(busy.status().await.code(), Code::Unavailable);
    assert_eq!(soon(quiet).await.unwrap().headers()["grpc-status"], "14");
    assert!(!node.daemon.stderr().contains("still in flight"));
}

#[tokio::test]
async fn connection_that_says_nothing_does_not_hold_up_the_stop() {
    let mut node = Node::start().await;
    let mut silent = UnixStream::connect(node.daemon.socket()).await.unwrap();
    let _first_of_our_settings = soon(silent.read_u8()).await.unwrap();

    node.daemon.stop().await;

    assert!(!node.daemon.stderr().contains("still in flight"));
}
