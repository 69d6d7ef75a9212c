//! Plays a history. Each life of the daemon has a tokio runtime of its own, which a crash drops.

use std::path::Path;
use std::slice::Iter;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, advance, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::adoption::API_IS_NOTICED;
use super::daemon::{self, Daemon};
use super::history::{Health, History, Manner, PodPlan, Revocation, Step, millis, seconds};
use super::kubelet::Kubelet;
use super::liveness::Right;
use super::names::{Content, Name, docker_config, spelled};
use super::safety::Ending;
use super::world::{Figures, Shared};
use crate::proto::admin::RevokeRequest;

const SWEEP: Duration = seconds(63);
const HOUR: Duration = seconds(3600);

/// The error is an account of all that happened.
pub fn play(history: &History) -> Result<Figures, String> {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let shared = Shared::new(history);
    history.earlier_pods.iter().for_each(|plan| shared.get().start_without_us(plan));
    let mut steps = history.steps.iter();
    while steps.len() > 0 && !shared.get().is_broken {
        let mut tokio = tokio::runtime::Builder::new_current_thread();
        let tokio = tokio.enable_all().start_paused(true).build().unwrap();
        tokio.block_on(live(&shared, folder.path(), &mut steps));
        drop(tokio);
        shared.get().daemon_is_gone();
    }
    let mut world = shared.get();
    world.figures.count("histories");
    if world.is_broken { Err(world.log.clone()) } else { Ok(world.figures.clone()) }
}

async fn live(shared: &Shared, folder: &Path, steps: &mut Iter<'_, Step>) {
    let now = shared.get().now;
    shared.get().anchor = Some((now, Instant::now()));
    let crashed = CancellationToken::new();
    let life = async {
        let daemon = Daemon::start(shared, folder, crashed.clone());
        let mut player = Player { world: shared.clone(), daemon, starts: JoinSet::new() };
        while !crashed.is_cancelled() && !shared.get().is_broken {
            let Some(step) = steps.next() else { break };
            shared.get().note(format_args!("{step:?}"));
            shared.get().figures.count("steps");
            shared.get().note_traffic();
            if !player.take(step).await {
                if matches!(step, Step::Restart { reboots: true, .. }) {
                    daemon::reboot(folder);
                }
                break;
            }
        }
    };
    tokio::select! {
        biased;
        () = crashed.cancelled() => {}
        () = life => {}
    }
    crashed.cancel();
    shared.get().anchor = None;
}

struct Player {
    world: Shared,
    daemon: Daemon,
    starts: JoinSet<bool>,
}

impl Player {
    /// Returns whether the daemon lives on.
    async fn take(&mut self, step: &Step) -> bool {
        match *step {
            Step::NewPod(ref plan, manner) => {
                let number = self.world.get().add_pod(plan.clone());
                self.start(Some(number), manner).await;
            }
            Step::Start(nth, manner) => {
                let number = self.world.get().nth_pod(nth);
                self.start(number, manner).await;
            }
            Step::Insist(nth) => {
                let number = self.world.get().nth_pod(nth);
                self.insist(number).await;
            }
            Step::InsistOnNew(ref plan) => {
                let number = self.world.get().add_pod(plan.clone());
                self.insist(Some(number)).await;
            }
            Step::Steal => self.steal().await,
            Step::RestartKubelet => {
                self.starts.shutdown().await;
                sleep(millis(100)).await;
                self.world.get().restart_kubelet();
            }
            Step::RemoveImage(content) => self.remove_image(content).await,
            Step::Revoke(revocation) => self.revoke(revocation).await,
            Step::Reload => self.daemon.reload(&self.world),
            // The model takes the registry's word on a pull from the moment that the pull ends.
            Step::ToggleAccess(..) | Step::Registry(Health::Up)
                if self.world.get().setup.has_mirror =>
            {
                self.until_quiet().await;
                self.world.get().change(step);
            }
            Step::Wait(duration) if duration < HOUR => sleep(duration).await,
            Step::Wait(duration) => self.wait_long(duration).await,
            Step::Crash => {
                self.world.get().figures.count("crashes between writes");
                return false;
            }
            Step::Restart { down, clock_jump, reboots } => {
                self.world.get().is_stopping = true;
                self.daemon.stop_cleanly().await;
                self.world.get().stay_down(down, clock_jump, reboots);
                return false;
            }
            _ => self.world.get().change(step),
        }
        sleep(millis(1)).await;
        true
    }

    async fn start(&mut self, number: Option<usize>, manner: Manner) {
        let Some(number) = number.filter(|number| self.world.get().begin_start(*number)) else {
            return;
        };
        let start = try_once(self.world.clone(), self.daemon.kubelet.clone(), number, manner);
        match manner {
            Manner::InBackground => drop(self.starts.spawn(start)),
            _ => drop(start.await),
        }
    }

