//! Waiting: for conditions, for the clock, and for async code.

use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The recheck period of an expiring [`Registry`](super::Registry).
pub const SHORT_PERIOD: Duration = Duration::from_secs(2);

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(|| condition().then_some(())).is_some(), "gave up waiting until {what}");
}

/// The probe's first answer, or `None` after a generous deadline.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let patience = std::env::var("PATIENCE").map_or(1, |factor| factor.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(90) * patience;
    while Instant::now() < deadline {
        if let Some(answer) = probe() {
            return Some(answer);
        }
        sleep(Duration::from_millis(250) * patience);
    }
    None
}

/// Outlasts every proof so far from an expiring registry.
pub fn let_proofs_expire() {
    sleep(SHORT_PERIOD + Duration::from_secs(1));
}
