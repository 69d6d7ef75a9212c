//! What a decision is about, and how it reads in the audit log and in a pod's events.

use std::sync::Arc;

use tonic::Status;

use super::Guard;
use crate::audit::{Event, EventImage, EventKind, Outcome};
use crate::credentials::Credentials;
use crate::image::{Image, ImageId, Reference, Repository};
use crate::policy::{Diagnosis, Holder, Mode, Pod, Proof, Reason, Record, Standing};
use crate::proto::cri;
use crate::runtime::{self, Sandbox};
use crate::text::{clipped, printable};

/// One pod's wish to use one image. A call by crictl has no pod.
#[derive(Clone)]
pub struct Subject {
    pub sandbox: Option<Arc<Sandbox>>,
    pub mode: Mode,
    pub container: Option<String>,
    /// The image, as the pod named it.
    pub name: String,
    pub runtime_handler: String,
    pub workload: Option<String>,
}

/// Credentials, or the lack of them, and whose they are.
#[derive(Clone)]
pub struct Claimant {
    pub holder: Holder,
    pub auth: Option<cri::AuthConfig>,
    /// `namespace/name` of the Secret that holds them.
    pub secret: Option<String>,
}

/// "These credentials can pull this image from this repository."
#[derive(Clone)]
pub struct Claim {
    pub subject: Subject,
    pub claimant: Claimant,
    pub image: Image,
    pub repository: Repository,
}

/// Why a claim was not proven.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub diagnosis: Diagnosis,
    /// The runtime's error, with no credential in it.
    pub error: Option<Box<Status>>,
}

impl Subject {
    pub fn pod(&self) -> Option<&Pod> {
        self.sandbox.as_ref().map(|sandbox| &sandbox.pod)
    }

    pub fn namespace(&self) -> Option<&str> {
        self.pod().map(|pod| pod.namespace.as_str())
    }

    pub fn reference(&self) -> Option<Reference> {
        self.name.parse().ok()
    }

    pub fn event(
        &self,
        kind: EventKind,
        outcome: Outcome,
        reason: Reason,
        id: Option<ImageId>,
    ) -> Event {
        let repository = self.reference().map(|reference| reference.repository);
        Event {
            pod: self.pod().map(Into::into),
            workload: self.workload.clone(),
            container: self.container.clone(),
            image: Some(EventImage { name: self.name.clone(), id, repository }),
            ..Event::new(self.mode, kind, outcome, reason)
        }
    }

    /// What the pod's owner reads.
    pub fn refusal(&self, reason: Reason, cause: Option<&str>) -> Status {
        let who = self.pod().map_or("a request without a pod".into(), |pod| {
            format!("pod {}/{}", pod.namespace, pod.name)
        });
        let (name, meaning) = (clipped(&self.name, 512), reason.meaning());
        let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
        let remedy = reason.remedy().unwrap_or_default();
        let message = format!(
            "pullproof: {who} may not use the cached image {name}: {meaning}{cause}. {remedy}"
        );
        Status::permission_denied(printable(&message))
    }
}

impl Claimant {
    pub const ANONYMOUS: Self = Self { holder: Holder::Anonymous, auth: None, secret: None };

    pub fn credentials(&self) -> Option<Credentials> {
        runtime::credentials_from(self.auth.as_ref()?)
    }

    pub fn sign(&self, event: Event) -> Event {
        signed(event, self.holder, self.secret.as_deref())
    }
}

impl Claim {
    pub fn event(&self, kind: EventKind, outcome: Outcome, reason: Reason) -> Event {
        let event = self.subject.event(kind, outcome, reason, Some(self.image.id));
        self.claimant.sign(from_repository(event, &self.repository))
    }

    pub fn failure_event(&self, kind: EventKind, outcome: Outcome, diagnosis: &Diagnosis) -> Event {
        let event = self.event(kind, outcome, diagnosis.failure.reason());
        Event { detail: Some(diagnosis.cause.clone()), ..event }
    }

