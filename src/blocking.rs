//! Ways to keep long work from holding the thread that relays the kubelet's calls.

use std::time::Duration;

use tokio::time::Instant;

/// A relayed call needs several turns, and several loops can run at once.
const LONGEST_TURN: Duration = Duration::from_micros(200);

/// For a loop that must stay on that thread.
pub struct Turn(Instant);

impl Turn {
    pub fn begin() -> Self {
        Self(Instant::now())
    }

    pub async fn pass_if_long(&mut self) {
        if self.0.elapsed() > LONGEST_TURN {
            tokio::task::yield_now().await;
            *self = Self::begin();
        }
    }
}

/// For file reads and long parses.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Cancelled, which happens only while the whole runtime shuts down.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// For a disk that may hang. After two seconds the work goes on with nobody waiting.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    tokio::time::timeout(Duration::from_secs(2), off_thread(work)).await.ok()
}
