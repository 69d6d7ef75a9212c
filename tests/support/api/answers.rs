//! What the API server answers, and to whom.

use std::collections::HashMap;
use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use tokio::sync::watch;
use tonic::body::Body;

use super::port_forward;
use super::store::{Store, Target};

pub const OPERATOR_TOKEN: &str = "operator-token";

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The answer is made up at once, but sent only when the fault is lifted.
    Hang,
    Status(u16),
}

#[derive(Default)]
pub struct Script {
    pub store: Store,
    /// By the start of the paths they apply to.
    pub faults: HashMap<String, Fault>,
    /// The node's bearer token, or its client certificate as DER.
    pub accepted: Vec<u8>,
    /// By pod. A port-forward to any other pod hangs, as on a dead node.
    pub ports: HashMap<String, u16>,
    pub requests: Vec<String>,
    pub events: Vec<Value>,
}

pub async fn answer(
    request: Request<Incoming>,
    certificate: Option<Vec<u8>>,
    script: &watch::Sender<Script>,
) -> Result<Response<Body>, Infallible> {
    let (method, target) = (request.method().clone(), Target::of(request.uri()));
    let line = format!("{method} {}", request.uri());
    let line = line.trim_start_matches("GET ");
    let header = request.headers().get("authorization");
    let token = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    let identity = certificate.as_deref().or(token).unwrap_or_default();
    let is_operator = identity == OPERATOR_TOKEN.as_bytes();
    let refusal = match script.borrow().fault(line) {
        _ if !is_operator && identity != script.borrow().accepted => {
            Some(failure(401, "Unauthorized"))
        }
        Some(Fault::Status(code)) => Some(failure(code, "scripted failure")),
        _ => None,
    };

    if refusal.is_none()
        && (target.subresource == "portforward" || target.query.contains_key("watch"))
    {
        script.send_modify(|script| script.requests.push(line.into()));
        return Ok(open_stream(request, target, script).await);
    }
    let sent = request.into_body().collect().await.unwrap_or_default().to_bytes();
    let sent = serde_json::from_slice(&sent).unwrap_or_default();
    let mut answer = refusal;
    script.send_modify(|script| {
        script.requests.push(line.into());
        answer.get_or_insert_with(|| match script.act(&method, &target, sent) {
            Some(object) => reply(if method == Method::POST { 201 } else { 200 }, object),
            None if line == "/readyz" => reply(200, "ok"),
            // The Node authorizer does not tell a node which pods exist.
            None if target.resource == "pods" && !is_operator => {
                failure(403, "no relationship found between node 'test' and this object")
            }
            None => failure(404, "not found"),
        });
    });
    script.subscribe().wait_for(|script| script.fault(line) != Some(Fault::Hang)).await.unwrap();
    Ok(answer.unwrap())
}

impl Script {
    fn act(&mut self, method: &Method, target: &Target, sent: Value) -> Option<Value> {
        match (method.as_str(), target.resource.as_str()) {
            (_, "") => None,
            ("GET", _) if target.name.is_empty() => {
                let metadata = json!({"resourceVersion": self.store.version.to_string()});
                Some(json!({"metadata": metadata, "items": self.store.list(target)}))
            }
            ("GET", _) => self.store.get(target),
            ("PATCH", _) => self.store.patch(target, &sent),
            ("POST", "events") => {
                self.events.push(sent);
                Some(json!({}))
            }
            ("POST", "selfsubjectreviews") => {
                Some(json!({"status": {"userInfo": {"username": "sam"}}}))
            }
            _ => None,
        }
    }

    fn fault(&self, path: &str) -> Option<Fault> {
        self.faults.iter().find(|(prefix, _)| path.starts_with(*prefix)).map(|(_, fault)| *fault)
    }
}

async fn open_stream(
    request: Request<Incoming>,
    target: Target,
    script: &watch::Sender<Script>,
) -> Response<Body> {
    if target.query.contains_key("watch") {
        return Response::new(changes_of(target, script.subscribe()));
    }
    let port = script.borrow().ports.get(&target.name).copied();
    match port {
        Some(port) => port_forward::accept(request, port),
        None => std::future::pending().await,
    }
}

/// Of the first object that `target` selects, starting with how it is now.
fn changes_of(target: Target, script: watch::Receiver<Script>) -> Body {
    let events = stream::unfold((script, target, None), async |(mut script, target, last)| {
        let object = |script: &Script| script.store.list(&target).into_iter().next();
        let now =
            object(&*script.wait_for(|it| object(it).is_some() && object(it) != last).await.ok()?);
        let event = format!("{}\n", json!({"type": "MODIFIED", "object": now}));
        Some((Ok::<_, Infallible>(Frame::data(Bytes::from(event))), (script, target, now)))
    });
    Body::new(StreamBody::new(events))
}

fn failure(code: u16, message: &str) -> Response<Body> {
    let reason = if code == 404 { "NotFound" } else { "" };
    let status = json!({
        "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
    });
    reply(code, status)
}

fn reply(code: u16, body: impl ToString) -> Response<Body> {
    Response::builder().status(code).body(Body::new(Full::from(body.to_string()))).unwrap()
}
