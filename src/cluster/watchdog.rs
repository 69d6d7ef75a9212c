//! The background task that keeps a working client at hand, and alone waits on a sick API server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{self, Connection};

/// For the server to answer one request.
pub const DEADLINE: Duration = Duration::from_secs(2);
pub const SILENCE: &str = "it did not answer in time";
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Every client may ask for it, and it fails when the server's storage does.
const PROBE_PATH: &str = "/readyz";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ApiState {
    Off,
    #[default]
    Untried,
    Up,
    Down(String),
}

#[derive(Default)]
pub struct Health {
    state: watch::Sender<ApiState>,
    client: watch::Sender<Option<Client>>,
    last_answer: Mutex<Option<Instant>>,
    probe_requested: Notify,
}

impl Health {
    pub fn state(&self) -> ApiState {
        self.state.borrow().clone()
    }

    /// Waits for the first one.
    pub async fn client(&self) -> Client {
        wait_for(&self.client, Clone::clone).await
    }

    /// Waits for an outage, and gives its reason.
    pub async fn until_down(&self) -> String {
        wait_for(&self.state, |state| match state {
            ApiState::Down(reason) => Some(reason.clone()),
            _ => None,
        })
        .await
    }

    /// Has the watchdog look at the server.
    pub fn request_probe(&self) {
        self.probe_requested.notify_one();
    }

    pub fn note_answer(&self) {
        *self.last_answer.lock() = Some(Instant::now());
        if self.state() == ApiState::Untried {
            self.set(ApiState::Up);
        }
    }

    pub fn set_down_if_silent_since(&self, start: Instant) {
        if self.last_answer.lock().is_none_or(|answer| answer < start) {
            self.set(ApiState::Down(SILENCE.into()));
            self.request_probe();
        }
    }

    fn is_down(&self) -> bool {
        matches!(*self.state.borrow(), ApiState::Down(_))
    }

    fn set(&self, state: ApiState) {
        match (self.state.send_replace(state.clone()), state) {
            (ApiState::Down(before), ApiState::Down(reason)) if before == reason => {}
            (_, ApiState::Down(reason)) => tracing::warn!("doing without the API server: {reason}"),
            (ApiState::Down(_), _) => tracing::info!("the API server answers again"),
            _ => {}
        }
    }
}

async fn wait_for<T, U>(sender: &watch::Sender<T>, pick: impl Fn(&T) -> Option<U>) -> U {
    let mut receiver = sender.subscribe();
    loop {
        if let Some(picked) = pick(&receiver.borrow_and_update()) {
            return picked;
        }
        receiver.changed().await.expect("the sender is borrowed, so it lives");
    }
}

/// A healthy server gets no request from here.
pub async fn run(kubeconfig: PathBuf, health: Arc<Health>) {
    let mut connection = None;
    let mut is_probe_due = false;
    let mut pause = SHORTEST_PAUSE;
    loop {
        match attend(&kubeconfig, &mut connection, &health, is_probe_due).await {
            Ok(()) => {
                pause = SHORTEST_PAUSE;
                if is_probe_due {
                    sleep(pause).await;
                }
                is_probe_due =
                    timeout(LONGEST_PAUSE, health.probe_requested.notified()).await.is_ok();
            }
            Err(reason) => {
                health.set(ApiState::Down(reason));
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

/// Renews the client if it needs that, and probes the server if there is cause.
async fn attend(
    kubeconfig: &Path,
    kept: &mut Option<Connection>,
    health: &Health,
    is_probe_due: bool,
) -> Result<(), String> {
    let connection = match kept.take() {
        Some(old) if old.is_outdated().await => Connection::new(kubeconfig).await?,
        // Its idle connections may all be dead.
        Some(old) if health.is_down() => old.reconnect().await?,
        Some(current) => current,
        None => Connection::new(kubeconfig).await?,
    };
    let client = kept.insert(connection).client.clone();
    health.client.send_replace(Some(client.clone()));
    if !is_probe_due && !health.is_down() {
        return Ok(());
    }
    let probe = timeout(DEADLINE, connection::get(&client, PROBE_PATH));
    let response = probe.await.map_err(|_| SILENCE)??;
    if response.status == StatusCode::UNAUTHORIZED {
        *kept = None;
    }
    if !response.shows_health() {
        return Err(format!("it answers {}", response.status));
    }
    health.note_answer();
    health.set(ApiState::Up);
    Ok(())
}
