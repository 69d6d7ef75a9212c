//! An intercepted call and its reply, both held whole.

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body::Body;
use tonic::{Code, Status};

use super::buffered::{BufferError, Buffered, MAX_BUFFERED};
use super::framing::{self, FramingError};
use super::upstream::Upstream;

/// A unary request, as the client sent it.
pub struct Call {
    pub(super) request: Request<Buffered>,
    pub(super) upstream: Upstream,
}

impl Call {
    /// The request's one uncompressed message.
    pub fn message(&self) -> Result<Bytes, FramingError> {
        framing::unframe(&self.request.body().data)
    }

    /// Sends the original headers and bytes on. Dropping the future cancels the runtime's call.
    pub async fn forward(self) -> Reply {
        let (head, body) = self.request.into_parts();
        let (response, mut stream) = match self.upstream.open(head, body.is_end_stream()).await {
            Ok(opened) => opened,
            Err(status) => return Reply::error(status),
        };
        // If this fails, the response tells why.
        body.send(&mut stream).ok();
        let (head, body) = match response.await {
            Ok(response) => response.into_parts(),
            Err(error) => return Reply::broken(&error),
        };
        match Buffered::read(body).await {
            Ok(body) => Reply(Ok(Response::from_parts(head, body))),
            Err(BufferError::TooLarge) => too_large("the runtime's reply"),
            Err(BufferError::Broken(error)) => Reply::broken(&error),
        }
    }

    pub(super) async fn read(
        request: Request<RecvStream>,
        upstream: Upstream,
    ) -> Result<Self, Box<Reply>> {
        let (head, body) = request.into_parts();
        match Buffered::read(body).await {
            Ok(body) => Ok(Self { request: Request::from_parts(head, body), upstream }),
            Err(BufferError::TooLarge) => Err(Box::new(too_large("the request"))),
            Err(BufferError::Broken(_)) => Err(Box::new(Reply(Err(Reason::CANCEL)))),
        }
    }
}

/// The answer to a [`Call`]: a response, or the reset that ended its stream.
///
/// One that came from the runtime goes back exactly as it came.
pub struct Reply(Result<Response<Buffered>, Reason>);

impl Reply {
    pub fn ok(message: Bytes) -> Self {
        let trailers = Some(trailers_of(&Status::ok("")));
        Self(Ok(grpc_response(Buffered { data: framing::frame(&message), trailers })))
    }

    /// A trailers-only response, as a gRPC server gives.
    pub fn error(status: Status) -> Self {
        let mut response = grpc_response(Buffered::default());
        response.headers_mut().extend(trailers_of(&status));
        Self(Ok(response))
    }

    /// What the client will make of this reply: its one message, or the error.
    pub fn outcome(&self) -> Result<Bytes, Status> {
        let response = self.0.as_ref().map_err(|reason| reset_status(*reason))?;
        let body = response.body();
        match Status::from_header_map(body.trailers.as_ref().unwrap_or(response.headers())) {
            Some(status) if status.code() == Code::Ok => framing::unframe(&body.data)
                .map_err(|error| Status::internal(format!("unreadable reply: {error}"))),
            Some(status) => Err(status),
            None => Err(Status::internal("the runtime's reply has no gRPC status")),
        }
    }

    pub(super) fn into_response(self) -> Result<Response<Buffered>, Status> {
        self.0.map_err(reset_status)
    }

    /// A client that has gone gets nothing.
    pub(super) fn send(self, respond: &mut SendResponse<Bytes>) {
        let (head, body) = match self.0 {
            Ok(response) => response.into_parts(),
            Err(reason) => return respond.send_reset(reason),
        };
        let stream = respond.send_response(Response::from_parts(head, ()), body.is_end_stream());
        stream.and_then(|mut stream| body.send(&mut stream)).ok();
    }

    /// The reply for an exchange with the runtime that ended in `error`.
    fn broken(error: &h2::Error) -> Self {
        reset_reason(error).map_or_else(|| Self::error(runtime_lost()), |reason| Self(Err(reason)))
    }
}

/// The code, if one stream was reset; `None` if the whole connection failed.
pub(super) fn reset_reason(error: &h2::Error) -> Option<Reason> {
    error.reason().filter(|_| error.is_reset())
}

pub(super) fn runtime_lost() -> Status {
    Status::unavailable("pullproof: the connection to the container runtime was lost")
}

pub(super) fn trailers_of(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    if status.add_header(&mut trailers).is_err() {
        trailers.insert(Status::GRPC_STATUS, (status.code() as i32).into());
    }
    trailers
}

/// gRPC's reading of a reset stream.
fn reset_status(reason: Reason) -> Status {
    let code = match reason {
        Reason::CANCEL => Code::Cancelled,
        Reason::REFUSED_STREAM => Code::Unavailable,
        Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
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
