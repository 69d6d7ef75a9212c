//! A kubelet's end of a port-forward over a WebSocket, which leads to a reader on this machine's loopback.

use futures_util::{SinkExt, StreamExt};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

const PORT_IN_POD: u16 = 9479;
const DATA: u8 = 0;
const ERRORS: u8 = 1;

pub fn accept<B: Default>(request: Request<Incoming>, local_port: u16) -> Response<B> {
    let response = Response::builder()
        .status(101)
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-protocol", "v4.channel.k8s.io")
        .header(
            "sec-websocket-accept",
            derive_accept_key(request.headers()["sec-websocket-key"].as_bytes()),
        );
    tokio::spawn(forward(request, local_port));
    response.body(B::default()).unwrap()
}

async fn forward(request: Request<Incoming>, local_port: u16) -> Option<()> {
    let upgraded = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Server, None).await;
    let on = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA, ERRORS] {
        socket.send(on(channel, &PORT_IN_POD.to_le_bytes())).await.ok()?;
    }
    let mut reader = TcpStream::connect(("127.0.0.1", local_port)).await.ok()?;
    reader.set_nodelay(true).ok()?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            read = reader.read(&mut buffer) => match read.unwrap_or(0) {
                0 => return socket.close(None).await.ok(),
                length => socket.send(on(DATA, &buffer[..length])).await.ok()?,
            },
            message = socket.next() => match message?.ok()? {
                Message::Binary(bytes) => reader.write_all(&bytes[1..]).await.ok()?,
                _ => return None,
            },
        }
    }
}
