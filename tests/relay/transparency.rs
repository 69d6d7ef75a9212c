//! What pullproof does not decide on, and what it forwards, arrives as it was sent.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use tonic::{Code, Status};

use super::{DECIDED, OpenCall, UNKNOWN, echo, request_with, unknown_field, version};
use crate::support::{Node, cri, grpc, soon};

fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
    let pair = |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    pairs.iter().map(pair).collect()
}

#[tokio::test]
async fn headers_unknown_fields_and_trailers_pass_with_nothing_added() {
    let node = Node::start().await;
    for path in [UNKNOWN, DECIDED] {
        let mut calls = node.runtime.take_over(path);
        let mut request = grpc::request(path);
        request.headers_mut().extend(headers(&[
            ("grpc-timeout", "119999873u"),
            ("user-agent", "grpc-go/1.72.1"),
            ("trace-bin", "AAEC//79"),
            ("repeated", "one"),
            ("repeated", "two"),
            ("empty", ""),
        ]));
        let (sent_headers, sent_body) = (request.headers().clone(), request_with(b"new field"));
        let reply_headers = headers(&[("content-type", "application/grpc+proto"), ("a-bin", "AA")]);
        let reply = grpc::Body {
            data: grpc::frame(&unknown_field(b"newer field")),
            trailers: Some(headers(&[("grpc-status", "0"), ("cost", "1"), ("cost", "2")])),
        };

        let runtime = async {
            let mut call = calls.next().await;
            assert_eq!(call.request.method(), "POST");
            assert_eq!(call.request.uri().to_string(), format!("http://localhost{path}"));
            assert_eq!(call.request.headers(), &sent_headers);
            let expected = grpc::Body { data: sent_body.clone(), trailers: None };
            assert_eq!(call.body().await.unwrap(), expected);

            let mut head = http::Response::new(());
            *head.headers_mut() = reply_headers.clone();
            let mut stream = call.respond.send_response(head, false).unwrap();
            stream.send_data(reply.data.clone(), false).unwrap();
            stream.send_trailers(reply.trailers.clone().unwrap()).unwrap();
        };
        let client = node.kubelet.client.exchange(request, sent_body.clone());
        let response = tokio::join!(client, runtime).0.unwrap();

        assert_eq!(response.headers(), &reply_headers, "{path}");
        assert_eq!(response.body(), &reply, "{path}");
    }
}

#[tokio::test]
async fn error_with_details_and_a_long_text_stays_a_trailers_only_response() {
    let node = Node::start().await;
    let text = "failed to pull: 100% wrong\n\u{e9} ".repeat(10_000);
    let error = Status::with_details(Code::Aborted, text, Bytes::from_static(b"\x08\x0a\xff\x00"));
    for path in [UNKNOWN, DECIDED] {
        let mut calls = node.runtime.take_over(path);
        let (response, mut request) = node.kubelet.client.open(grpc::request(path)).await;
        request.send_data(request_with(b""), true).unwrap();
        calls.next().await.reply(Err(error.clone())).unwrap();

        let response = soon(response).await.unwrap();
        assert!(response.body().is_end_stream(), "{path}");
        let mut expected = grpc::response().headers().clone();
        expected.extend(grpc::trailers(&error));
        assert!(response.headers() == &expected, "{path}");
    }
}

#[tokio::test]
async fn method_that_the_runtime_lacks_gets_the_runtimes_own_error() {
    let node = Node::start().await;
    let error = node.kubelet.client.unary_raw(UNKNOWN, request_with(b"")).await.unwrap_err();
    assert_eq!((error.code(), error.message()), (Code::Unimplemented, "unknown service"));
}

#[tokio::test]
async fn both_api_versions_are_served_and_leave_no_audit_line() {
    let mut node = Node::start().await;
    for api in ["v1", "v1alpha2"] {
        let path = cri::path(api, "Version");
        let reply = node.kubelet.client.unary::<cri::VersionResponse>(&path, &cri::Empty {}).await;
        assert_eq!(reply.unwrap().runtime_name, "containerd");
        assert!(node.runtime.log().iter().any(|call| call.path == path));
    }
    node.daemon.stop().await;
    assert_eq!(node.daemon.decisions(), [] as [serde_json::Value; 0]);
}

#[tokio::test]
async fn streams_pass_each_message_at_once_in_both_directions() {
    let node = Node::start().await;
    let mut call = OpenCall::new(&node, UNKNOWN).await;

    for turn in 0..20u8 {
        let message = grpc::frame(&[turn]);
        call.client_sends.send_data(message.clone(), false).unwrap();
        let asked = soon(grpc::read_chunk(&mut call.runtime_reads)).await.unwrap();
        assert_eq!(asked.as_ref(), Some(&message));
        call.runtime_sends.send_data(message.clone(), false).unwrap();
        let answered = soon(grpc::read_chunk(&mut call.client_reads)).await.unwrap();
        assert_eq!(answered, Some(message));
    }

    call.client_sends.send_trailers(headers(&[("checksum", "7")])).unwrap();
    let end = soon(grpc::read(&mut call.runtime_reads)).await.unwrap();
    assert_eq!(end.trailers, Some(headers(&[("checksum", "7")])));
    call.runtime_sends.send_trailers(grpc::trailers(&Status::data_loss("at the end"))).unwrap();
    assert_eq!(call.status().await.message(), "at the end");
}

#[tokio::test]
async fn answer_given_before_the_request_has_ended_arrives_whole() {
    let node = Node::start().await;
    let mut calls = node.runtime.take_over(UNKNOWN);
    let (response, _still_open) = node.kubelet.client.open(grpc::request(UNKNOWN)).await;
    calls.next().await.reply(Ok(b"early")).unwrap();

    let (head, mut body) = soon(response).await.unwrap().into_parts();
    let response = http::Response::from_parts(head, soon(grpc::read(&mut body)).await.unwrap());
    assert_eq!(grpc::outcome(&response).unwrap(), "early");
}

#[tokio::test]
async fn messages_of_80_mib_pass_both_ways() {
    let node = Node::start().await;
    let pattern: Vec<u8> = (0..=250).collect();
    let body = request_with(&pattern.repeat((80 << 20) / pattern.len() + 1));
    for path in [UNKNOWN, DECIDED] {
        echo(&node, path);
        let reply = node.kubelet.client.unary_raw(path, body.clone()).await.unwrap();
        assert!(reply == body[5..], "{path}");
    }
}

#[tokio::test]
async fn decided_request_over_the_limit_is_refused_and_never_forwarded() {
    let node = Node::start().await;
    let client = &node.kubelet.client;

    let error = client.unary_raw(DECIDED, grpc::frame(&vec![0; 161 << 20])).await.unwrap_err();

    assert_eq!(error.code(), Code::ResourceExhausted, "{error}");
    assert!(error.message().contains("160 MiB"), "{error}");
    assert_eq!(version(client).await.unwrap(), "containerd");
    assert!(node.runtime.calls("ImageStatus").is_empty());
}
