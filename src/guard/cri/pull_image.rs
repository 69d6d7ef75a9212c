//! PullImage: where credentials are seen. Only a pull that we caused may be answered by us.

use std::sync::Arc;

use super::call::{Call, Unreadable, reply_with};
use super::forwarded_pull::Pull;
use super::handlers::Handlers;
use crate::audit::{EventKind, Outcome};
use crate::cluster::PullPolicy;
use crate::guard::callers::Caller;
use crate::guard::prover::Patience;
use crate::guard::reporter::Reporter;
use crate::guard::request::ImageRequest;
use crate::kubelet::{Kubelet, Version};
use crate::policy::{Mode, PullPolicyFacts, Reason, Sequel, Source};
use crate::proto::cri;
use crate::relay::Reply;
use crate::runtime::{self, Sandbox};

/// From this version on, `Always` skips ImageStatus, so a nudged pull is never `Always`.
const SKIPS_STATUS_FOR_ALWAYS: Version = Version { major: 1, minor: 32 };

pub struct PullCall {
    sandbox: Option<Sandbox>,
    pub spec: cri::ImageSpec,
    auth: Option<cri::AuthConfig>,
}

impl PullCall {
    pub fn decode(call: &Call<'_>) -> Result<Self, Unreadable> {
        let cri::PullImageRequest { image, auth, sandbox_config } = call.decode()?;
        Ok(Self {
            spec: image.filter(|spec| !spec.image.is_empty()).ok_or(Unreadable::NoImage)?,
            sandbox: Sandbox::decode(&sandbox_config.unwrap_or_default())?,
            auth: auth.filter(|auth| runtime::credentials_from(auth).is_some()),
        })
    }
}

impl Handlers {
    pub(super) async fn pull_image(
        self: &Arc<Self>,
        decoded: PullCall,
        caller: &Arc<Caller>,
        call: Call<'_>,
    ) -> Reply {
        let (inventory, credentials, authorizer) =
            (&self.inventory, &self.credentials, &self.authorizer);
        let PullCall { sandbox, spec, auth } = decoded;
        let sandbox = sandbox.map(|sandbox| inventory.pods.note(sandbox));
        let mode = authorizer.mode_for(sandbox.as_ref().map(|sandbox| &sandbox.pod));
        let request = ImageRequest::new(sandbox, mode, spec);
        let nudge =
            request.pod().and_then(|it| inventory.pods.notes(&it.uid).take_nudge(&request.name));
        if mode == Mode::Enforce {
            caller.kubelet().await;
        }
        let kubelet = caller.known_kubelet();
        if let Some(kubelet) = kubelet {
            self.pacer.pull_arrived(kubelet.pull_limits, nudge.is_some());
        }
        if request.pod().is_some() {
            inventory.catch_up(mode).await;
        }
        let has_auth_file = credentials.runtime_has_auth_file_for(&request).await;
        let may_get_one = credentials.runtime_may_add_credentials().await;
        let source = Source::of_pull(auth.is_some(), has_auth_file, may_get_one);
        let (caller, began) = (caller.clone(), authorizer.now());
        let mut pull = Pull { request, caller, auth, nudge, has_auth_file, source, began };

        let mut cancelled = Cancelled(Some((&self.reporter, pull.request.clone())));
        let reply = match self.answer_ourselves(&mut pull, kubelet).await {
            Some(reply) => reply,
            None if mode == Mode::Enforce => {
                let watch = self.watch(&pull).await;
                self.inspector.mend_sandbox_image(|it| inventory.pulls.is_any_from(it)).await;
                let call = call.under(watch.lease.as_ref());
                self.forward(pull, watch, call.forward()).await
            }
            None => self.clone().forward_unenforced(pull, call).await,
        };
        cancelled.0 = None;
        if let Some(kubelet) = kubelet.filter(|_| mode == Mode::Enforce) {
            self.pacer.before_pull_reply(kubelet.pull_limits).await;
        }
        reply
    }

    async fn answer_ourselves(&self, pull: &mut Pull, kubelet: Option<&Kubelet>) -> Option<Reply> {
        let nudge = pull.own_nudge()?;
        if !self.pull_policy_of(&mut pull.request, kubelet).await.is_surely_not_always() {
            return None;
        }
        let credentials = self.credentials.attribute(&mut pull.request, pull.auth.clone()).await;
        let mut candidate = self.candidate_for_cached(&pull.request, credentials).await?;
        let (id, login, sent) = (candidate.image.id, candidate.login(), candidate.credentials.hash);
        candidate.repository =
            self.authorizer.ask(id, |_, it| it.repository_to_check(&login, sent));
        let reason = match self.prover.prove(&candidate, Patience::BriefUnlessDownloading).await {
            Ok(reason) => reason,
            Err(refusal) => {
                let (failure, is_renewal) = (refusal.diagnosis.failure, nudge.rechecks.is_some());
                self.note_failed_renewal(pull, &candidate, failure);
                match self.authorizer.ask(id, |it, record| it.sequel(failure, is_renewal, record)) {
                    Sequel::Allow(reason) => reason,
                    Sequel::Forward => return None,
                    Sequel::Refuse => {
                        self.pass_nudge_on(pull);
                        return Some(self.refuse_pull(&candidate, &refusal));
                    }
                }
            }
        };
        self.reporter.report(candidate.event(EventKind::Pull, Outcome::Allowed, reason));
        Some(reply_with(&cri::PullImageResponse { image_ref: candidate.image.runtime_id }))
    }

    async fn pull_policy_of(
        &self,
        request: &mut ImageRequest,
        kubelet: Option<&Kubelet>,
    ) -> PullPolicyFacts {
        let spec = self.credentials.pod_spec(request).await;
        let policies = spec.map(|spec| request.pull_policies(&spec)).filter(|it| !it.is_empty());
        let configured = self.authorizer.settings().config.kubelet_version;
        let version = configured.or(kubelet.and_then(|kubelet| kubelet.version));
        PullPolicyFacts {
            has_always: policies.map(|it| it.contains(&PullPolicy::Always)),
            kubelet_skips_status: version.is_some_and(|it| it >= SKIPS_STATUS_FOR_ALWAYS),
        }
    }
}

/// Writes the audit line of a pull whose caller went away.
struct Cancelled<'a>(Option<(&'a Reporter, ImageRequest)>);

impl Drop for Cancelled<'_> {
    fn drop(&mut self) {
        if let Some((reporter, request)) = &self.0 {
            reporter.report(request.event(
                EventKind::Pull,
                Outcome::Failed,
                Reason::Cancelled,
                None,
            ));
        }
    }
}
