//! Asks the registry about a preloaded image that some adopted pods may be borrowing.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::authorizer::Authorizer;
use super::inventory::Inventory;
use super::prover::{Patience, Prover, Unproven};
use super::reporter::Reporter;
use super::request::{Candidate, ImageRequest, PullCredentials};
use crate::audit::{Event, EventKind, Outcome};
use crate::image::{ImageId, Repository};
use crate::policy::{Dispute, Mode, Pod, Reason};

pub struct Disputes {
    /// Those that the log already calls unsettled. Held while any is being settled.
    reported: Mutex<HashSet<ImageId>>,
    prover: Arc<Prover>,
    reporter: Arc<Reporter>,
    inventory: Arc<Inventory>,
    authorizer: Arc<Authorizer>,
}

impl Disputes {
    pub fn new(
        prover: &Arc<Prover>,
        reporter: &Arc<Reporter>,
        inventory: &Arc<Inventory>,
        authorizer: &Arc<Authorizer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            reported: Mutex::default(),
            prover: prover.clone(),
            reporter: reporter.clone(),
            inventory: inventory.clone(),
            authorizer: authorizer.clone(),
        })
    }

    pub async fn settle_all(self: Arc<Self>) {
        let Ok(mut reported) = self.reported.try_lock() else { return };
        let runs_checks = self.authorizer.mode() != Mode::Off;
        for id in self.authorizer.find(|_, record| runs_checks && record.dispute().is_some()) {
            let found = self.authorizer.ask(id, |_, record| {
                Some((record.dispute()?.clone(), Vec::from_iter(record.repositories().cloned())))
            });
            let Some((dispute, repositories)) = found else { continue };
            let is_private = self.is_private(id, &dispute.owners, &repositories).await;
            is_private.inspect(|is_private| self.authorizer.settle_dispute(id, *is_private));
            let (outcome, reason) = match is_private {
                Some(true) => (Outcome::WouldRefuse, Reason::NoProof),
                Some(false) if reported.remove(&id) => (Outcome::Allowed, Reason::Preloaded),
                None if reported.insert(id) => (Outcome::Unknown, Reason::NoProof),
                _ => continue,
            };
            for (pod, repository) in
                dispute.borrowers.iter().zip(repositories.iter().take(1).cycle())
            {
                self.report(pod, id, repository, outcome, reason);
            }
        }
    }

    /// `None` while there is no evidence either way.
    async fn is_private(
        &self,
        id: ImageId,
        owners: &[Pod],
        repositories: &[Repository],
    ) -> Option<bool> {
        let image = self.inventory.images.by_id(id).await?;
        let mut are_all_cleared = true;
        let at_each = |pod| repositories.iter().map(move |repository| (pod, repository));
        for (owner, repository) in Vec::from_iter(owners.iter().flat_map(at_each)) {
            let Some(mut request) = self.request(owner, repository) else {
                are_all_cleared = false;
                continue;
            };
            match self.prover.prove_pod(&mut request, id, Patience::UntilDone).await {
                Ok(Reason::Grace) => are_all_cleared = false,
                Ok(_) => {
                    let (credentials, repository) =
                        (PullCredentials::ANONYMOUS, repository.clone());
                    let candidate = Candidate { request, credentials, image, repository };
                    let answer =
                        self.prover.check_without_credentials(&candidate, Patience::UntilDone);
                    return Dispute::is_private(answer.await);
                }
                Err(Unproven { diagnosis, is_complete }) => {
                    are_all_cleared &= is_complete
                        && diagnosis.is_none_or(|it| Dispute::clears_owner(it.failure, &image));
                }
            }
        }
        are_all_cleared.then_some(false)
    }

    fn report(
        &self,
        pod: &Pod,
        id: ImageId,
        repository: &Repository,
        outcome: Outcome,
        reason: Reason,
    ) {
        let Some(mut request) = self.request(pod, repository) else { return };
        request.name = self.inventory.pods.name_of(&pod.uid, id).unwrap_or(request.name);
        let detail = "another pod pulls this image with a secret, and this one has none".to_owned();
        let event = request.event(EventKind::Review, outcome, reason, Some(id));
        self.reporter
            .report(Event { detail: (outcome != Outcome::Allowed).then_some(detail), ..event });
    }

    /// `None` once the pod is gone.
    fn request(&self, pod: &Pod, repository: &Repository) -> Option<ImageRequest> {
        let sandbox = Some(self.inventory.pods.sandbox(&pod.uid)?);
        let mode = self.authorizer.mode_for(Some(pod));
        Some(ImageRequest { sandbox, ..ImageRequest::without_pod(mode, repository.to_string()) })
    }
}
