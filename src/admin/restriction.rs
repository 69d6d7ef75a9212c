//! Why an image that was loaded, or may have been, is restricted all the same.

use crate::image::ImageId;
use crate::policy::{Policy, PreloadPolicy, Reason, Record, Standing};

pub struct Restriction {
    /// `None` where no reason says more than the gate's.
    pub reason: Option<Reason>,
    pub why: String,
    pub fix: String,
}

impl Restriction {
    pub fn of(policy: Policy<'_>, id: ImageId, record: &Record) -> Option<Self> {
        if policy.standing(record) != Standing::Restricted {
            return None;
        }
        let (reason, why, condition) = if let Some(doubt) = record.doubt() {
            let why = format!("{}, because {}", Reason::UnknownOrigin.meaning(), doubt.meaning());
            (Some(Reason::UnknownOrigin), why, "If you loaded the image and any pod may use it")
        } else if record.has_lost_preload_to_revocation() {
            let why = "the image was preloaded, and `pullproof revoke` ended that exemption";
            (Some(Reason::Revoked), why.into(), "If any pod may use the image after all")
        } else if record.is_preloaded() {
            let why = "the policy does not exempt this preloaded image";
            (None, why.into(), "If any pod may use the image")
        } else {
            return None;
        };
        let cure = match (policy.rules.policy, record.is_preloaded()) {
            (PreloadPolicy::AlwaysVerify, _) => "add its repository to exemptImages".into(),
            (_, true) => "add its repository to allowlist".into(),
            // By its ID, since a tenant can make a name mean another image.
            (_, false) => format!("run `pullproof preload {id}` on the node"),
        };
        Some(Self { reason, why, fix: format!("{condition}, {cure}.") })
    }
}
