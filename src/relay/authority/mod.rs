//! Lets in clients whose `:authority` is not one.
//!
//! Kubelets before 1.31, and other Go clients, send the socket's path there, plain or
//! percent-encoded. The `h2` crate resets such calls, so the header is mended before it sees them.

mod rewriter;
#[cfg(test)]
mod tests;

use std::io::{self};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, ReadBuf};

use super::socket::Inbox;
use rewriter::Rewriter;

/// What a client sends, read through a [`Rewriter`] for as long as it needs one.
pub struct RewritingReader {
    stream: Inbox,
    rewriter: Rewriter,
    rewritten: BytesMut,
}

impl RewritingReader {
    pub fn new(stream: Inbox) -> Self {
        Self { stream, rewriter: Rewriter::new(), rewritten: BytesMut::new() }
    }
}

impl AsyncRead for RewritingReader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.rewritten.is_empty() {
            if this.rewriter.is_transparent() {
                return Pin::new(&mut this.stream).poll_read(cx, buf);
            }
            let start = buf.filled().len();
            ready!(Pin::new(&mut this.stream).poll_read(cx, buf))?;
            if buf.filled().len() == start {
                return Poll::Ready(Ok(()));
            }
            let fed = this.rewriter.feed(&buf.filled()[start..], &mut this.rewritten);
            buf.set_filled(start);
            fed.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        }
        let length = this.rewritten.len().min(buf.remaining());
        buf.put_slice(&this.rewritten[..length]);
        this.rewritten.advance(length);
        Poll::Ready(Ok(()))
    }
}
