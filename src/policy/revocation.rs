//! What an operator's revocation ends.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::holder::Holder;
use super::limits::MAX_SECRETS_PER_PROOF;
use super::origin::Origin;
use super::pod::PodUid;
use super::proof::{Basis, Grant, Proof};
use super::record::Record;
use crate::image::{ImageId, Repository, RepositoryPattern};

const MAX_RECENT: usize = 64;

/// Ends the selected proofs, their grace, and the grants that rest on them.
#[derive(Clone, Debug)]
pub struct Revocation {
    selector: Selector,
    before: Timestamp,
    restricts: Preloaded,
}

/// Which proofs to end.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Nothing,
    Everything,
    Image(ImageId),
    Repository(RepositoryPattern),
    /// Auth hashes, whole or as their first hex digits.
    Hashes(Vec<String>),
    /// `namespace/name`.
    Secret(String),
    /// No proof, but the grants that rest on none.
    Unproven,
}

/// Which preloaded images lose their exemption.
#[derive(Clone, Copy, Debug)]
enum Preloaded {
    None,
    Named,
    All,
}

impl Revocation {
    /// An entry of `revocations`, which ends what was made before a time.
    pub fn configured(selector: Selector, before: Timestamp) -> Self {
        Self { selector, before, restricts: Preloaded::None }
    }

    /// The `revoke` command, which ends all that there is.
    pub fn commanded(selector: Selector, all_preloaded: bool) -> Self {
        let restricts = if all_preloaded { Preloaded::All } else { Preloaded::Named };
        Self { selector, before: Timestamp::MAX, restricts }
    }

    /// An entry of `revocations` is applied again and again, so nobody need remember it.
    pub fn stays_in_force(&self) -> bool {
        self.before != Timestamp::MAX
    }

    pub(super) fn names_credentials(&self) -> bool {
        matches!(self.selector, Selector::Hashes(_))
    }

    /// Whether it ends this proof, which need not be in the record yet.
    pub(super) fn voids(&self, proof: &Proof, id: ImageId, record: &Record) -> bool {
        let Proof { holder, repository, secrets, .. } = proof;
        proof.at < self.before
            && (self.selects_image(id, record) || self.selects(*holder, repository, secrets))
    }

    /// A registry can have other names, so all proofs for a repository's images go.
    fn selects_image(&self, id: ImageId, record: &Record) -> bool {
        match &self.selector {
            Selector::Everything => true,
            Selector::Image(named) => *named == id,
            Selector::Repository(pattern) => record.is_from(pattern),
            Selector::Nothing | Selector::Unproven | Selector::Hashes(_) | Selector::Secret(_) => {
                false
            }
        }
    }

    fn selects(&self, holder: Holder, repository: &Repository, secrets: &[Arc<str>]) -> bool {
        match &self.selector {
            Selector::Nothing | Selector::Unproven | Selector::Everything | Selector::Image(_) => {
                false
            }
            Selector::Repository(pattern) => pattern.matches(repository),
            Selector::Hashes(prefixes) => holder
                .hash()
                .is_some_and(|hash| prefixes.iter().any(|prefix| hash.starts_with(prefix))),
            // Where the list is empty or full, the credentials may have come from any Secret.
            Selector::Secret(secret) => {
                let is_unknown = matches!(secrets.len(), 0 | MAX_SECRETS_PER_PROOF..);
                holder.is_pod() && (is_unknown || secrets.iter().any(|it| **it == **secret))
            }
        }
    }
}

/// Revocations by uptime. They also end the proofs that were on their way then.
#[derive(Default)]
pub struct RecentRevocations(VecDeque<(Duration, Revocation)>);

impl RecentRevocations {
    pub fn add<'a>(
        &mut self,
        uptime: Duration,
        revocation: Revocation,
        ended: impl Iterator<Item = &'a Proof>,
    ) {
        if let Selector::Secret(_) = revocation.selector {
            // The passwords that it held may be on their way under another Secret's name.
            let hashes = ended.filter_map(|proof| Some(proof.holder.hash()?.to_string()));
            let selector = Selector::Hashes(hashes.collect());
            self.0.push_back((uptime, Revocation { selector, ..revocation }));
        }
        self.0.push_back((uptime, revocation));
        while self.0.len() > MAX_RECENT {
            // The oldest two merge into one that ends at least as much.
            self.0.pop_front();
            self.0[0].1 = Revocation::commanded(Selector::Everything, false);
        }
    }

    pub fn since(&self, uptime: Duration) -> impl Iterator<Item = &Revocation> {
        self.0.iter().filter(move |(at, _)| *at >= uptime).map(|(_, revocation)| revocation)
    }
}

impl Record {
    /// Returns what it ended.
    pub(super) fn revoke(
        &mut self,
        id: ImageId,
        revocation: &Revocation,
    ) -> (Vec<Proof>, Vec<(PodUid, Grant)>) {
        let selects_image = revocation.selects_image(id, self);
        let restricts = match revocation.restricts {
            Preloaded::None => false,
            Preloaded::Named => selects_image && revocation.selector != Selector::Everything,
            Preloaded::All => true,
        };
        let ends_exemption = restricts && self.end_preload_exemption();
        let is_void = |at, holder, repository: &Repository, secrets: &[Arc<str>]| {
            at < revocation.before
                && (selects_image || revocation.selects(holder, repository, secrets))
        };
        let ends_unproven = revocation.selector == Selector::Unproven;
        self.adoption_pending &= !ends_unproven;
        let proofs = Vec::from_iter(self.proofs.extract_if(.., |it| {
            (ends_unproven && it.adopted) || is_void(it.at, it.holder, &it.repository, &it.secrets)
        }));
        let grants = self.grants.extract_if(.., |_, grant| match &grant.basis {
            Basis::Proof(then) => {
                let mut holders = grant.successor.into_iter().chain([then.holder]);
                holders.any(|it| is_void(then.at, it, &then.repository, then.secret.as_slice()))
                    || proofs.iter().any(|void| void.is_for(then.holder, &then.repository))
            }
            Basis::Unenforced | Basis::Adopted if ends_unproven => true,
            basis => {
                (selects_image && grant.at < revocation.before)
                    || (ends_exemption && *basis != Basis::OwnPull)
            }
        });
        let grants = grants.collect();
        (proofs, grants)
    }

    /// Whether there was one.
    fn end_preload_exemption(&mut self) -> bool {
        let was_preloaded = self.is_preloaded();
        // What the store says later must not bring the exemption about.
        if was_preloaded || self.is_untraced() {
            self.origin = Origin::Revoked;
        }
        was_preloaded
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("preloaded images"),
            Self::Unproven => f.write_str("grants without proof"),
            Self::Everything => f.write_str("everything"),
            Self::Image(id) => write!(f, "image {id}"),
            Self::Repository(pattern) => write!(f, "repository {pattern}"),
            Self::Hashes(hashes) => {
                let short: Vec<_> =
                    hashes.iter().map(|hash| crate::text::clipped(hash, 12)).collect();
                write!(f, "auth hash {}", short.join(", "))
            }
            Self::Secret(secret) => write!(f, "Secret {secret}"),
        }
    }
}
