//! Keeps the pulls that we cause within the kubelet's rate limit, by following its token bucket.
//!
//! The kubelet takes a token as a pull leaves its queue: with parallel pulls right after our
//! "absent", with serial ones right after our reply to the pull before.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::kubelet::PullLimits;

/// How long a token is kept for a pull that may never come.
const PROMISE_LIFE: Duration = Duration::from_secs(3);
/// Well within the kubelet's deadline for a call.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Pacer {
    bucket: Mutex<Bucket>,
    nudges: tokio::sync::Mutex<()>,
    replies: tokio::sync::Mutex<()>,
}

/// Never fuller than the kubelet's, since we see each pull a little after it took its token.
#[derive(Default)]
struct Bucket {
    spent: f64,
    updated: Option<Instant>,
    /// When we let a pull start that has not arrived yet.
    promised: VecDeque<Instant>,
    /// Our own pulls have drawn on it since it was last full.
    is_ours_to_mind: bool,
}

impl Pacer {
    pub fn pull_arrived(&self, limits: PullLimits, was_nudged: bool) {
        let mut bucket = self.bucket.lock();
        bucket.refill(limits);
        bucket.spent = (bucket.spent + 1.0).min(f64::from(limits.burst));
        bucket.promised.pop_front();
        bucket.is_ours_to_mind |= was_nudged;
    }

    /// Leaves half the burst for pulls that are not our doing.
    pub async fn before_nudge(&self, limits: PullLimits) {
        if !limits.serial {
            self.promise(&self.nudges, limits, limits.burst / 2).await;
        }
    }

    pub async fn before_pull_reply(&self, limits: PullLimits) {
        if (limits.serial || limits.max_parallel.is_some()) && self.bucket.lock().is_ours_to_mind {
            self.promise(&self.replies, limits, limits.burst.min(2) / 2).await;
        }
    }

    async fn promise(&self, queue: &tokio::sync::Mutex<()>, limits: PullLimits, spare: u32) {
        if limits.qps <= 0.0 || limits.burst == 0 {
            return;
        }
        let wait = async {
            let _turn = queue.lock().await;
            loop {
                let Some(pause) = self.bucket.lock().try_promise(limits, spare) else { return };
                sleep(pause).await;
            }
        };
        timeout(LONGEST_WAIT, wait).await.ok();
    }
}

impl Bucket {
    fn refill(&mut self, limits: PullLimits) {
        let elapsed =
            self.updated.replace(Instant::now()).map(|at| at.elapsed()).unwrap_or_default();
        self.spent = (self.spent - elapsed.as_secs_f64() * limits.qps).max(0.0);
        self.promised.retain(|at| at.elapsed() < PROMISE_LIFE);
        self.is_ours_to_mind &= self.spent > 0.0;
    }

    /// Sets a token aside, or says how long to wait before asking again.
    fn try_promise(&mut self, limits: PullLimits, spare: u32) -> Option<Duration> {
        self.refill(limits);
        let wanted = self.spent + self.promised.len() as f64 + 1.0 + f64::from(spare);
        let missing = wanted - f64::from(limits.burst);
        if missing > 0.0 {
            return Some(Duration::from_secs_f64((missing / limits.qps).clamp(0.005, 0.5)));
        }
        self.promised.push_back(Instant::now());
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kubelet's own bucket, which counts the pulls that it turns away.
    struct Throttle {
        limits: PullLimits,
        tokens: f64,
        at: Instant,
        turned_away: usize,
    }

    /// Sixty nudged pods at once.
    async fn rollout(limits: PullLimits, paced: bool) -> usize {
        let (pacer, queue) = (Pacer::default(), tokio::sync::Semaphore::new(slots(limits)));
        let tokens = f64::from(limits.burst);
        let throttle = Mutex::new(Throttle { limits, tokens, at: Instant::now(), turned_away: 0 });
        let ours = if paced { limits } else { PullLimits { qps: 0.0, ..limits } };
        let pod = async |n: u64| {
            pacer.before_nudge(ours).await;
            sleep(Duration::from_millis(n * 37 % 400)).await;
            let _slot = queue.acquire().await;
            if throttle.lock().take() {
                pacer.pull_arrived(ours, true);
                pacer.before_pull_reply(ours).await;
            }
        };
        futures_util::future::join_all((0..60).map(pod)).await;
        throttle.into_inner().turned_away
    }

    fn slots(limits: PullLimits) -> usize {
        if limits.serial { 1 } else { limits.max_parallel.unwrap_or(1000) as usize }
    }

    impl Throttle {
        fn take(&mut self) -> bool {
            let refill = self.at.elapsed().as_secs_f64() * self.limits.qps;
            (self.tokens, self.at) =
                ((self.tokens + refill).min(self.limits.burst.into()), Instant::now());
            let is_allowed = self.tokens >= 1.0 - 1e-9;
            self.tokens -= f64::from(u8::from(is_allowed));
            self.turned_away += usize::from(!is_allowed);
            is_allowed
        }
    }

    #[tokio::test(start_paused = true)]
    async fn no_nudged_pod_is_throttled() {
        let usual = PullLimits::default();
        for limits in [
            usual,
            PullLimits { burst: 1, qps: 2.0, ..usual },
            PullLimits { serial: false, ..usual },
            PullLimits { serial: false, burst: 1, qps: 2.0, ..usual },
            PullLimits { serial: false, max_parallel: Some(3), ..usual },
        ] {
            assert!(rollout(limits, false).await > 0, "{limits:?}");
            assert_eq!(rollout(limits, true).await, 0, "{limits:?}");
        }
    }
}
