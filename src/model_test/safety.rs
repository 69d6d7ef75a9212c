//! The most that a pod may run. Times are true time since the history began: no jump moves them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::history::{PodKind, Revocation, Setup, seconds};
use super::names::{Content, Login, Repository};
use super::world::Pod;

pub const RECHECK_PERIOD: Duration = seconds(24 * 3600);
pub const OUTAGE_GRACE: Duration = seconds(7 * 24 * 3600);
/// A clock that goes back while we are down hides how long we were down.
const UNKNOWABLE: Duration = seconds(1800);
/// A success and a denial this close together may reach the ledger in either order.
const RACE: Duration = seconds(5);

/// These credentials pulled this image from this repository.
pub type Claim = (Login, Repository, Content);

#[derive(Default)]
pub struct Safety {
    proofs: BTreeMap<Claim, Proof>,
    preloaded: BTreeSet<Content>,
    /// Pods, by number, that met an image while it was preloaded.
    preload_grants: BTreeSet<(usize, Content)>,
    adopted_pods: BTreeSet<(usize, Content)>,
    adopted_logins: BTreeSet<(&'static str, Content)>,
    /// A crash may undo these, until the disk has caught up.
    unsaved: Vec<(Duration, Ending)>,
}

#[derive(Default)]
struct Proof {
    at: Duration,
    is_denied: bool,
    grants: BTreeSet<usize>,
    /// Pods that keep its grace from running out.
    users: BTreeSet<usize>,
    last_used: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Denied(Claim),
    Removed(Content),
    PodEnded(usize),
}

impl Safety {
    pub fn may_run(&self, pod: &Pod, content: Content) -> bool {
        let mut proofs = self.proofs.iter().filter(|((.., of), _)| *of == content);
        pod.plan.kind != PodKind::Tenant
            || self.preload_grants.contains(&(pod.number, content))
            || self.adopted_pods.contains(&(pod.number, content))
            || proofs.any(|(_, proof)| proof.grants.contains(&pod.number))
    }

    /// The pod is asking for the image, and may be granted it on whatever holds now.
    pub fn asks(&mut self, pod: &Pod, content: Content, now: Duration, is_outage: bool) {
        if self.preloaded.contains(&content) {
            self.preload_grants.insert((pod.number, content));
        }
        let is_adopted = |login: &&'static str| self.adopted_logins.contains(&(login, content));
        if is_outage && pod.plan.logins.iter().any(is_adopted) {
            self.adopted_pods.insert((pod.number, content));
        }
        for ((login, _, of), proof) in &mut self.proofs {
            let expiry = proof.at + RECHECK_PERIOD + UNKNOWABLE;
            let has_grace = !proof.users.is_empty()
                || now < expiry.max(proof.last_used + UNKNOWABLE) + OUTAGE_GRACE;
            let is_good = now < expiry || (is_outage && has_grace);
            let serves = login.is_none_or(|login| is_good && pod.plan.logins.contains(&login));
            if *of == content && serves && !proof.is_denied {
                proof.grants.insert(pod.number);
                proof.users.insert(pod.number);
            }
        }
    }

    pub fn pulled(&mut self, claim: Claim, now: Duration) {
        let proof = self.proofs.entry(claim).or_default();
        (proof.at, proof.is_denied) = (now, false);
    }

    pub fn created(&mut self, setup: Setup, pod: &Pod, content: Content) {
        for ((.., of), proof) in &mut self.proofs {
            if setup.recheck_restarts && *of == content {
                proof.grants.remove(&pod.number);
            }
        }
    }

    pub fn came_without_a_pull(&mut self, setup: Setup, content: Content) {
        if !setup.always_verify {
            self.preloaded.insert(content);
        }
        self.unsaved.retain(|(_, ending)| *ending != Ending::Removed(content));
    }

    pub fn ran_before_us(&mut self, pod: &Pod, content: Content) {
        self.adopted_pods.insert((pod.number, content));
        self.adopted_logins.extend(pod.plan.logins.iter().map(|login| (*login, content)));
    }

    /// For a revocation that was reported as saved. Proofs from `before` on may have raced it.
    pub fn revoked(&mut self, revocation: Revocation, before: Duration) {
        self.proofs.retain(|&(login, repository, content), proof| {
            let is_named = match revocation {
                Revocation::All | Revocation::AllAndPreloaded => true,
                Revocation::Repository(named) => named == repository,
                Revocation::Image(named) => named == content,
                Revocation::Login(named) => Some(named) == login,
            };
            !is_named || proof.at >= before
        });
    }

    pub fn preloading_revoked(&mut self, content: Content) {
        self.preloaded.remove(&content);
        self.preload_grants.retain(|(_, of)| *of != content);
    }

    pub fn ends(&mut self, ending: Ending, now: Duration) {
        self.unsaved.push((now, ending));
    }

    pub fn saved(&mut self, before: Duration) {
        for (at, ending) in self.unsaved.extract_if(.., |(at, _)| *at < before) {
            match ending {
                Ending::Denied(claim) => {
                    self.proofs.entry(claim).and_modify(|p| p.is_denied |= p.at + RACE < at);
                }
                Ending::Removed(content) => drop(self.preloaded.remove(&content)),
                Ending::PodEnded(number) => {
                    for proof in self.proofs.values_mut() {
                        if proof.users.remove(&number) {
                            proof.last_used = at;
                        }
                    }
                }
            }
        }
    }

    pub fn stopped(&mut self) {
        self.unsaved.clear();
    }
}
