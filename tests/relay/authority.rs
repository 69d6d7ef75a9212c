//! Kubelets of every version connect, whatever `:authority` they send.

use super::wire::{Shape, Wire};
use super::{DECIDED, UNKNOWN, echo, request_with, version};
use crate::support::{Node, grpc};

/// As kubelet 1.25 sends it.
const SOCKET_PATH: &str = "/run/pullproof/pullproof.sock";
/// As kubelets 1.29 and 1.30 do.
const ENCODED_PATH: &str = "%2Frun%2Fpullproof%2Fpullproof.sock";

pub const AUTHORITIES: [Option<&str>; 6] = [
    Some(SOCKET_PATH),
    Some(ENCODED_PATH),
    Some("unix:///run/pullproof/pullproof.sock"),
    Some("localhost"),
    Some(""),
    None,
];

#[tokio::test]
async fn every_authority_is_served_call_after_call_however_it_is_framed() {
    let node = Node::start().await;
    echo(&node, UNKNOWN);
    echo(&node, DECIDED);
    let contorted = Shape { frame: 7, write: 1, padding: Some(11), priority: true };
    for authority in AUTHORITIES {
        for shape in [Shape::PLAIN, contorted] {
            let mut wire = Wire::connect(&node.daemon.socket()).await;
            for path in [UNKNOWN, DECIDED, UNKNOWN] {
                let block = wire.block(authority, path, &[("indexed", "from the second call")]);
                let body = request_with(b"hello");
                let answer = wire.call(&block, &body, shape).await;

                let answer = answer.unwrap_or_else(|error| panic!("{authority:?}: {error}"));
                assert_eq!(answer.body, body);
                assert_eq!(answer.values("indexed"), [b"from the second call"]);
            }
        }
    }
}

#[tokio::test]
async fn plain_http2_server_resets_the_authorities_of_older_kubelets() {
    let node = Node::start().await;
    for authority in [SOCKET_PATH, ENCODED_PATH] {
        let mut wire = Wire::connect(&node.runtime.socket()).await;
        let block = wire.block(Some(authority), UNKNOWN, &[]);
        let error = wire.call(&block, b"", Shape::PLAIN).await.unwrap_err();
        assert_eq!(error, "frame 3: [0, 0, 0, 1]", "RST_STREAM with PROTOCOL_ERROR");
    }
}

#[tokio::test]
async fn huffman_coded_authority_is_served_and_then_found_in_the_dynamic_table() {
    // The socket path `/a`, a new table entry; later, a reference to the newest entry.
    const CODED: &[u8] = b"\x41\x82\x60\x7f";
    const INDEXED: &[u8] = b"\xbe";
    const RESIZE_TABLE: &[u8] = b"\x3f\xe1\x07";
    let node = Node::start().await;
    let mut calls = node.runtime.take_over("/");
    let mut wire = Wire::connect(&node.daemon.socket()).await;

    for (update, authority) in [(&[][..], CODED), (&[], INDEXED), (RESIZE_TABLE, INDEXED)] {
        let block = [update, b"\x83\x86\x84", authority].concat();
        let runtime = async {
            let mut call = calls.next().await;
            call.body().await.unwrap();
            assert_eq!(call.request.uri(), "http://localhost/");
            call.reply(Ok(b"served")).unwrap();
        };
        let (answer, ()) = tokio::join!(wire.call(&block, b"", Shape::PLAIN), runtime);
        assert_eq!(answer.unwrap().body, grpc::frame(b"served"));
    }
}

#[tokio::test]
async fn headers_longer_than_a_frame_survive_the_rewriting() {
    let node = Node::start().await;
    echo(&node, UNKNOWN);
    let long = "0123456789".repeat(10_000);
    let mut wire = Wire::connect(&node.daemon.socket()).await;
    let block = wire.block(Some(SOCKET_PATH), UNKNOWN, &[("long", &long)]);
    let answer = wire.call(&block, b"", Shape { priority: true, ..Shape::PLAIN }).await.unwrap();
    assert!(answer.values("long") == [long.as_bytes()]);
}

#[tokio::test]
async fn undecodable_headers_end_only_their_own_connection() {
    let node = Node::start().await;
    version(&node.kubelet.client).await.unwrap();
    let mut wire = Wire::connect(&node.daemon.socket()).await;
    wire.call(b"\xff\xff\xff\xff\xff\xff\xff", b"", Shape::PLAIN).await.unwrap_err();
    assert_eq!(version(&node.kubelet.client).await.unwrap(), "containerd");
}
