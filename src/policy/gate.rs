use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::{Basis, Grant, Holder, Pod, PreloadPolicy, Proof, Reason, Record, Rules, Verdict};
use crate::image::{Repository, RepositoryPattern};

/// A grant made in grace rests on an expired proof, and must still get its pod to the gate.
const FIRST_USE_WITHIN: Duration = Duration::from_secs(120);

/// What an image asks of a pod. It belongs to an ID, never to a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing<'a> {
    /// Needs no proof.
    Exempt(Reason),
    /// This anonymous or node proof serves every pod, until a recheck is denied.
    Open(Reason, &'a Proof),
    Restricted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProofState {
    Fresh,
    /// Expired, but still good while the registry is unreachable.
    InGrace,
    Lapsed,
}

impl Rules {
    /// The verdict from what is on record, before anyone looks at the pod's credentials.
    pub fn gate(&self, pod: Option<&Pod>, record: &Record, now: Timestamp) -> Verdict {
        if let Some(reason) = pod.and_then(|pod| self.exemption(pod)) {
            return Verdict::Allow(reason);
        }
        match self.standing(record) {
            Standing::Exempt(reason) | Standing::Open(reason, _) => Verdict::Allow(reason),
            Standing::Restricted => match pod.and_then(|pod| record.grants.get(&pod.uid)) {
                None => Verdict::Refuse(Reason::NoProof),
                Some(Grant { unused: Some(reason), at, .. })
                    if now < after(*at, FIRST_USE_WITHIN) =>
                {
                    Verdict::Allow(*reason)
                }
                Some(grant) if is_past(self.grant_expiry(grant, record), now) => {
                    Verdict::Refuse(Reason::ProofExpired)
                }
                Some(_) => Verdict::Allow(Reason::Granted),
            },
        }
    }

    pub fn exemption(&self, pod: &Pod) -> Option<Reason> {
        if pod.is_static {
            return Some(Reason::StaticPod);
        }
        let is_listed = self.exempt_namespaces.iter().any(|glob| glob.matches(&pod.namespace));
        is_listed.then_some(Reason::ExemptNamespace)
    }

    pub fn standing<'a>(&self, record: &'a Record) -> Standing<'a> {
        let preloaded_counts = record.preloaded.as_ref().is_some_and(|names| match self.policy {
            PreloadPolicy::NeverVerifyPreloadedImages => true,
            PreloadPolicy::NeverVerifyAllowlistedImages => any_match(&self.allowlist, names),
            PreloadPolicy::NeverVerify | PreloadPolicy::AlwaysVerify => false,
        });
        if self.policy == PreloadPolicy::NeverVerify {
            Standing::Exempt(Reason::NeverVerify)
        } else if record.pinned {
            Standing::Exempt(Reason::Pinned)
        } else if self.exempt_images.iter().any(|pattern| record.is_from(pattern)) {
            Standing::Exempt(Reason::ExemptImage)
        } else if preloaded_counts {
            Standing::Exempt(Reason::Preloaded)
        } else {
            let opening = record.proofs.iter().filter_map(|proof| match proof.holder {
                Holder::Anonymous => Some((Reason::Public, proof)),
                Holder::Node(_) => Some((Reason::NodeCredentials, proof)),
                Holder::Pod(_) => None,
            });
            let newest = opening.max_by_key(|(_, proof)| proof.at);
            newest.map_or(Standing::Restricted, |(reason, proof)| Standing::Open(reason, proof))
        }
    }

    pub fn proof_state(&self, proof: &Proof, record: &Record, now: Timestamp) -> ProofState {
        let Some(expiry) = self.expiry(proof).filter(|expiry| *expiry <= now) else {
            return ProofState::Fresh;
        };
        let last_used = if record.is_in_use(proof) { Some(now) } else { proof.last_used };
        let grace_starts = last_used.map_or(expiry, |used| used.max(expiry));
        if now < after(grace_starts, self.lifetime_for(&proof.repository).outage_grace) {
            ProofState::InGrace
        } else {
            ProofState::Lapsed
        }
    }

    /// `None` means never.
    pub fn expiry(&self, proof: &Proof) -> Option<Timestamp> {
        if proof.stale {
            return Some(proof.at);
        }
        let period = self.lifetime_for(&proof.repository).recheck_period;
        let earlier = period / 2560 * u32::from(proof.jitter);
        (!period.is_zero()).then(|| after(proof.at, period - earlier))
    }

    /// `None` means with the pod.
    pub fn grant_expiry(&self, grant: &Grant, record: &Record) -> Option<Timestamp> {
        if !self.recheck_restarts {
            return None;
        }
        match &grant.basis {
            Basis::Proof(then) => match record.proof(then.holder, &then.repository) {
                Some(proof) => self.expiry(proof),
                None => Some(grant.at),
            },
            _ if self.lifetime.recheck_period.is_zero() => None,
            _ => Some(after(grant.at, self.lifetime.recheck_period)),
        }
    }
}

fn any_match(patterns: &[RepositoryPattern], repositories: &BTreeSet<Repository>) -> bool {
    patterns.iter().any(|pattern| repositories.iter().any(|name| pattern.matches(name)))
}

fn is_past(expiry: Option<Timestamp>, now: Timestamp) -> bool {
    expiry.is_some_and(|expiry| expiry <= now)
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
