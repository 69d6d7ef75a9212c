//! tonic encodes a reply as its body is read. A listing of every image would hold the relay for that.

use std::convert::Infallible;

use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tonic::body::Body;
use tower::{Service, ServiceExt};

use crate::blocking::off_thread;

pub async fn answer<S>(service: S, call: Request<Incoming>) -> Result<Response<Body>, Infallible>
where
    S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible>,
{
    let is_large = call.uri().path().ends_with("/Images");
    let (head, mut body) = service.oneshot(call).await?.into_parts();
    if is_large {
        let encoded = off_thread(|| body.collect().now_or_never()?.ok()).await;
        body = encoded.map(Body::new).unwrap_or_default();
    }
    Ok(Response::from_parts(head, body))
}
