//! A gRPC client that keeps one connection, and dials again when it is lost.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::{Request, Response};
use prost::Message;
use tokio::sync::Mutex;
use tonic::Status;

use super::{grpc, soon};

/// Clones share the connection. Dropping a call's future cancels the call.
#[derive(Clone)]
pub struct Client {
    socket: PathBuf,
    link: Arc<Mutex<Option<Link>>>,
}

struct Link {
    stream: UnixStream,
    sender: SendRequest<Bytes>,
}

impl Client {
    pub fn new(socket: &Path) -> Self {
        Self { socket: socket.to_owned(), link: Arc::default() }
    }

    pub async fn unary<R: Message + Default>(
        &self,
        path: &str,
        request: &impl Message,
    ) -> Result<R, Status> {
        let reply = self.unary_raw(path, grpc::frame(&request.encode_to_vec())).await?;
        Ok(R::decode(reply).expect("the reply decodes"))
    }

    /// Sends `body` as it is, with no framing added, and returns the reply's message.
    pub async fn unary_raw(&self, path: &str, body: Bytes) -> Result<Bytes, Status> {
        let response = self.exchange(grpc::request(path), body).await;
        grpc::outcome(
            &response.map_err(|error| Status::unavailable(format!("transport: {error}")))?,
        )
    }

    /// Sends a whole request, and reads the whole response.
    pub async fn exchange(
        &self,
        request: Request<()>,
        body: Bytes,
    ) -> Result<Response<grpc::Body>, Box<dyn std::error::Error + Send + Sync>> {
        let (response, mut stream) = self.sender().await?.send_request(request, false)?;
        stream.send_data(body, true)?;
        let (head, mut body) = soon(response).await?.into_parts();
        Ok(Response::from_parts(head, soon(grpc::read(&mut body)).await?))
    }

    /// Sends a request's head, and leaves both directions to the caller.
    pub async fn open(&self, request: Request<()>) -> (ResponseFuture, SendStream<Bytes>) {
        self.sender().await.unwrap().send_request(request, false).unwrap()
    }

    /// Cuts the connection, as a process that dies does.
    pub async fn disconnect(&self) {
        if let Some(link) = self.link.lock().await.take() {
            _ = link.stream.shutdown(std::net::Shutdown::Both);
        }
    }

    async fn sender(&self) -> Result<SendRequest<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
        let mut link = self.link.lock().await;
        // An empty write shows at once that the server has gone, before h2 has read the end.
        if let Some(Link { stream, sender }) = &mut *link
            && stream.write(&[]).is_ok()
            && let Ok(sender) = sender.clone().ready().await
        {
            return Ok(sender);
        }
        let stream = UnixStream::connect(&self.socket)?;
        stream.set_nonblocking(true)?;
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(grpc::STREAM_WINDOW)
            .initial_connection_window_size(grpc::CONNECTION_WINDOW)
            .max_header_list_size(grpc::MAX_HEADER_LIST)
            .max_local_error_reset_streams(None)
            .handshake(tokio::net::UnixStream::from_std(stream.try_clone()?)?)
            .await?;
        tokio::spawn(connection);
        *link = Some(Link { stream, sender: sender.clone() });
        Ok(sender)
    }
}
