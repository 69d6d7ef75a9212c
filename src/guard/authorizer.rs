//! The guard's one way to `policy`: it adds the rules, the time and the record to each question.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::request::Candidate;
use crate::config::{self, Config};
use crate::credentials::{AuthHash, Credentials};
use crate::image::ImageId;
use crate::ledger::{Ledger, Moment};
use crate::policy::{
    AdoptedSecrets, Answer, Change, Diagnosis, Effect, Evidence, Failure, Login, Mode, Pod, Policy,
    ProofState, Reason, Record, Revocation, Rules, Selector,
};

const MAX_RECENT_REVOCATIONS: usize = 64;

pub struct Authorizer {
    ledger: Arc<Ledger>,
    settings: RwLock<Arc<Settings>>,
    /// By uptime. They also end the proofs that were on their way then.
    recent_revocations: Mutex<VecDeque<(Duration, Revocation)>>,
}

pub struct Settings {
    pub config: Config,
    pub rules: Rules,
}

impl Authorizer {
    pub fn new(config: Config, ledger: &Arc<Ledger>) -> Arc<Self> {
        let settings = RwLock::new(Settings::applied_to(ledger, config));
        Arc::new(Self { ledger: ledger.clone(), settings, recent_revocations: Mutex::default() })
    }

    pub fn reconfigure(&self, config: Config) {
        *self.settings.write() = Settings::applied_to(&self.ledger, config);
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// The node's mode, an override included.
    pub fn mode(&self) -> Mode {
        self.ledger.mode_override().map_or_else(|| self.settings().config.mode, |live| live.mode)
    }

    pub fn mode_for(&self, pod: Option<&Pod>) -> Mode {
        self.settings().rules.mode_for(self.mode(), pod)
    }

    pub fn now(&self) -> Moment {
        self.ledger.now()
    }

    pub fn hash(&self, credentials: &Credentials) -> AuthHash {
        self.ledger.hash(credentials)
    }

    pub fn with_policy<T>(&self, use_policy: impl FnOnce(Policy<'_>) -> T) -> T {
        use_policy(Policy { rules: &self.settings().rules, now: self.now().time })
    }

    /// Puts a question about one image.
    pub fn ask<T>(&self, id: ImageId, question: impl FnOnce(Policy<'_>, &Record) -> T) -> T {
        self.with_policy(|policy| self.ledger.read(id, |record| question(policy, record)))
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

    pub fn settle_adoption(&self, id: ImageId, answers: &[AdoptedSecrets]) {
        let revocations = self.revocations_since(Duration::ZERO);
        self.ledger.apply(id, Change::AdoptionAnswered(answers, &revocations));
    }

    pub fn revoke(&self, revocation: Revocation) {
        self.ledger.apply_to_all(Change::Revoked(&revocation));
        self.remember(revocation);
    }

    /// Returns the entries of `revocations` that ended something, and what they ended.
    pub fn apply_configured_revocations(&self) -> Vec<(config::Revocation, Vec<Effect>)> {
        let mut applied = Vec::new();
        for (entry, revocation) in self.configured_revocations() {
            let effects = self.ledger.apply_to_all(Change::Revoked(&revocation));
            if !effects.is_empty() {
                let ended = effects.iter().flat_map(|effect| &effect.ended_proofs);
                revocation.echo(ended).into_iter().for_each(|echo| self.remember(echo));
                applied.push((entry, effects));
            }
        }
        applied
    }

    fn configured_revocations(&self) -> Vec<(config::Revocation, Revocation)> {
        let entries = &self.settings().config.revocations;
        let cutoffs = self.ledger.cutoffs(entries.iter().map(|entry| entry.before));
        let if_due = |entry: &config::Revocation| {
            let before = *cutoffs.get(&entry.before)?;
            Some((entry.clone(), Revocation::configured(entry.selector(), before)))
        };
        entries.iter().filter_map(if_due).collect()
    }

    fn revocations_since(&self, uptime: Duration) -> Vec<Revocation> {
        let configured = self.configured_revocations().into_iter().map(|(_, it)| it);
        let recent = self.recent_revocations.lock();
        let since = recent.iter().filter(|(at, _)| *at >= uptime);
        configured.chain(since.map(|(_, it)| it.clone())).collect()
    }

    fn remember(&self, revocation: Revocation) {
        let now = self.now();
        let mut recent = self.recent_revocations.lock();
        recent.push_back((now.uptime, revocation));
        if recent.len() > MAX_RECENT_REVOCATIONS {
            // The oldest two merge into one that ends at least as much.
            recent.pop_front();
            recent[0].1 = Revocation::commanded(Selector::Everything, false);
        }
    }
}

impl Settings {
    fn applied_to(ledger: &Ledger, config: Config) -> Arc<Self> {
        let rules = config.rules();
        ledger.apply_to_all(Change::RulesChanged(&rules));
        Arc::new(Self { config, rules })
    }
}
