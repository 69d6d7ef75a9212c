//! Whose turn it is to change their node.
//!
//! A turn never expires: a node that fell silent in the middle of an install may have been broken
//! by it. A node that fails keeps the turn, which is what stops the rest.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::desired::Revision;
use crate::text::clipped;

const FAILURE: &str = "pullproof/failure";
const FAILED_REVISION: &str = "pullproof/failed-revision";
/// A failed revision and a time. New values take a while to reach every node.
const WITHDRAWN: &str = "pullproof/withdrawn";
const WITHDRAWN_SECONDS: i64 = 300;
const MAX_FAILURE_BYTES: usize = 1024;
const OVERDUE_SECONDS: i64 = 600;

pub struct Turns {
    leases: Api<Lease>,
    lease: String,
    node: String,
}

pub struct Turn {
    lease: Lease,
    our_node: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    #[error("the Lease {0:?} is missing; apply the chart again")]
    Missing(String),
    #[error("cannot use the Lease {0:?}: {1}")]
    Api(String, Box<kube::Error>),
}

impl Turns {
    pub fn new(client: kube::Client, lease: &str, node: &str) -> Self {
        Self { leases: Api::default_namespaced(client), lease: lease.into(), node: node.into() }
    }

    pub async fn current(&self) -> Result<Turn, TurnError> {
        let lease = self.leases.get_opt(&self.lease).await.map_err(|error| self.explain(error))?;
        let lease = lease.ok_or_else(|| TurnError::Missing(self.lease.clone()))?;
        Ok(Turn { lease, our_node: self.node.clone() })
    }

    /// False if the Lease has changed since `turn` was read.
    pub async fn take(&self, turn: Turn) -> Result<bool, TurnError> {
        self.save(turn.given_to(Some(&self.node))).await
    }

    /// Does nothing unless it is our turn.
    pub async fn pass_on(&self) -> Result<(), TurnError> {
        loop {
            let turn = self.current().await?;
            if !turn.is_ours() || self.save(turn.given_to(None)).await? {
                return Ok(());
            }
        }
    }

    /// Takes the turn back even if an operator has freed it meanwhile.
    pub async fn stop_the_rest(&self, revision: &Revision, failure: &str) -> Result<(), TurnError> {
        loop {
            let mut lease = self.current().await?.given_to(Some(&self.node));
            lease.annotations_mut().extend([
                (FAILURE.into(), clipped(failure, MAX_FAILURE_BYTES).into()),
                (FAILED_REVISION.into(), revision.0.clone()),
            ]);
            if self.save(lease).await? {
                return Ok(());
            }
        }
    }

    async fn save(&self, lease: Lease) -> Result<bool, TurnError> {
        match self.leases.replace(&self.lease, &PostParams::default(), &lease).await {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if status.code == http::StatusCode::CONFLICT => Ok(false),
            Err(error) => Err(self.explain(error)),
        }
    }

    fn explain(&self, error: kube::Error) -> TurnError {
        TurnError::Api(self.lease.clone(), error.into())
    }
}

impl Turn {
    pub fn is_free(&self) -> bool {
        self.holder().is_empty()
    }

    pub fn is_ours(&self) -> bool {
        self.holder() == self.our_node
    }

    pub fn has_failed(&self) -> bool {
        self.lease.annotations().contains_key(FAILURE)
    }

    pub fn has_failed_at(&self, revision: &Revision) -> bool {
        self.lease.annotations().get(FAILED_REVISION) == Some(&revision.0)
    }

    /// Whether these values failed a moment ago, on a node that has had newer ones since.
    pub fn has_withdrawn(&self, revision: &Revision) -> bool {
        let note = self.lease.annotations().get(WITHDRAWN);
        let since = note.and_then(|note| note.strip_prefix(&revision.0)?.trim().parse().ok());
        since.is_some_and(|since| {
            Timestamp::now().duration_since(since).as_secs() < WITHDRAWN_SECONDS
        })
    }

    /// Why this node waits, and what an operator can do about it.
    pub fn describe(&self) -> String {
        let holder = self.holder();
        let resume = format!(
            r#"kubectl -n {} patch lease {} --type merge -p '{{"spec":{{"holderIdentity":""}}}}'"#,
            self.lease.namespace().unwrap_or_default(),
            self.lease.name_any()
        );
        match self.lease.annotations().get(FAILURE) {
            Some(failure) => format!(
                "the rollout is stopped, since node {holder} failed: {failure}\n\
                 Change the values, or mend that node and resume with: {resume}"
            ),
            None if self.is_overdue() => format!(
                "the rollout is stopped, since node {holder} has not finished its turn\n\
                 If that node is well, or gone for good, resume with: {resume}"
            ),
            None => format!("waiting for node {holder} to finish its turn"),
        }
    }

    fn holder(&self) -> &str {
        self.lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or("")
    }

    fn is_overdue(&self) -> bool {
        let since = self.lease.spec.as_ref().and_then(|spec| spec.acquire_time.as_ref());
        since.is_some_and(|since| {
            Timestamp::now().duration_since(since.0).as_secs() > OVERDUE_SECONDS
        })
    }

    fn given_to(self, node: Option<&str>) -> Lease {
        let is_resumed = self.is_free();
        let mut lease = self.lease;
        let annotations = lease.annotations_mut();
        annotations.remove(FAILURE);
        if let Some(revision) = annotations.remove(FAILED_REVISION).filter(|_| !is_resumed) {
            annotations.insert(WITHDRAWN.into(), format!("{revision} {}", Timestamp::now()));
        }
        lease.spec = Some(LeaseSpec {
            holder_identity: node.map(Into::into),
            acquire_time: node.map(|_| MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        lease
    }
}
