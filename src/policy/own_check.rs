//! When Kubernetes' own check is what keeps a pod from an image that we allow.
//!
//! The kubelet does not say that it refuses a pod. It shows in what follows our "present": a pull
//! all the same or, for a pod that may not pull, the same question again and no container.

use super::mode::Outcome;
use super::pod::Pod;
use super::record::Record;
use super::rules::PreloadPolicy;
use super::verdict::Reason;

/// What is known of a pod for which the kubelet has asked twice.
#[derive(Clone, Copy, Debug)]
pub struct RepeatedQuestion {
    /// `None` without the API server.
    pub never_pulls: Option<bool>,
    pub may_have_secrets: bool,
    /// A failed pull has shown the refusal already.
    pub was_refused: bool,
}

impl RepeatedQuestion {
    /// `None` where a pull will tell, or has. A missing ConfigMap also makes the kubelet ask again.
    pub fn outcome(self) -> Option<Outcome> {
        match self.never_pulls {
            Some(true) if self.may_have_secrets => Some(Outcome::Unknown),
            Some(true) => Some(Outcome::Refused),
            Some(false) => None,
            None => (!self.was_refused).then_some(Outcome::Unknown),
        }
    }
}

impl Record {
    /// Whether the kubelet has let this pod pull or run the image.
    pub fn has_passed_kubelet(&self, pod: &Pod) -> bool {
        let grant = self.grants.get(&pod.uid);
        grant.is_some_and(|grant| grant.unused.is_none_or(|(reason, _)| reason == Reason::Pulled))
    }

    /// Whether a kubelet with this policy can be expected to want credentials for the image.
    pub fn kubelet_wants_credentials(&self, policy: PreloadPolicy) -> bool {
        let spares_preloaded = policy == PreloadPolicy::NeverVerifyPreloadedImages;
        if self.proofs.is_empty() {
            return !(spares_preloaded && (self.is_preloaded() || self.pinned));
        }
        // It knows nothing of a check by which we have opened the image since.
        self.proofs.iter().any(|proof| proof.holder.is_pod())
    }
}
