//! Outages and slowness. They meet pulls and HTTP requests alike, and last until `up`.

use std::time::Duration;

use super::{Credentials, Refusal, Registry};

#[derive(Default)]
pub(super) struct Health {
    refusal: Option<Refusal>,
    hangs: bool,
    hangs_for: Vec<Credentials>,
    delay: Duration,
}

impl Registry {
    /// Refuses connections. On loopback it closes them without an answer.
    pub fn down(&self) {
        self.refuse(Refusal::Unreachable);
    }

    /// Gives every request this HTTP status.
    pub fn answer(&self, status: u16) {
        self.refuse(Refusal::Http(status.try_into().unwrap()));
    }

    /// Leaves requests waiting.
    pub fn hang(&self) {
        self.health.send_modify(|health| health.hangs = true);
    }

    /// Leaves only the requests with these credentials waiting.
    pub fn hang_for(&self, credentials: &Credentials) {
        self.health.send_modify(|health| health.hangs_for.push(credentials.clone()));
    }

    /// Takes this long over each new request, and only then looks at its credentials.
    pub fn delay(&self, delay: Duration) {
        self.health.send_modify(|health| health.delay = delay);
    }

    /// Ends all of the above, and answers the requests that were left waiting.
    pub fn up(&self) {
        self.health.send_replace(Health::default());
    }

    pub(super) async fn reach(&self, credentials: Option<&Credentials>) -> Result<(), Refusal> {
        let delay = self.health.borrow().delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let answers = |health: &Health| {
            !health.hangs && credentials.is_none_or(|given| !health.hangs_for.contains(given))
        };
        self.health.subscribe().wait_for(answers).await.unwrap().refusal.map_or(Ok(()), Err)
    }

    fn refuse(&self, refusal: Refusal) {
        self.health.send_modify(|health| (health.refusal, health.hangs) = (Some(refusal), false));
    }
}
