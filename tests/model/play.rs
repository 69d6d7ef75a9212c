//! Plays a history. Each life of the daemon has a tokio runtime of its own, which a crash drops.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice::Iter;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, advance, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::adoption::API_IS_NOTICED;
use super::caller::Caller;
use super::daemon::{self, Daemon};
use super::history::{Health, History, Manner, PodPlan, Revocation, Step, millis, seconds};
use super::liveness::Right;
use super::names::{Content, Name, docker_config, spelled};
use super::pieces::Piece;
use super::safety::Ending;
use super::world::{Figures, Shared, Verdict};
use crate::proto::admin::RevokeRequest;

const SWEEP: Duration = seconds(63);
const HOUR: Duration = seconds(3600);

pub struct Account {
    pub figures: Figures,
    pub verdicts: Vec<Verdict>,
    pub log: String,
}

/// The error is the log of all that happened.
pub fn play(history: &History) -> Result<Account, String> {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let shared = Shared::new(history, folder.path());
    history.earlier.iter().for_each(|step| shared.get().change_without_us(step));
    shared.get().install();
    let mut steps = history.steps.iter();
    while steps.len() > 0 && !shared.get().is_broken {
        let mut tokio = tokio::runtime::Builder::new_current_thread();
        let tokio = tokio.enable_all().start_paused(true).build().unwrap();
        let last = tokio.block_on(live(&shared, folder.path(), &mut steps));
        drop(tokio);
        shared.get().daemon_is_gone();
        match last {
            Some(Step::Restart { reboots: true, .. }) => daemon::reboot(folder.path()),
            Some(Step::LoseState) => {
                daemon::lose_state(folder.path());
                shared.get().figures.count("state folders lost");
                shared.get().install();
            }
            _ => {}
        }
    }
    let mut world = shared.get();
    world.figures.count("histories");
    let (figures, verdicts, log) =
        (world.figures.clone(), world.verdicts.clone(), world.log.clone());
    if world.is_broken { Err(log) } else { Ok(Account { figures, verdicts, log }) }
}

/// Returns the step that ended this life, if one did.
async fn live<'a>(shared: &Shared, folder: &Path, steps: &mut Iter<'a, Step>) -> Option<&'a Step> {
    let now = shared.get().now;
    shared.get().anchor = Some((now, Instant::now()));
    let crashed = CancellationToken::new();
    let life = async {
        let daemon = Daemon::start(shared, folder, crashed.clone());
        let mut player = Player { world: shared.clone(), daemon, starts: JoinSet::new() };
        while !crashed.is_cancelled() && !shared.get().is_broken {
            let step = steps.next()?;
            shared.get().note(format_args!("{step:?}"));
            shared.get().figures.count("steps");
            shared.get().note_traffic();
            if !player.take(step).await {
                return Some(step);
            }
        }
        None
    };
    let last = tokio::select! {
        biased;
        () = crashed.cancelled() => None,
        last = life => last,
    };
    crashed.cancel();
    shared.get().anchor = None;
    last
}

struct Player {
    world: Shared,
    daemon: Daemon,
    starts: JoinSet<Option<Content>>,
}

