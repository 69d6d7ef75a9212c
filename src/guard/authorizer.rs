//! The guard's one way to `policy`: it adds the rules, the time and the record to each question.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use super::request::Candidate;
use crate::config::{self, Config};
use crate::credentials::HashKey;
use crate::image::ImageId;
use crate::ledger::{Ledger, Moment};
use crate::policy::{
    Answer, Change, Claim, Concessions, Diagnosis, Effect, Evidence, Failure, Login, Mode,
    ModeInForce, Pod, Policy, ProofState, Reason, RecentRevocations, Record, Revocation, Rules,
    Step,
};

pub struct Authorizer {
    ledger: Arc<Ledger>,
    settings: RwLock<Arc<Settings>>,
    recent_revocations: Mutex<RecentRevocations>,
}

pub struct Settings {
    pub config: Config,
    pub rules: Rules,
    pub concessions: Concessions,
}

impl Authorizer {
    pub fn new(config: Config, ledger: &Arc<Ledger>) -> Arc<Self> {
        let settings = RwLock::new(Settings::applied_to(ledger, config, Concessions::default()));
        Arc::new(Self { ledger: ledger.clone(), settings, recent_revocations: Mutex::default() })
    }

    pub fn reconfigure(&self, config: Config) {
        let concessions = self.settings().concessions.clone();
        *self.settings.write() = Settings::applied_to(&self.ledger, config, concessions);
    }

    /// Replaces what the cluster's orders concede, and tells whether that is a change.
    pub fn concede(&self, concessions: Concessions) -> bool {
        let old = self.settings();
        let is_change = old.concessions != concessions;
        if is_change {
            // No concession changes a record.
            *self.settings.write() = Settings::new(old.config.clone(), concessions);
        }
        is_change
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    pub fn mode_in_force(&self) -> ModeInForce {
        let Settings { config, concessions, .. } = &*self.settings();
        concessions.mode_in_force(config.mode, self.ledger.mode_override(), Timestamp::now())
    }

    pub fn mode(&self) -> Mode {
        self.mode_in_force().mode
    }

    pub fn mode_for(&self, pod: Option<&Pod>) -> Mode {
        self.settings().rules.mode_for(self.mode(), pod)
    }

    pub fn now(&self) -> Moment {
        self.ledger.now()
    }

    pub fn key(&self) -> &HashKey {
        self.ledger.key()
    }

    pub fn with_policy<T>(&self, use_policy: impl FnOnce(Policy<'_>) -> T) -> T {
        use_policy(Policy { rules: &self.settings().rules, now: self.now().time })
    }

    /// Puts a question about one image.
    pub fn ask<T>(&self, id: ImageId, question: impl FnOnce(Policy<'_>, &Record) -> T) -> T {
        self.with_policy(|policy| self.ledger.read(id, |record| question(policy, record)))
    }

    /// The images for which the answer is yes.
    pub async fn find(&self, question: impl Fn(Policy<'_>, &Record) -> bool) -> Vec<ImageId> {
        let mut found = Vec::new();
        self.ledger.visit_all(|id| found.extend(self.ask(id, &question).then_some(id))).await;
        found
    }

    /// `None` where the candidate has no proof.
    pub fn proof_state(&self, candidate: &Candidate) -> Option<ProofState> {
        self.ask(candidate.image.id, |policy, record| {
            policy.login_state(&candidate.login(), record)
        })
    }

    /// Asks for a grant for the candidate's pod, and tells why it got one.
    pub fn present(&self, candidate: &Candidate, answer: Answer) -> Option<Reason> {
        let (id, login) = (candidate.image.id, candidate.login());
        self.with_policy(|it| self.ledger.apply(id, Change::Presented(it, &login, answer))).passes
    }

    pub fn next_step(&self, id: ImageId, claim: &Claim) -> Step {
        self.ask(id, |policy, record| policy.next_step(claim, record, &self.ledger.sharers(id)))
    }

    /// Records a pull that began at `began` and succeeded.
    pub fn note_success(
        &self,
        candidate: &Candidate,
        began: Moment,
        evidence: &Evidence,
    ) -> Result<Reason, Diagnosis> {
        let (login, revocations) = (candidate.login(), self.revocations_since(began.uptime));
        let began = began.as_of(self.now());
        let effect = self.with_policy(|policy| {
            let change = Change::Pulled(policy, &login, began, evidence, &revocations);
            self.ledger.apply(candidate.image.id, change)
        });
        effect.passes.ok_or_else(|| Diagnosis::new(Failure::Revoked, "while the pull was running"))
    }

    pub fn note_failure(&self, id: ImageId, login: &Login, began: Moment, failure: Failure) {
        self.ledger.apply(id, Change::PullFailed(login, failure, began.as_of(self.now())));
    }

    pub fn note_use(&self, id: ImageId, pod: &Pod, mode: Mode) {
        self.with_policy(|policy| self.ledger.apply(id, Change::Used(policy, pod, mode)));
    }

    pub fn settle_adoption(&self, id: ImageId, answers: &[Vec<Login>]) {
        let revocations = self.revocations_since(Duration::ZERO);
        self.ledger.apply(id, Change::AdoptionAnswered(answers, &revocations));
    }

    /// Returns the effects on the records that changed.
    pub fn revoke(&self, revocation: Revocation) -> Vec<(ImageId, Effect)> {
        let effects = self.ledger.apply_to_all(Change::Revoked(&revocation));
        let now = self.now();
        if !effects.is_empty() || !revocation.stays_in_force() {
            let ended = effects.iter().flat_map(|(_, effect)| &effect.ended_proofs);
            self.recent_revocations.lock().add(now.uptime, revocation, ended);
        }
        effects
    }

    /// Returns the entries of `revocations` that ended something, and what they ended.
    pub fn apply_configured_revocations(
        &self,
    ) -> Vec<(config::Revocation, Vec<(ImageId, Effect)>)> {
        let settings = self.settings();
        let due = settings.config.revocations_due(self.now().time);
        let applied = due.map(|(entry, revocation)| (entry.clone(), self.revoke(revocation)));
        applied.filter(|(_, effects)| !effects.is_empty()).collect()
    }

    fn revocations_since(&self, uptime: Duration) -> Vec<Revocation> {
        let settings = self.settings();
        let configured = settings.config.revocations_due(self.now().time).map(|(_, it)| it);
        configured.chain(self.recent_revocations.lock().since(uptime).cloned()).collect()
    }
}

impl Settings {
    fn new(config: Config, concessions: Concessions) -> Arc<Self> {
        Arc::new(Self { rules: concessions.laid_over(config.rules()), config, concessions })
    }

    fn applied_to(ledger: &Ledger, config: Config, concessions: Concessions) -> Arc<Self> {
        let settings = Self::new(config, concessions);
        ledger.apply_to_all(Change::RulesChanged(&settings.rules));
        settings
    }
}
