//! May this pod use this image, and why?

use std::time::Duration;

use jiff::Timestamp;

use super::failure::Failure;
use super::holder::Holder;
use super::layers::LayerCheck;
use super::pod::Pod;
use super::proof::{Basis, Grant, Login, Proof, ProofName};
use super::record::Record;
use super::rules::{Mode, PreloadPolicy, Rules};
use super::verdict::{Reason, Verdict};

/// A grant made in grace rests on an expired proof, and must still get its pod to the gate.
const FIRST_USE_WITHIN: Duration = Duration::from_secs(120);
/// How long an open image stays so past its expiry. Registries answer 401 to everyone during incidents.
pub(super) const OUTLASTS_REFUSALS: Duration = Duration::from_hours(1);

/// The rules at one moment.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub rules: &'a Rules,
    pub now: Timestamp,
}

/// What an image asks of a pod. It belongs to an ID, never to a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing<'a> {
    /// Needs no proof.
    Exempt(Reason),
    /// This anonymous or node proof serves every pod, while its lease lasts.
    Open(Reason, &'a Proof),
    Restricted,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProofState {
    Fresh,
    /// Expired, but still good while the registry is unreachable.
    InGrace,
    Lapsed,
}

/// What the registry has just said about a login.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    NotAsked,
    /// A check passed.
    Accepted,
    Failed(Failure),
    /// An outage, which also shows on a request without credentials.
    OutageForAll,
}

impl From<Result<(), Failure>> for Answer {
    fn from(check: Result<(), Failure>) -> Self {
        check.map_or_else(Self::Failed, |()| Self::Accepted)
    }
}

