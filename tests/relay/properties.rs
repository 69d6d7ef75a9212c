//! Whatever goes in comes out, however it is cut into frames.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use super::authority::AUTHORITIES;
use super::wire::{Shape, Wire};
use super::{DECIDED, UNKNOWN, echo, request_with};
use crate::support::{Node, grpc, soon};

/// Runs every case against the same daemon.
fn for_all<S: Strategy>(cases: S, property: impl AsyncFn(&Node, S::Value)) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let node = tokio.block_on(Node::start());
    let mut runner = TestRunner::new(Config { failure_persistence: None, ..Config::default() });
    let outcome = runner.run(&cases, |case| {
        tokio.block_on(property(&node, case));
        Ok(())
    });
    outcome.unwrap();
}

/// One direction of a call.
#[derive(Clone, Debug)]
struct Half {
    headers: HeaderMap,
    chunks: Vec<Bytes>,
    trailers: Option<HeaderMap>,
}

impl Half {
    fn any() -> impl Strategy<Value = Self> {
        let chunk = (vec(any::<u8>(), 0..40), prop_oneof![4 => Just(1), 1 => 1..2000usize]);
        let chunks = vec(chunk.prop_map(|(bytes, times)| bytes.repeat(times).into()), 0..8);
        (metadata(), chunks, proptest::option::of(metadata()))
            .prop_map(|(headers, chunks, trailers)| Self { headers, chunks, trailers })
    }

    fn send(&self, stream: &mut h2::SendStream<Bytes>) {
        for chunk in &self.chunks {
            stream.send_data(chunk.clone(), false).unwrap();
        }
        match &self.trailers {
            Some(trailers) => stream.send_trailers(trailers.clone()).unwrap(),
            None => stream.send_data(Bytes::new(), true).unwrap(),
        }
    }

    fn body(&self) -> grpc::Body {
        grpc::Body { data: self.chunks.concat().into(), trailers: self.trailers.clone() }
    }
}

/// Few names, so that some repeat; values with bytes beyond ASCII.
fn metadata() -> impl Strategy<Value = HeaderMap> {
    let name = "(x-[a-c]|grpc-[a-z._]{1,9})(-bin)?".prop_map(|name| name.parse().unwrap());
    let value = vec(prop_oneof![0x21..0x7fu8, 0x80..=0xffu8], 0..200);
    let value = value.prop_map(|value| HeaderValue::from_bytes(&value).unwrap());
    vec((name, value), 0..8)
        .prop_map(|fields: Vec<(HeaderName, HeaderValue)>| fields.into_iter().collect())
}

/// Plays both ends of one call, and compares what arrives with what was sent.
async fn passes_unchanged(node: &Node, path: &str, asked: Half, status: u16, answered: Half) {
    let mut calls = node.runtime.take_over(path);
    let mut request = grpc::request(path);
    *request.headers_mut() = asked.headers.clone();
    let (response, mut stream) = node.kubelet.client.open(request).await;
    asked.send(&mut stream);

    let mut call = calls.next().await;
    assert_eq!(call.request.headers(), &asked.headers);
    assert_eq!(call.body().await.unwrap(), asked.body());
    let mut head = http::Response::new(());
    *head.status_mut() = StatusCode::from_u16(status).unwrap();
    *head.headers_mut() = answered.headers.clone();
    answered.send(&mut call.respond.send_response(head, false).unwrap());

    let mut response = soon(response).await.unwrap();
    assert_eq!(response.status(), status);
    assert_eq!(response.headers(), &answered.headers);
    assert_eq!(soon(grpc::read(response.body_mut())).await.unwrap(), answered.body());
}

fn status() -> impl Strategy<Value = u16> {
    prop_oneof![Just(200), 400..600u16]
}

#[test]
fn any_relayed_call_passes_unchanged() {
    let cases = ("/[a-z.]{1,20}/[A-Za-z]{1,20}", Half::any(), status(), Half::any());
    for_all(cases, async |node, (path, asked, status, answered)| {
        passes_unchanged(node, &path, asked, status, answered).await;
    });
}

#[test]
fn any_forwarded_call_and_any_reply_to_it_pass_unchanged() {
    let cases = (Half::any(), 20..20_000usize, status(), Half::any());
    for_all(cases, async |node, (asked, split, status, answered)| {
        let body = request_with(&asked.chunks.concat());
        let chunks = body.chunks(split).map(Bytes::copy_from_slice).collect();
        passes_unchanged(node, DECIDED, Half { chunks, ..asked }, status, answered).await;
    });
}

#[test]
fn any_framing_under_any_authority_carries_the_same_calls() {
    let shape = (10..400usize, 1..2000usize, any::<Option<u8>>(), any::<bool>())
        .prop_map(|(frame, write, padding, priority)| Shape { frame, write, padding, priority });
    // Enough metadata to push entries out of the dynamic table.
    let metadata = vec(("x-[a-z]{1,2}", "[a-c]|[!-~]{0,600}"), 0..8);
    let calls = vec((metadata, vec(any::<u8>(), 0..500), shape), 1..6);
    let cases = (proptest::sample::select(&AUTHORITIES[..]), calls);
    for_all(cases, async |node, (authority, calls)| {
        echo(node, UNKNOWN);
        let mut wire = Wire::connect(&node.daemon.socket()).await;
        for (metadata, body, shape) in calls {
            let fields: Vec<_> = metadata.iter().map(|(name, value)| (&**name, &**value)).collect();
            let block = wire.block(authority, UNKNOWN, &fields);
            let answer = wire.call(&block, &body, shape).await.unwrap();

            assert_eq!(answer.body, body);
            for (name, _) in &fields {
                let sent = fields.iter().filter(|field| field.0 == *name);
                let sent: Vec<_> = sent.map(|field| field.1.as_bytes()).collect();
                assert_eq!(answer.values(name), sent);
            }
        }
    });
}
