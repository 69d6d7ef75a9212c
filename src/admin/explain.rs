//! Why a pod may or may not use each of its images.

use tonic::Status;

use super::views::Lens;
use crate::audit::Outcome;
use crate::guard::{Sighting, Sightings};
use crate::image::{ImageId, Reference};
use crate::policy::{Basis, Mode, Pod, Reason, Record, Standing, Verdict};
use crate::proto::admin as api;

/// An image that a pod asks for.
pub struct Use {
    pub container: Option<String>,
    pub name: String,
    /// `None` where the node does not have it.
    pub id: Option<ImageId>,
}

impl Use {
    pub fn seen(sighting: &Sighting) -> Self {
        Self { container: sighting.container.clone(), name: sighting.name.clone(), id: sighting.id }
    }
}

impl api::ExplainRequest {
    /// The namespace and name, if the target can be a pod.
    pub(super) fn pod(&self) -> Option<(&str, &str)> {
        let parts = self.target.split_once('/').filter(|_| !self.is_image);
        parts.filter(|(namespace, name)| {
            !namespace.contains(['.', ':']) && !name.contains(['/', ':', '@'])
        })
    }

    pub(super) fn not_found(&self) -> Status {
        let kinds = if self.pod().is_some() { "pod or image" } else { "image" };
        Status::not_found(format!(
            "this node has no {kinds} {:?}; name a pod as NAMESPACE/POD on the node that it is \
             bound to, or an image as `pullproof images` lists it",
            self.target
        ))
    }
}

impl Lens<'_> {
    pub fn pod(
        &self,
        pod: &Pod,
        mode: Mode,
        uses: Vec<Use>,
        sightings: &Sightings,
        record_of: impl Fn(ImageId) -> Record,
    ) -> api::ExplainReply {
        let explain = |used: Use| {
            let is_about = |seen: &&Sighting| Reference::same_name(&seen.name, &used.name);
            let trouble =
                sightings.0.iter().rfind(is_about).filter(|s| s.outcome != Outcome::Allowed);
            let record = used.id.map(&record_of);
            self.container(pod, mode, used, record.as_ref(), trouble)
        };
        let pod = api::PodExplanation {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.to_string(),
            mode: mode.to_string(),
            containers: uses.into_iter().map(explain).collect(),
        };
        api::ExplainReply { pod: Some(pod), image: None }
    }

    fn container(
        &self,
        pod: &Pod,
        mode: Mode,
        used: Use,
        record: Option<&Record>,
        trouble: Option<&Sighting>,
    ) -> api::ContainerExplanation {
        let grant = record.and_then(|record| record.grants.get(&pod.uid));
        let ran_unproven = grant.is_some_and(|grant| grant.basis == Basis::Unenforced);
        let foreseen = trouble
            .map(|seen| seen.outcome)
            .filter(|o| matches!(o, Outcome::WouldRefuse | Outcome::Unknown));
        let latest = |fallback| trouble.map_or(fallback, |seen| seen.reason);
        let (verdict, reason) =
            match record.map(|record| self.rules.gate(Some(pod), record, self.now)) {
                None => (None, latest(Reason::UnknownImage)),
                Some(Verdict::Allow(Reason::Granted))
                    if mode == Mode::Audit && (ran_unproven || foreseen.is_some()) =>
                {
                    (Some(foreseen.unwrap_or(Outcome::Unknown)), latest(Reason::NoProof))
                }
                Some(Verdict::Allow(reason)) => (Some(Outcome::Allowed), reason),
                Some(Verdict::Refuse(reason)) if mode == Mode::Enforce => {
                    (Some(Outcome::Refused), latest(reason))
                }
                Some(Verdict::Refuse(reason)) => {
                    (Some(foreseen.unwrap_or(Outcome::Unknown)), latest(reason))
                }
            };
        let detail =
            trouble.filter(|seen| seen.reason == reason).and_then(|seen| seen.detail.as_ref());
        let why = match (reason, grant.map(|grant| &grant.basis), detail) {
            (Reason::Granted, Some(Basis::Adopted), _) => {
                "this pod ran the image before pullproof did".into()
            }
            (Reason::Granted, Some(Basis::Unenforced), _) => {
                "this pod ran the image while nothing was enforced; its replacement will need proof"
                    .into()
            }
            (_, _, Some(detail)) => format!("{} ({detail})", reason.meaning()),
            _ => reason.meaning().into(),
        };
        let proof = record.and_then(|record| match self.rules.standing(record) {
            Standing::Open(_, proof) => Some(self.proof(proof, record)),
            Standing::Restricted => Some(self.proof(grant?.proof()?, record)),
            Standing::Exempt(_) => None,
        });
        api::ContainerExplanation {
            container: used.container,
            image: used.name,
            image_id: used.id.map(|id| id.to_string()),
            verdict: verdict.map_or("not-pulled".into(), |outcome| outcome.to_string()),
            reason: reason.to_string(),
            why,
            proof,
            fix: reason.remedy().map(str::to_owned),
        }
    }
}
