//! An HTTP/2 client written frame by frame, to send what the `h2` crate would not.

use std::path::Path;

use loona_hpack::{Decoder, Encoder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::support::soon;

const DATA: u8 = 0x0;
const HEADERS: u8 = 0x1;
const RST_STREAM: u8 = 0x3;
const SETTINGS: u8 = 0x4;
const GOAWAY: u8 = 0x7;
const CONTINUATION: u8 = 0x9;

const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// It does no flow control, so a connection carries under 64 KiB of bodies.
pub struct Wire {
    socket: UnixStream,
    encoder: Encoder<'static>,
    decoder: Decoder<'static>,
    next_stream: u32,
}

/// How a request is cut up.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The most of a header block or a body in one frame.
    pub frame: usize,
    /// The most bytes in one write.
    pub write: usize,
    pub padding: Option<u8>,
    pub priority: bool,
}

impl Shape {
    pub const PLAIN: Self = Self { frame: 16_000, write: 1 << 20, padding: None, priority: false };
}

#[derive(Debug, Default)]
pub struct Answer {
    /// Headers and trailers.
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn values(&self, name: &str) -> Vec<&[u8]> {
        let named = self.fields.iter().filter(|field| field.0 == name.as_bytes());
        named.map(|field| &*field.1).collect()
    }
}

impl Wire {
    pub async fn connect(socket: &Path) -> Self {
        let mut socket = UnixStream::connect(socket).await.unwrap();
        socket.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
        socket.write_all(&frame(SETTINGS, 0, 0, b"")).await.unwrap();
        Self { socket, encoder: Encoder::new(), decoder: Decoder::new(), next_stream: 1 }
    }

    /// A request's header block, which refers to earlier ones through the dynamic table.
    pub fn block(&mut self, authority: Option<&str>, path: &str, more: &[(&str, &str)]) -> Vec<u8> {
        let fields = [(":method", "POST"), (":scheme", "http"), (":path", path)].into_iter();
        let fields = fields
            .chain(authority.map(|authority| (":authority", authority)))
            .chain([("content-type", "application/grpc"), ("te", "trailers")])
            .chain(more.iter().copied());
        self.encoder.encode(fields.map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    /// An error says how the call or the connection was ended.
    pub async fn call(
        &mut self,
        block: &[u8],
        body: &[u8],
        shape: Shape,
    ) -> Result<Answer, String> {
        let stream = self.next_stream;
        self.next_stream += 2;
        for bytes in request(stream, block, body, shape).chunks(shape.write) {
            self.socket.write_all(bytes).await.map_err(|error| error.to_string())?;
        }
        soon(self.answer()).await.map_err(|error| error.to_string())
    }

    async fn answer(&mut self) -> std::io::Result<Answer> {
        let (mut answer, mut block, mut ended) = (Answer::default(), Vec::new(), false);
        while !ended || !block.is_empty() {
            let mut head = [0; 9];
            self.socket.read_exact(&mut head).await?;
            let [a, b, c, kind, flags, ..] = head;
            let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
            self.socket.read_exact(&mut payload).await?;
            match kind {
                DATA => answer.body.extend(payload),
                HEADERS | CONTINUATION => block.extend(payload),
                RST_STREAM | GOAWAY => {
                    return Err(std::io::Error::other(format!("frame {kind}: {payload:?}")));
                }
                _ => continue,
            }
            ended |= flags & END_STREAM != 0;
            if flags & END_HEADERS != 0 {
                answer.fields.extend(self.decoder.decode(&std::mem::take(&mut block)).unwrap());
            }
        }
        Ok(answer)
    }
}

fn request(stream: u32, block: &[u8], body: &[u8], shape: Shape) -> Vec<u8> {
    let padded = |kind, flags, payload: &[u8]| match shape.padding {
        Some(length) => {
            let payload = [&[length], payload, &vec![0; length.into()]].concat();
            frame(kind, flags | PADDED, stream, &payload)
        }
        None => frame(kind, flags, stream, payload),
    };
    let mut bytes = Vec::new();
    let fragments = block.chunks(shape.frame);
    let last = fragments.len() - 1;
    for (index, fragment) in fragments.enumerate() {
        let flags = if index == last { END_HEADERS } else { 0 };
        bytes.extend(match index {
            0 if shape.priority => {
                padded(HEADERS, flags | PRIORITY, &[&[0, 0, 0, 0, 15], fragment].concat())
            }
            0 => padded(HEADERS, flags, fragment),
            _ => frame(CONTINUATION, flags, stream, fragment),
        });
    }
    for chunk in body.chunks(shape.frame) {
        bytes.extend(frame(DATA, 0, stream, chunk));
    }
    bytes.extend(padded(DATA, END_STREAM, b""));
    bytes
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}