impl Player {
    /// Returns whether the daemon lives on.
    async fn take(&mut self, step: &Step) -> bool {
        match *step {
            Step::NewPod(ref plan, Manner::NotAtAll) => {
                self.world.get().add_pod(plan.clone());
            }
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
            Step::Judge(nth) => {
                let number = self.world.get().nth_pod(nth);
                self.judge(number).await;
            }
            Step::JudgeNew(ref plan) => {
                let number = self.world.get().add_pod(plan.clone());
                self.judge(Some(number)).await;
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
            Step::Crash | Step::LoseState => {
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
        let start = try_once(self.world.clone(), self.daemon.caller.clone(), number, manner);
        match manner {
            Manner::InBackground => drop(self.starts.spawn(start)),
            _ => drop(start.await),
        }
    }

    async fn insist(&mut self, number: Option<usize>) {
        let Some(number) = number else { return };
        self.calm_down().await;
        let (right, pauses, held_before) = {
            let mut world = self.world.get();
            let Some(right) = world.right_of(&world.pods[number]) else { return };
            world.pods[number].ensured = None;
            world.logins_sent.clear();
            world.figures.count(right.label());
            let pauses = [vec![Duration::ZERO], right.retries()].concat();
            (right, pauses, world.store.ever_held.clone())
        };
        let layers = Content::all().flat_map(Content::layers).map(Piece::Layer);
        let new_layers = BTreeSet::from_iter(layers.filter(|it| !held_before.contains(it)));
        let own_downloads = || {
            let world = self.world.get();
            new_layers.iter().map(|it| world.registries.downloads_of(*it)).sum::<usize>()
        };
        let downloads_before = own_downloads();
        if self.keep_trying(number, pauses).await.is_none() {
            self.world.get().promise_broken(format_args!("pod {number} must run: {right:?}"));
        }
        if own_downloads() > downloads_before {
            self.world.get().promise_broken("a layer that is new to the node was downloaded twice");
        }
        let mut world = self.world.get();
        if matches!(right, Right::FreshProof(login) if world.logins_sent.contains(&login)) {
            world.promise_broken("known credentials were sent to the registry again");
        }
    }

    async fn judge(&self, number: Option<usize>) {
        let is_others = |number: &usize| !self.world.get().pods[*number].plan.is_neighbours;
        let Some(number) = number.filter(is_others) else { return };
        self.world.get().note_comparability(number);
        let image = self.keep_trying(number, [0, 1, 1].map(seconds).into()).await;
        let mut world = self.world.get();
        world.note(format_args!("    verdict: pod {number} runs {image:?}"));
        world.note_comparability(number);
        if !world.has_diverged {
            world.figures.count(if image.is_some() {
                "starts compared"
            } else {
                "refusals compared"
            });
            world.verdicts.push((number, image));
        }
    }

    /// Tries after each pause, until the pod runs an image.
    async fn keep_trying(&self, number: usize, pauses: Vec<Duration>) -> Option<Content> {
        for pause in pauses {
            sleep(pause).await;
            self.world.get().begin_start(number);
            let caller = self.daemon.caller.clone();
            let image = try_once(self.world.clone(), caller, number, Manner::ToTheEnd).await;
            if image.is_some() {
                return image;
            }
        }
        None
    }

    async fn steal(&self) {
        let images = self.world.get().store.images();
        for image in images.into_iter().map(Name::Id) {
            let number = self.world.get().add_pod(PodPlan { image, ..PodPlan::default() });
            self.world.get().begin_start(number);
            self.world.get().delete_pod(number);
            let thief = self.world.get().pods[number].clone();
            self.daemon.caller.create(&thief, image.text()).await.ok();
            self.world.get().end_start(number);
        }
    }

    async fn remove_image(&self, content: Content) {
        let is_plain = {
            let world = self.world.get();
            world.is_quiet() && !world.is_flaky
        };
        if self.daemon.caller.remove_image(content).await.is_ok() && is_plain {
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
            if !matches!(revocation, Revocation::All | Revocation::Login(_)) {
                world.plain_imports.clear();
                world.baked.clear();
            }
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
        self.world.get().departed.clear();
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
        self.world.get().cut_after = None;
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

/// Returns the image that the pod runs.
async fn try_once(world: Shared, caller: Caller, number: usize, manner: Manner) -> Option<Content> {
    let patience = if let Manner::CancelledAfter(time) = manner { time } else { HOUR };
    let outcome = timeout(patience, caller.start(number)).await;
    match &outcome {
        Ok(Ok(_)) => {}
        Ok(Err(status)) => world.get().note(format_args!("    pod {number}: {}", status.message())),
        Err(_) if patience == HOUR => world.get().promise_broken("a call is never answered"),
        Err(_) => {
            world.get().note_traffic();
            sleep(millis(100)).await;
        }
    }
    world.get().end_start(number);
    outcome.ok()?.ok()
}
