//! Kubernetes' own check of cached images (KEP-2535).

use crate::config::Version;
use crate::policy::PreloadPolicy;

/// The release in which the check became beta.
pub const OWN_CHECK_BY_DEFAULT: Version = Version { major: 1, minor: 35 };
const ALPHA: Version = Version { major: 1, minor: 33 };

/// What a kubelet's settings say of it. The gates are `None` where they are not set.
#[derive(Clone, Copy, Debug)]
pub struct OwnCheck {
    pub policy: PreloadPolicy,
    pub gate: Option<bool>,
    pub all_alpha: Option<bool>,
    pub all_beta: Option<bool>,
}

impl OwnCheck {
    /// The policy that a kubelet of this version applies, unless it checks nothing.
    pub fn policy_at(self, version: Option<Version>) -> Option<PreloadPolicy> {
        let by_stage = if version >= Some(OWN_CHECK_BY_DEFAULT) {
            self.all_beta.unwrap_or(true)
        } else {
            version >= Some(ALPHA) && self.all_alpha.unwrap_or(false)
        };
        let is_on = self.gate.unwrap_or(by_stage) && self.policy != PreloadPolicy::NeverVerify;
        is_on.then_some(self.policy)
    }
}
