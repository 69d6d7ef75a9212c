//! An intercepted call and its reply, both held whole.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use tonic::{Code, Status};

use super::framing::{self, FramingError};
use super::payload::{self, BufferError, Buffered, MAX_BUFFERED, Payload};
use super::upstream::Upstream;

/// A unary request, as the client sent it.
pub struct Call {
    request: Request<Buffered>,
    upstream: Upstream,
}

impl Call {
    /// The request's one uncompressed message.
    pub fn message(&self) -> Result<Bytes, FramingError> {
        framing::unframe(&self.request.body().data)
    }

    /// Sends the original headers and bytes on. Dropping the future cancels the runtime's call.
    pub async fn forward(self) -> Reply {
        let response = match self.upstream.send(self.request.map(Payload::Buffered), || ()).await {
            Ok(response) => response,
            Err(reply) => return *reply,
        };
        let (head, body) = response.into_parts();
        match Buffered::read(body).await {
            Ok(body) => Reply(Ok(Response::from_parts(head, body))),
            Err(BufferError::TooLarge) => too_large("the runtime's reply"),
            Err(BufferError::Broken(error)) => Reply::broken(error),
        }
    }

    pub(super) async fn read(
        request: Request<Incoming>,
        upstream: Upstream,
    ) -> Result<Self, Box<Reply>> {
        let (head, body) = request.into_parts();
        match Buffered::read(body).await {
            Ok(body) => Ok(Self { request: Request::from_parts(head, body), upstream }),
            Err(BufferError::TooLarge) => Err(Box::new(too_large("the request"))),
            Err(BufferError::Broken(error)) => Err(Box::new(Reply(Err(error)))),
        }
    }
}

/// The answer to a [`Call`]: a response, or the reset that ended its stream.
///
/// One that came from the runtime goes back exactly as it came.
pub struct Reply(Result<Response<Buffered>, hyper::Error>);

impl Reply {
    pub fn ok(message: Bytes) -> Self {
        let trailers = Some(payload::trailers_of(&Status::ok("")));
        Self(Ok(grpc_response(Buffered { data: framing::frame(&message), trailers })))
    }

    /// A trailers-only response, as a gRPC server gives.
    pub fn error(status: Status) -> Self {
        let mut response = grpc_response(Buffered::default());
        response.headers_mut().extend(payload::trailers_of(&status));
        Self(Ok(response))
    }

    /// What the client will make of this reply: its one message, or the error.
    pub fn outcome(&self) -> Result<Bytes, Status> {
        let response = self.0.as_ref().map_err(reset_status)?;
        let body = response.body();
        match Status::from_header_map(body.trailers.as_ref().unwrap_or(response.headers())) {
            Some(status) if status.code() == Code::Ok => framing::unframe(&body.data)
                .map_err(|error| Status::internal(format!("unreadable reply: {error}"))),
            Some(status) => Err(status),
            None => Err(Status::internal("the runtime's reply has no gRPC status")),
        }
    }

    /// The reply for an exchange with the runtime that ended in `error`.
    pub(super) fn broken(error: hyper::Error) -> Self {
        match payload::reset_reason(&error) {
            Some(_) => Self(Err(error)),
            None => Self::error(payload::runtime_lost()),
        }
    }

    pub(super) fn into_response(self) -> Result<Response<Payload>, hyper::Error> {
        self.0.map(|response| response.map(Payload::Buffered))
    }
}

/// gRPC's reading of a reset stream.
pub(super) fn reset_status(error: &hyper::Error) -> Status {
    let reason = payload::reset_reason(error).unwrap_or(h2::Reason::INTERNAL_ERROR);
    let code = match reason {
        h2::Reason::CANCEL => Code::Cancelled,
        h2::Reason::REFUSED_STREAM => Code::Unavailable,
        h2::Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
        _ => Code::Internal,
    };
    Status::new(code, format!("the runtime reset the call with {reason:?}"))
}

fn grpc_response(body: Buffered) -> Response<Buffered> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn too_large(what: &str) -> Reply {
    let limit = MAX_BUFFERED >> 20;
    Reply::error(Status::resource_exhausted(format!("pullproof: {what} is over {limit} MiB")))
}
