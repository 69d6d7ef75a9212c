//! One long-lived connection with more going on than HTTP/2 libraries allow by default.

use bytes::Bytes;
use futures_util::future::join_all;
use h2::Reason;

use super::{DECIDED, OpenCall, UNKNOWN, echo, request_with, unknown_field, version};
use crate::support::{Node, grpc, soon};

const THOUSANDS: usize = 3000;

#[tokio::test]
async fn thousands_of_calls_can_be_in_flight_and_each_gets_its_own_answer() {
    let node = Node::start().await;
    for path in [UNKNOWN, DECIDED] {
        let mut calls = node.runtime.take_over(path);
        let clients = (0..THOUSANDS).map(async |n| {
            let body = request_with(&n.to_be_bytes());
            assert_eq!(node.kubelet.client.unary_raw(path, body.clone()).await.unwrap(), body[5..]);
        });
        let runtime = async {
            let mut waiting = Vec::new();
            while waiting.len() < THOUSANDS {
                waiting.push(calls.next().await);
            }
            for mut call in waiting.into_iter().rev() {
                let body = call.body().await.unwrap().data;
                call.reply(Ok(&body[5..])).unwrap();
            }
        };
        tokio::join!(join_all(clients), runtime);
    }
    assert_eq!(node.runtime.connections(), 1);
}

#[tokio::test]
async fn thousands_of_cancelled_calls_harm_neither_connection() {
    let node = Node::start().await;
    let client = &node.kubelet.client;
    let mut bystander = OpenCall::new(&node, "/future.v9.TeleportService/Watch").await;

    // Answers that cross the cancellation on the wire.
    let mut calls = node.runtime.take_over(UNKNOWN);
    let mut crossing = Vec::new();
    for _ in 0..THOUSANDS {
        crossing.push((client.open(grpc::request(UNKNOWN)).await, calls.next().await));
    }
    for ((_, mut request), mut call) in crossing {
        request.send_reset(Reason::CANCEL);
        _ = call.reply(Ok(&unknown_field(b"too late")));
    }
    // Calls cancelled before they were even accepted.
    for _ in 0..THOUSANDS {
        client.open(grpc::request(UNKNOWN)).await.1.send_reset(Reason::CANCEL);
    }

    assert_eq!(version(client).await.unwrap(), "containerd");
    bystander.runtime_sends.send_data(Bytes::from_static(b"alive"), false).unwrap();
    assert_eq!(
        soon(grpc::read_chunk(&mut bystander.client_reads)).await.unwrap().unwrap(),
        "alive"
    );
    assert_eq!(node.runtime.connections(), 1);
}

#[tokio::test]
async fn streams_that_nobody_reads_hold_up_no_other_call() {
    const STALLED: &str = "/future.v9.TeleportService/Flood";
    let node = Node::start().await;
    let flood = Bytes::from(vec![7; 5 << 20]);
    let mut calls = node.runtime.take_over(STALLED);
    let mut stalled = Vec::new();
    for _ in 0..10 {
        let mut call = OpenCall::among(&node, STALLED, &mut calls).await;
        for chunk in flood.chunks(1 << 14) {
            call.client_sends.send_data(flood.slice_ref(chunk), false).unwrap();
            call.runtime_sends.send_data(flood.slice_ref(chunk), false).unwrap();
        }
        stalled.push(call);
    }

    // As large as each flood, so that those have filled every window before it is through.
    echo(&node, UNKNOWN);
    let reply = node.kubelet.client.unary_raw(UNKNOWN, grpc::frame(&flood)).await.unwrap();
    assert!(reply == flood);

    let mut resumed = stalled.swap_remove(0);
    resumed.runtime_sends.send_data(Bytes::new(), true).unwrap();
    assert!(soon(grpc::read(&mut resumed.client_reads)).await.unwrap().data == flood);
}

#[tokio::test]
async fn stream_that_nobody_reads_stops_its_writer_instead_of_filling_our_memory() {
    let node = Node::start().await;
    let mut call = OpenCall::new(&node, UNKNOWN).await;
    let mut taken = [0, 0];
    // A call that has been there and back leaves no window update on the way.
    for _ in 0..100 {
        for (stream, taken) in
            [&mut call.client_sends, &mut call.runtime_sends].iter_mut().zip(&mut taken)
        {
            stream.reserve_capacity(1 << 20);
            *taken += stream.capacity();
            if stream.capacity() > 0 {
                stream.send_data(vec![7; stream.capacity()].into(), false).unwrap();
            }
        }
        version(&node.kubelet.client).await.unwrap();
    }
    assert!(taken.iter().all(|taken| (1 << 20..3 << 20).contains(taken)), "{taken:?}");
}