    pub fn proof<'a>(&self, record: &'a Record) -> Option<&'a Proof> {
        record.proof(self.claimant.holder, &self.repository)
    }
}

impl Refusal {
    /// The registry's own error where there is one.
    pub fn status(&self, subject: &Subject) -> Status {
        let Diagnosis { failure, cause } = &self.diagnosis;
        self.error
            .as_deref()
            .cloned()
            .unwrap_or_else(|| subject.refusal(failure.reason(), Some(cause)))
    }
}

impl From<Diagnosis> for Refusal {
    fn from(diagnosis: Diagnosis) -> Self {
        Self { diagnosis, error: None }
    }
}

impl Guard {
    pub(super) fn subject(&self, sandbox: Option<Arc<Sandbox>>, spec: cri::ImageSpec) -> Subject {
        Subject {
            mode: self.mode_for(sandbox.as_ref().map(|sandbox| &sandbox.pod)),
            sandbox,
            container: None,
            name: spec.image,
            runtime_handler: spec.runtime_handler,
            workload: None,
        }
    }

    /// The repository by which the pod named this image. It is the only one that may be sent the
    /// pod's credentials.
    pub(super) fn repository_named(&self, subject: &Subject, image: &Image) -> Option<Repository> {
        let (name, searches) = (subject.reference()?, self.runtime.searches_short_names());
        if searches && name.is_short {
            // Any registry can add a name that fits, so only suppliers are candidates.
            return self
                .ledger
                .read(image.id, |r| name.repository_among(&r.suppliers, true).cloned());
        }
        name.repository_among(image.repositories(), false).cloned()
    }

    /// Where the runtime found a short name. CRI-O before 1.35.2 says so in what a pull returns.
    pub(super) fn repository_searched(
        &self,
        subject: &Subject,
        image: &Image,
        returned: &str,
    ) -> Option<Repository> {
        subject.reference()?;
        // The pull added its name, so if the image has one repository, that is it.
        let first = image.repositories().next()?;
        if image.repositories().all(|listed| listed == first) {
            return Some(first.clone());
        }
        let Ok(Reference { repository, .. }) = returned.parse() else {
            return self.repository_named(subject, image);
        };
        let is_supplier = self.ledger.read(image.id, |r| r.is_supplied_by_host_of(&repository));
        is_supplier.then_some(repository)
    }

    /// The line for a pod that is let through, with the proof that it rests on.
    pub(super) fn allowed(
        &self,
        kind: EventKind,
        subject: &Subject,
        id: ImageId,
        reason: Reason,
    ) -> Event {
        let event = subject.event(kind, Outcome::Allowed, reason, Some(id));
        self.ledger.read(id, |record| {
            let own = subject.pod().and_then(|pod| record.grants.get(&pod.uid)?.proof());
            match (self.settings().rules.standing(record), own) {
                (Standing::Open(_, proof), _) => {
                    signed(from_repository(event, &proof.repository), proof.holder, None)
                }
                (Standing::Restricted, Some(proof)) => {
                    let workload = event
                        .workload
                        .clone()
                        .or_else(|| proof.workload.as_deref().map(Into::into));
                    let event = from_repository(Event { workload, ..event }, &proof.repository);
                    signed(event, proof.holder, proof.secrets.first().map(AsRef::as_ref))
                }
                _ => event,
            }
        })
    }
}

fn from_repository(mut event: Event, repository: &Repository) -> Event {
    event.image.get_or_insert_default().repository = Some(repository.clone());
    event
}

fn signed(event: Event, holder: Holder, secret: Option<&str>) -> Event {
    let source = match holder {
        Holder::Node(_) => Some("node".to_owned()),
        _ => secret.map(|secret| format!("secret:{secret}")),
    };
    Event { auth_hash: holder.hash().map(|hash| hash.short()), source, ..event }
}
