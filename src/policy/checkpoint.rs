//! A checkpoint image holds only what a container changed. The rest comes from a base image in the
//! node's cache, which must pass the gate like any other image that the pod uses.

use super::gate::Policy;
use super::pod::Pod;
use super::rules::PreloadPolicy;
use super::verdict::{Reason, Verdict};

impl Policy<'_> {
    /// The verdict on a container that may be built on any image at all.
    pub fn gate_unknown_base(self, pod: Option<&Pod>) -> Verdict {
        let never_verifies = self.rules.policy == PreloadPolicy::NeverVerify;
        let exemption = self.exemption(pod).or(never_verifies.then_some(Reason::NeverVerify));
        exemption.map_or(Verdict::Refuse(Reason::UnknownCheckpointBase), Verdict::Allow)
    }
}
