//! Ends proofs, grants and grace at once.

use std::collections::{BTreeSet, HashSet};

use tonic::Status;
use zeroize::Zeroizing;

use super::node::{Node, briefly};
use crate::credentials::keyring::credentials_in;
use crate::image::ImageId;
use crate::policy::{Change, Effect, Policy, Reason, Record, Revocation, Selector};
use crate::proto::admin as api;

const SHORTEST_HASH: usize = 8;

impl Node {
    pub(super) async fn end_access(
        &self,
        mut request: api::RevokeRequest,
    ) -> Result<api::RevokeReply, Status> {
        // An import that has no record yet would escape.
        let survey = self.guard.inventory.survey_for_command();
        if !request.preloaded {
            briefly(survey).await;
        } else if survey.await.is_err() {
            return Err(Status::unavailable(
                "nothing was revoked: the runtime does not list its images, so a preloaded one could \
                 be missed. `pullproof status` shows its error; run this again once that is gone",
            ));
        }
        let selector = self.selector(&mut request).await?;
        Ok(self.end_selected(selector, request.preloaded, request.dry_run).await)
    }

    pub(super) async fn end_selected(
        &self,
        selector: Selector,
        preloaded: bool,
        dry_run: bool,
    ) -> api::RevokeReply {
        let guard = &self.guard;
        let revocation = Revocation::commanded(selector.clone(), preloaded);
        let (mut images, mut pods) = (Vec::new(), Vec::new());
        let mut note = |id: ImageId, effect: Effect, policy: Policy<'_>, after: &Record| {
            let names = BTreeSet::from_iter(after.repositories().chain(&effect.preloaded_names));
            images.extend(effect.ends_access().then(|| api::RevokedImage {
                id: id.to_string(),
                repositories: names.iter().map(ToString::to_string).collect(),
                proofs: effect.ended_proofs.len() as u64,
                grants: effect.ended_grants.len() as u64,
                was_preloaded: effect.ended_exemption,
                still_usable: policy.standing(after).reason().map(|it| it.to_string()),
            }));
            pods.extend(ended_pods(id, effect));
        };
        if dry_run {
            let try_on_a_copy = |id| {
                let mut copy = guard.ledger.read(id, Record::clone);
                let effect = copy.apply(id, Change::Revoked(&revocation));
                guard.authorizer.with_policy(|policy| note(id, effect, policy, &copy));
            };
            guard.ledger.visit_all(try_on_a_copy).await;
        } else {
            for (id, effect) in guard.authorizer.revoke(revocation) {
                guard.authorizer.ask(id, |policy, record| note(id, effect, policy, record));
            }
            for image in images.iter().filter(|image| image.was_preloaded) {
                let detail = "no longer preloaded".into();
                self.note_about_image(Reason::Revoked, &image.repositories, &image.id, detail);
            }
            let proofs: u64 = images.iter().map(|image| image.proofs).sum();
            let preloaded = images.iter().filter(|image| image.was_preloaded).count();
            let ended =
                format!("{proofs} proofs, {} grants, {preloaded} preloaded images", pods.len());
            guard.reporter.note(Reason::Revoked, format!("{selector}: {ended}"));
        }
        let saved = dry_run || guard.ledger.sync().await;

        // If the runtime cannot say which still run, all are listed.
        if let Some(uses) = briefly(guard.runtime.images_in_use(None)).await {
            let running: HashSet<_> =
                uses.iter().filter(|u| u.is_running).map(|u| u.sandbox.pod.uid.as_str()).collect();
            pods.retain(|pod| running.contains(&*pod.uid));
        }
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        images.sort_by(|a, b| a.repositories.cmp(&b.repositories));
        api::RevokeReply { dry_run, images, running_pods: pods, saved }
    }

    async fn selector(&self, request: &mut api::RevokeRequest) -> Result<Selector, Status> {
        let file = request.docker_config.take().map(Zeroizing::new);
        let api::RevokeRequest { image, repository, auth_hash, all, .. } = &*request;
        Ok(match (image, repository, auth_hash, file, all) {
            (None, None, None, None, false) if request.unproven => Selector::Unproven,
            (Some(name), None, None, None, false) => {
                let id = self.guard.runtime.resolve_id(name).await?;
                return id.filter(|id| self.guard.ledger.contains(*id)).map(Selector::Image).ok_or_else(|| {
                    Status::not_found(format!(
                        "this node has no image {name:?}; see `pullproof images`, or use --repository"
                    ))
                });
            }
            (None, Some(pattern), None, None, false) => Selector::Repository(
                pattern.parse().map_err(|e| Status::invalid_argument(format!("{e}")))?,
            ),
            (None, None, Some(hash), None, false) => {
                if !(SHORTEST_HASH..=64).contains(&hash.len())
                    || !hash.bytes().all(|b| b.is_ascii_hexdigit())
                {
                    return Err(Status::invalid_argument(format!(
                        "an auth hash is {SHORTEST_HASH} to 64 hex digits, as this node's audit log shows it"
                    )));
                }
                Selector::Hashes(vec![hash.to_ascii_lowercase()])
            }
            (None, None, None, Some(file), false) => Selector::Hashes(self.hashes_in(&file)?),
            (None, None, None, None, true) => Selector::Everything,
            (None, None, None, None, false) if request.preloaded => Selector::Nothing,
            _ => return Err(Status::invalid_argument("name exactly one thing to revoke")),
        })
    }

    pub(super) fn hashes_in(&self, file: &[u8]) -> Result<Vec<String>, Status> {
        let credentials = credentials_in(file).map_err(Status::invalid_argument)?;
        Ok(credentials.iter().map(|each| self.guard.ledger.key().hash(each).to_string()).collect())
    }
}

fn ended_pods(id: ImageId, effect: Effect) -> impl Iterator<Item = api::RevokedPod> {
    effect.ended_grants.into_iter().map(move |(uid, grant)| api::RevokedPod {
        namespace: grant.namespace,
        name: grant.name,
        uid: uid.to_string(),
        image_id: id.to_string(),
    })
}