    async fn insist(&mut self, number: Option<usize>) {
        let Some(number) = number else { return };
        self.calm_down().await;
        let right = {
            let mut world = self.world.get();
            let Some(right) = world.right_of(&world.pods[number]) else { return };
            world.pods[number].ensured = None;
            world.logins_sent.clear();
            world.figures.count(right.label());
            right
        };
        for pause in [Duration::ZERO].into_iter().chain(right.retries()) {
            sleep(pause).await;
            self.world.get().begin_start(number);
            let kubelet = self.daemon.kubelet.clone();
            if try_once(self.world.clone(), kubelet, number, Manner::ToTheEnd).await {
                let mut world = self.world.get();
                if matches!(right, Right::FreshProof(login) if world.logins_sent.contains(&login)) {
                    world.promise_broken("known credentials were sent to the registry again");
                }
                return;
            }
        }
        self.world.get().promise_broken(format_args!("pod {number} must run: {right:?}"));
    }

    async fn steal(&self) {
        let images = Vec::from_iter(self.world.get().images.keys().copied());
        for image in images.into_iter().map(Name::Id) {
            let number = self.world.get().add_pod(PodPlan { image, ..PodPlan::default() });
            self.world.get().begin_start(number);
            self.world.get().delete_pod(number);
            let thief = self.world.get().pods[number].clone();
            self.daemon.kubelet.create(&thief, image.text()).await.ok();
            self.world.get().end_start(number);
        }
    }

    async fn remove_image(&self, content: Content) {
        let is_plain = {
            let world = self.world.get();
            world.is_quiet() && !world.is_flaky
        };
        if self.daemon.kubelet.remove_image(content).await.is_ok() && is_plain {
            let world = &mut *self.world.get();
            world.safety.ends(Ending::NotPreloaded(content), world.now);
        }
    }

    async fn revoke(&self, revocation: Revocation) {
        let mut request = RevokeRequest::default();
        match revocation {
            Revocation::All => request.all = true,
            Revocation::AllAndPreloaded => (request.all, request.preloaded) = (true, true),
            Revocation::Repository(repository) => request.repository = Some(spelled(repository)),
            Revocation::Image(content) => request.image = Some(Name::Id(content).text()),
            Revocation::Login(login) => request.docker_config = Some(docker_config(login).into()),
        }
        let began = {
            let world = &mut *self.world.get();
            world.liveness.upset(world.now, |_| true);
            world.now
        };
        let reply = self.daemon.revoke(request).await;
        let world = &mut *self.world.get();
        world.liveness.upset(world.now, |_| true);
        let Some(reply) = reply.filter(|reply| reply.saved) else { return };
        world.safety.revoked(revocation, began);
        for image in reply.images.iter().filter(|image| image.was_preloaded) {
            world.safety.preloading_revoked(Name::parse(&image.id).content().unwrap());
        }
    }

    /// Skips most of the time, but lets the sweeps run that end the deleted pods.
    async fn wait_long(&mut self, duration: Duration) {
        self.world.get().disk_is_read_only = false;
        self.calm_down().await;
        self.world.get().forget_pods_without_sandboxes();
        sleep(SWEEP).await;
        for content in Content::all() {
            let world = &mut *self.world.get();
            if world.is_known_as_pulled(content) {
                world.safety.ends(Ending::NotPreloaded(content), world.now);
            }
        }
        advance(HOUR).await;
        sleep(seconds(2)).await;
        {
            let world = &mut *self.world.get();
            for pod in world.pods.iter().filter(|pod| pod.is_deleted) {
                world.safety.ends(Ending::PodEnded(pod.number), world.now);
            }
        }
        advance(duration - HOUR).await;
        sleep(seconds(2)).await;
    }

    async fn calm_down(&mut self) {
        self.world.get().change(&Step::Flaky(false));
        while self.starts.join_next().await.transpose().unwrap().is_some() {}
        sleep(API_IS_NOTICED).await;
        self.until_quiet().await;
    }

    async fn until_quiet(&self) {
        while !self.world.get().is_silent() {
            sleep(seconds(1)).await;
        }
    }
}

/// Returns whether the container was created.
async fn try_once(world: Shared, kubelet: Kubelet, number: usize, manner: Manner) -> bool {
    let patience = if let Manner::CancelledAfter(time) = manner { time } else { HOUR };
    let outcome = timeout(patience, kubelet.start(number)).await;
    match &outcome {
        Ok(Ok(())) => {}
        Ok(Err(status)) => world.get().note(format_args!("    pod {number}: {}", status.message())),
        Err(_) if patience == HOUR => world.get().promise_broken("a call is never answered"),
        Err(_) => {
            world.get().note_traffic();
            sleep(millis(100)).await;
        }
    }
    world.get().end_start(number);
    matches!(outcome, Ok(Ok(())))
}
