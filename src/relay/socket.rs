//! A connection for `h2` that saves system calls and wake-ups, which cost far more than copies.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, recv};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// The most that one read or write carries. It fits the kernel's default socket buffer.
const BATCH: usize = 128 << 10;

/// Reads ahead, since `h2` reads in small steps.
pub struct Inbox {
    reader: AsyncFd<UnixStream>,
    received: Vec<u8>,
    taken: usize,
}

/// Only gathers what is written, since `h2` flushes after every large frame. [`Outbox::drive`]
/// sends it.
#[derive(Clone)]
pub struct Outbox(Arc<Mutex<Writer>>);

struct Writer {
    stream: Arc<UnixStream>,
    /// Watched only while the socket is full, or each of the peer's reads would wake us.
    room: Option<AsyncFd<Arc<UnixStream>>>,
    unsent: BytesMut,
}

pub fn split(stream: tokio::net::UnixStream) -> io::Result<(Inbox, Outbox)> {
    let stream = stream.into_std()?;
    let writer = Writer { stream: stream.try_clone()?.into(), room: None, unsent: BytesMut::new() };
    let reader = watch(stream, Interest::READABLE)?;
    let inbox = Inbox { reader, received: Vec::with_capacity(BATCH), taken: 0 };
    Ok((inbox, Outbox(Arc::new(Mutex::new(writer)))))
}

impl Outbox {
    /// Runs the future that owns the socket, and sends all that it wrote whenever it has to wait.
    pub async fn drive(self, owner: impl Future<Output = Result<(), h2::Error>>) -> io::Result<()> {
        let mut owner = pin!(owner);
        poll_fn(|cx| {
            let ended = owner.as_mut().poll(cx);
            _ = self.0.lock().poll_send(cx)?;
            ended.map_err(io::Error::other)
        })
        .await
    }
}

impl Writer {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let room = self.room.as_ref().map(|room| room.poll_write_ready(cx));
            let readiness = match room {
                Some(room) => Some(ready!(room)?),
                None => None,
            };
            match ((&*self.stream).write(&self.unsent), readiness) {
                (Ok(written), _) if written == self.unsent.len() => self.unsent.clear(),
                (Ok(written), _) => self.unsent.advance(written),
                (Err(error), _) if error.kind() != ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                (Err(_), Some(mut readiness)) => readiness.clear_ready(),
                (Err(_), None) => self.room = Some(watch(self.stream.clone(), Interest::WRITABLE)?),
            }
        }
        self.room = None;
        Poll::Ready(Ok(()))
    }
}

impl Inbox {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.received.clear();
        self.taken = 0;
        loop {
            let mut readiness = ready!(self.reader.poll_read_ready(cx))?;
            let space = spare_capacity(&mut self.received);
            let Ok(read) = readiness.try_io(|fd| Ok(recv(fd, space, RecvFlags::empty())?)) else {
                continue;
            };
            // A short read has emptied the socket, and no further call need find that out.
            if read?.0 < BATCH {
                readiness.clear_ready();
            }
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncRead for Inbox {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.taken == self.received.len() {
            ready!(self.poll_receive(cx))?;
        }
        let waiting = &self.received[self.taken..];
        let fits = waiting.len().min(buf.remaining());
        buf.put_slice(&waiting[..fits]);
        self.taken += fits;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Outbox {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut writer = self.0.lock();
        if writer.unsent.len() >= BATCH {
            ready!(writer.poll_send(cx))?;
        }
        let before = writer.unsent.len();
        for buf in bufs {
            let fits = buf.len().min(BATCH - writer.unsent.len());
            writer.unsent.extend_from_slice(&buf[..fits]);
        }
        Poll::Ready(Ok(writer.unsent.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut writer = self.0.lock();
        ready!(writer.poll_send(cx))?;
        Poll::Ready(writer.stream.shutdown(Shutdown::Write))
    }
}

#[expect(deprecated, reason = "its successor is unsafe, for the sake of unowned descriptors")]
fn watch<T: AsRawFd>(owned: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owned, interest)
}
