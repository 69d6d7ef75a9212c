//! The relay, tested on the real binary over real sockets.

mod authority;
mod cancellation;
mod load;
mod outage;
mod properties;
mod shutdown;
mod socket;
mod stock;
mod transparency;
mod wire;

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use prost::Message;
use tonic::Status;

use crate::support::{Client, Exchange, Exchanges, Node, cri, grpc, soon};

/// A service that no build of pullproof has heard of.
const UNKNOWN: &str = "/future.v9.TeleportService/Beam";
/// Buffered and decided on; without a pod's annotations it is always forwarded.
const DECIDED: &str = "/runtime.v1.ImageService/ImageStatus";

/// A body that may be sent to either path: a bare ImageStatus, with `extra` in an unknown field.
fn request_with(extra: &[u8]) -> Bytes {
    let image = Some(cri::ImageSpec::named("registry.test/app:v1"));
    let mut message = cri::ImageRequest { image }.encode_to_vec();
    message.extend(unknown_field(extra));
    grpc::frame(&message)
}

/// A message that is valid as any type.
fn unknown_field(content: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    prost::encoding::bytes::encode(999, &content.to_vec(), &mut message);
    message
}

async fn version(client: &Client) -> Result<String, Status> {
    let path = cri::path("v1", "Version");
    Ok(client.unary::<cri::VersionResponse>(&path, &cri::Empty {}).await?.runtime_name)
}

/// Answers each call to `path` with its own body, and with its headers as trailers.
fn echo(node: &Node, path: &str) {
    node.runtime.handle(path, |mut call| async move {
        let Ok(body) = call.body().await else { return };
        let mut trailers = call.request.headers().clone();
        trailers.remove("te");
        trailers.extend(grpc::trailers(&Status::ok("")));
        // The caller may have cancelled by now.
        let Ok(mut stream) = call.respond.send_response(grpc::response(), false) else { return };
        _ = stream.send_data(body.data, false).and_then(|()| stream.send_trailers(trailers));
    });
}

/// Both ends of a call whose headers have passed each way.
struct OpenCall {
    client_sends: SendStream<Bytes>,
    client_reads: RecvStream,
    runtime_sends: SendStream<Bytes>,
    runtime_reads: RecvStream,
}

impl OpenCall {
    async fn new(node: &Node, path: &str) -> Self {
        Self::among(node, path, &mut node.runtime.take_over(path)).await
    }

    async fn among(node: &Node, path: &str, calls: &mut Exchanges) -> Self {
        let (response, client_sends) = node.kubelet.client.open(grpc::request(path)).await;
        let Exchange { request, mut respond } = calls.next().await;
        let runtime_sends = respond.send_response(grpc::response(), false).unwrap();
        let client_reads = soon(response).await.unwrap().into_body();
        Self { client_sends, client_reads, runtime_sends, runtime_reads: request.into_body() }
    }

    /// The status that the client finds at the end of the response.
    async fn status(&mut self) -> Status {
        let trailers = soon(grpc::read(&mut self.client_reads)).await.unwrap().trailers;
        Status::from_header_map(&trailers.expect("trailers")).expect("a status")
    }
}
