//! A socket between pullproof and the runtime that can keep the runtime's answers back.

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use super::cri;
use super::wait::RUNTIME;

pub struct Tap {
    holding: watch::Sender<bool>,
    cuts: watch::Sender<()>,
}

impl Tap {
    pub const SOCKET: &str = "/run/tap.sock";

    pub fn open() -> Self {
        let tap = Self { holding: watch::Sender::new(false), cuts: watch::Sender::new(()) };
        let (holding, cuts) = (tap.holding.clone(), tap.cuts.clone());
        let listener = RUNTIME.block_on(async { UnixListener::bind(Self::SOCKET) }).unwrap();
        RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, holding.subscribe(), cuts.subscribe()));
            }
        });
        tap
    }

    pub fn hold_answers(&self) {
        self.holding.send_replace(true);
    }

    pub fn deliver_answers(&self) {
        self.holding.send_replace(false);
    }

    /// Breaks every connection, with what it held back.
    pub fn lose_answers(&self) {
        self.cuts.send_replace(());
        self.deliver_answers();
    }
}

async fn carry(
    mut client: UnixStream,
    mut holding: watch::Receiver<bool>,
    mut cuts: watch::Receiver<()>,
) -> io::Result<()> {
    let mut runtime = UnixStream::connect(cri::runtime_socket()).await?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_runtime, mut to_runtime) = runtime.split();
    let answers = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_runtime.read(&mut buffer).await? {
            holding.wait_for(|holding| !holding).await.map_err(io::Error::other)?;
            to_client.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        biased;
        _ = cuts.changed() => Ok(()),
        copied = io::copy(&mut from_client, &mut to_runtime) => copied.map(drop),
        ended = answers => ended,
    }
}
