//! A connection for `h2` that saves system calls and wake-ups, which cost far more than copies.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// The most that is gathered for one write. It fits the kernel's default socket buffer.
const BATCH: usize = 128 << 10;

/// Gathers what is written, and sends it when its task next finds nothing to read.
///
/// `h2` flushes after every large frame, so a flush only schedules that next turn. This suits an
/// owner that reads whenever it is woken, as an HTTP/2 connection does, and no other.
pub struct Socket {
    reader: AsyncFd<UnixStream>,
    writer: Arc<UnixStream>,
    /// Watched only while the socket is full, or each of the peer's reads would wake us.
    room: Option<AsyncFd<Arc<UnixStream>>>,
    unsent: BytesMut,
}

impl Socket {
    pub fn new(stream: tokio::net::UnixStream) -> io::Result<Self> {
        let stream = stream.into_std()?;
        Ok(Self {
            writer: Arc::new(stream.try_clone()?),
            reader: watch(stream, Interest::READABLE)?,
            room: None,
            unsent: BytesMut::new(),
        })
    }

    fn poll_receive(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.reader.poll_read_ready(cx))?;
            let space = buf.initialize_unfilled();
            let Ok(read) = readiness.try_io(|reader| reader.get_ref().read(space)) else {
                continue;
            };
            let read = read?;
            // A short read has emptied the socket, and no further call need find that out.
            if read < space.len() {
                readiness.clear_ready();
            }
            buf.advance(read);
            return Poll::Ready(Ok(()));
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let room = self.room.as_ref().map(|room| room.poll_write_ready(cx));
            let readiness = match room {
                Some(room) => Some(ready!(room)?),
                None => None,
            };
            match ((&*self.writer).write(&self.unsent), readiness) {
                (Ok(written), _) => self.unsent.advance(written),
                (Err(error), _) if error.kind() != ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (Err(_), Some(mut readiness)) => readiness.clear_ready(),
                (Err(_), None) => self.room = Some(watch(self.writer.clone(), Interest::WRITABLE)?),
            }
        }
        self.room = None;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let received = self.poll_receive(cx, buf);
        if received.is_pending() {
            ready!(self.poll_send(cx))?;
        }
        received
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.unsent.len() >= BATCH {
            ready!(self.poll_send(cx))?;
        }
        let before = self.unsent.len();
        if before == 0 {
            cx.waker().wake_by_ref();
        }
        for buf in bufs {
            let fits = buf.len().min(BATCH - self.unsent.len());
            self.unsent.extend_from_slice(&buf[..fits]);
        }
        Poll::Ready(Ok(self.unsent.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Poll::Ready(self.writer.shutdown(Shutdown::Write))
    }
}

#[expect(deprecated, reason = "its successor is unsafe, for the sake of unowned descriptors")]
fn watch<T: AsRawFd>(owned: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owned, interest)
}