impl Policy<'_> {
    /// The verdict from what is on record, before anyone looks at the pod's credentials.
    pub fn gate(self, pod: Option<&Pod>, record: &Record) -> Verdict {
        self.gate_with(pod, pod.and_then(|pod| record.grants.get(&pod.uid)), record)
    }

    pub(super) fn gate_with(
        self,
        pod: Option<&Pod>,
        grant: Option<&Grant>,
        record: &Record,
    ) -> Verdict {
        if let Some(reason) = self.exemption(pod).or_else(|| self.standing(record).reason()) {
            return Verdict::Allow(reason);
        }
        let verdict = self.verdict_on(grant, record);
        // It comes last and leaves no grant, so nothing outlasts it.
        let mut allowing = self.rules.allowances.iter().filter(|it| {
            pod.is_some_and(|pod| pod.namespace == it.namespace)
                && it.covers(record, self.rules, self.now)
        });
        match verdict {
            Verdict::Refuse(_) => allowing.next().map_or(verdict, |it| Verdict::Allow(it.reason)),
            verdict => verdict,
        }
    }

    fn verdict_on(self, grant: Option<&Grant>, record: &Record) -> Verdict {
        let Some(grant) = grant else { return Verdict::Refuse(Reason::NoProof) };
        match grant.unused {
            Some((reason, made)) if self.now < after(made, FIRST_USE_WITHIN) => {
                Verdict::Allow(reason)
            }
            _ if self.grant_expiry(grant, record).is_some_and(|expiry| expiry <= self.now) => {
                Verdict::Refuse(Reason::ProofExpired)
            }
            _ => Verdict::Allow(Reason::Granted),
        }
    }

    /// The verdict on a name that the runtime did not resolve to an image.
    pub fn gate_unknown_image(self, pod: Option<&Pod>) -> Verdict {
        self.exemption(pod).map_or(Verdict::Refuse(Reason::UnknownImage), Verdict::Allow)
    }

    /// Why a login earns its pod a grant, if it does.
    pub(super) fn admission(
        self,
        login: &Login,
        answer: Answer,
        record: &Record,
    ) -> Option<Reason> {
        match (answer, self.login_state(login, record)?) {
            (Answer::Accepted, _) => Some(Reason::Checked),
            (Answer::NotAsked | Answer::Failed(Failure::Outage), ProofState::Fresh) => {
                Some(Reason::Proof)
            }
            (Answer::Failed(Failure::Outage), ProofState::InGrace) => Some(Reason::Grace),
            _ => None,
        }
    }

    /// Why a pod may use any image.
    pub(super) fn exemption(self, pod: Option<&Pod>) -> Option<Reason> {
        let pod = pod?;
        if pod.is_static {
            return Some(Reason::StaticPod);
        }
        let is_listed =
            self.rules.exempt_namespaces.iter().any(|glob| glob.matches(&pod.namespace));
        is_listed.then_some(Reason::ExemptNamespace)
    }

    pub fn standing(self, record: &Record) -> Standing<'_> {
        let rules = self.rules;
        let names = record.origin.preloaded_names();
        let preloaded_counts = names.is_some_and(|names| match rules.policy {
            PreloadPolicy::NeverVerifyPreloadedImages => true,
            PreloadPolicy::NeverVerifyAllowlistedImages => rules.allowlists(names),
            PreloadPolicy::NeverVerify | PreloadPolicy::AlwaysVerify => false,
        });
        if rules.policy == PreloadPolicy::NeverVerify {
            Standing::Exempt(Reason::NeverVerify)
        } else if record.pinned {
            Standing::Exempt(Reason::Pinned)
        } else if rules.exempt_images.iter().any(|pattern| record.was_shown_by(pattern, rules)) {
            Standing::Exempt(Reason::ExemptImage)
        } else if preloaded_counts {
            Standing::Exempt(Reason::Preloaded)
        } else {
            let opening = record.proofs.iter().filter(|proof| self.opens(proof));
            match opening.max_by_key(|proof| proof.at) {
                Some(proof) if proof.holder == Holder::Anonymous => {
                    Standing::Open(Reason::Public, proof)
                }
                Some(proof) => Standing::Open(Reason::NodeCredentials, proof),
                None => Standing::Restricted,
            }
        }
    }

    /// The proof that lets a pod through, for the audit log and `explain`.
    pub fn proof_behind(self, pod: Option<&Pod>, record: &Record) -> Option<ProofName> {
        match self.standing(record) {
            Standing::Exempt(_) => None,
            Standing::Open(_, proof) => Some(proof.name()),
            Standing::Restricted => record.grants.get(&pod?.uid)?.proof().cloned(),
        }
    }

    /// Whether only `verifyLayers: audit` lets this pod through.
    pub fn would_refuse_layers(self, pod: Option<&Pod>, record: &Record) -> bool {
        let then = self.proof_behind(pod, record).filter(|_| self.exemption(pod).is_none());
        then.and_then(|then| record.proof(then.holder, &then.repository)).is_some_and(|proof| {
            proof.layers == LayerCheck::Failed
                && self.rules.verify_layers_for(&proof.repository) == Mode::Audit
        })
    }

    /// `None` where the login has no proof.
    pub fn login_state(self, login: &Login, record: &Record) -> Option<ProofState> {
        Some(self.proof_state(record.proof(login.holder, &login.repository)?, record))
    }

    pub fn proof_state(self, proof: &Proof, record: &Record) -> ProofState {
        let Some(expiry) = self.expiry(proof).filter(|expiry| *expiry <= self.now) else {
            return ProofState::Fresh;
        };
        let last_used = if record.is_in_use(proof) {
            Some(self.now)
        } else {
            proof.last_used.as_deref().copied()
        };
        let grace_starts = last_used.map_or(expiry, |used| used.max(expiry));
        let grace = self.rules.lifetime_for(&proof.repository).outage_grace;
        let has_grace = match proof.holder {
            Holder::Pod(_) => self.now < after(grace_starts, grace),
            _ => self.is_within(proof, true),
        };
        if has_grace { ProofState::InGrace } else { ProofState::Lapsed }
    }

    /// Whether the proof opens its image now.
    pub(super) fn opens(self, proof: &Proof) -> bool {
        !proof.holder.is_pod() && self.is_within(proof, proof.is_unreachable)
    }

    /// Whether an anonymous or node proof has not run out, with or without the time for an outage.
    pub(super) fn is_within(self, proof: &Proof, is_outage: bool) -> bool {
        let grace = match is_outage && proof.denied_since.is_none() {
            true => self.rules.lifetime_for(&proof.repository).outage_grace,
            false => OUTLASTS_REFUSALS,
        };
        self.expiry(proof).is_none_or(|expiry| self.now < after(expiry, grace))
    }

    /// `None` means never.
    pub fn expiry(self, proof: &Proof) -> Option<Timestamp> {
        if proof.due {
            return Some(proof.at);
        }
        let period = self.rules.lifetime_for(&proof.repository).recheck_period;
        let earlier = period / 2560 * u32::from(proof.jitter);
        let by_age = (!period.is_zero()).then(|| after(proof.at, period - earlier));
        by_age.into_iter().chain(proof.denied_since.as_deref().copied()).min()
    }

    /// `None` means with the pod.
    fn grant_expiry(self, grant: &Grant, record: &Record) -> Option<Timestamp> {
        let period = self.rules.lifetime.recheck_period;
        match &grant.basis {
            _ if !self.rules.recheck_restarts => None,
            Basis::Proof(then) => match record.proof(then.holder, &then.repository) {
                Some(proof) => self.expiry(proof),
                None => Some(grant.at),
            },
            _ => (!period.is_zero()).then(|| after(grant.at, period)),
        }
    }
}

impl ProofState {
    pub fn survives_outage(self) -> bool {
        self != Self::Lapsed
    }
}

impl Standing<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exempt(_) => "exempt",
            Self::Open(..) => "open",
            Self::Restricted => "restricted",
        }
    }

    /// Why any pod may use the image.
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Exempt(reason) | Self::Open(reason, _) => Some(reason),
            Self::Restricted => None,
        }
    }
}

pub(super) fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
