//! Why a pod may or may not use each of its images.

use std::collections::BTreeMap;

use tonic::Status;

use super::restriction::Restriction;
use super::views::Lens;
use crate::audit::Outcome;
use crate::cluster::ImageUse;
use crate::guard::{LastEvent, LastEvents};
use crate::image::ImageId;
use crate::policy::{Basis, Mode, OwnLogins, Pod, Reason, Record};
use crate::proto::admin as api;

/// An image that a pod asks for.
#[derive(Default)]
pub struct Use {
    pub container: Option<String>,
    pub name: String,
    /// `None` where the node does not have it.
    pub id: Option<ImageId>,
    pub logins: OwnLogins,
    /// The fix that fits the pod's own Secrets, for each reason that has one.
    pub fixes: BTreeMap<Reason, String>,
}

impl Use {
    pub fn wanted(used: &ImageUse) -> Self {
        Self {
            container: Some(used.container.clone()),
            name: used.image.clone(),
            ..Self::default()
        }
    }

    pub fn seen(event: &LastEvent) -> Self {
        Self {
            container: event.container.clone(),
            name: event.name.clone(),
            id: event.id,
            ..Self::default()
        }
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
        last_events: &LastEvents,
        record_of: impl Fn(ImageId) -> Record,
    ) -> api::ExplainReply {
        let explain = |used: Use| {
            let is_trouble =
                |seen: &&LastEvent| !matches!(seen.outcome, Outcome::Allowed | Outcome::Noted);
            let trouble = last_events.about(&used.name).filter(is_trouble);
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
        api::ExplainReply { pod: Some(pod), ..<_>::default() }
    }

    fn container(
        &self,
        pod: &Pod,
        mode: Mode,
        used: Use,
        record: Option<&Record>,
        trouble: Option<&LastEvent>,
    ) -> api::ContainerExplanation {
        let grant = record.and_then(|record| record.grants().get(&pod.uid));
        let latest = trouble.map(|seen| (seen.outcome, seen.reason));
        let (verdict, reason) = record.map(|it| self.0.explain(mode, pod, it, latest)).unzip();
        let reason = reason.or(trouble.map(|seen| seen.reason)).unwrap_or(Reason::UnknownImage);
        let detail =
            trouble.filter(|seen| seen.reason == reason).and_then(|seen| seen.detail.as_ref());
        let why = match (reason, grant.map(|grant| &grant.basis), detail) {
            (Reason::Granted, Some(Basis::Adopted), _) => {
                "this pod ran the image before pullproof did".into()
            }
            (Reason::Granted, Some(Basis::Unenforced), _) => Reason::Unenforced.meaning().into(),
            (_, _, Some(detail)) => format!("{} ({detail})", reason.meaning()),
            _ => reason.meaning().into(),
        };
        let proof =
            record.and_then(|it| Some(self.proof(&self.0.proof_behind(Some(pod), it)?, it)));
        let replacement =
            record.map(|it| self.0.explain_replacement(mode, (pod, &used.logins), it, latest));
        // A pod that runs on its grant needs the fix that its replacement does.
        let to_fix = match replacement {
            Some((outcome, its)) if verdict == Some(Outcome::Allowed) => {
                Some(its).filter(|_| matches!(outcome, Outcome::Refused | Outcome::WouldRefuse))
            }
            _ => Some(reason),
        };
        let fix =
            to_fix.and_then(|it| used.fixes.get(&it).cloned().or(it.remedy().map(Into::into)));
        let mut explanation = api::ContainerExplanation {
            container: used.container,
            image: used.name,
            image_id: used.id.map(|id| id.to_string()),
            verdict: verdict.map_or("not-pulled".into(), |outcome| outcome.to_string()),
            reason: reason.to_string(),
            why,
            proof,
            fix,
            replacement: replacement.map(describe_replacement),
        };
        let is_unproven = verdict != Some(Outcome::Allowed)
            && !matches!(reason, Reason::KubeletCheck | Reason::ProofExpired);
        let image = used.id.zip(record).filter(|_| is_unproven);
        if let Some(restriction) = image.and_then(|(id, it)| Restriction::of(self.0, id, it)) {
            explanation.trace_to(restriction, reason);
        }
        explanation
    }
}

fn describe_replacement((outcome, reason): (Outcome, Reason)) -> api::Replacement {
    let why = match (outcome, reason) {
        (Outcome::Unknown, Reason::NoProof) => {
            "the registry has yet to be asked about its credentials"
        }
        (_, Reason::NoProof) => "it has no credentials, so it starts only if the image is public",
        _ => reason.meaning(),
    };
    api::Replacement { verdict: outcome.to_string(), reason: reason.to_string(), why: why.into() }
}

impl api::ContainerExplanation {
    /// An image that was loaded is often in no registry, so a failed pull is only a symptom.
    fn trace_to(&mut self, restriction: Restriction, latest: Reason) {
        use Reason::{Cancelled, NoProof, NotFound, Outage};
        let Restriction { reason, why, fix } = restriction;
        let own = self.fix.take();
        let fixes = match reason
            .filter(|_| matches!(latest, NoProof | Outage | NotFound | Cancelled))
        {
            Some(reason) => {
                (self.reason, self.why) = (reason.to_string(), why);
                let own = own.filter(|_| latest == NoProof).or(NoProof.remedy().map(Into::into));
                [Some(fix), own.map(|it| format!("Otherwise: {it}"))]
            }
            // It may well be private, so the advice that would open it comes last.
            None => {
                self.why = format!("{}; {why}", self.why);
                [own, Some(fix)]
            }
        };
        self.fix = Some(Vec::from_iter(fixes.into_iter().flatten()).join(" "));
    }
}
