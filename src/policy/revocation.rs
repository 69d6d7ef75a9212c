use jiff::Timestamp;

use super::record::MAX_SECRETS_PER_PROOF;
use super::{Basis, Grant, Holder, PodUid, Proof, Record};
use crate::image::RepositoryPattern;

/// Which proofs to end.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Everything,
    Repository(RepositoryPattern),
    /// Auth hashes, whole or as their first hex digits.
    Hashes(Vec<String>),
    /// `namespace/name`.
    Secret(String),
}

/// What a revocation took out of a record.
#[derive(Debug, Default)]
pub struct Revoked {
    pub proofs: Vec<Proof>,
    pub grants: Vec<(PodUid, Grant)>,
}

impl Revoked {
    pub fn is_empty(&self) -> bool {
        self.proofs.is_empty() && self.grants.is_empty()
    }
}

impl Record {
    /// Ends the selected proofs made before a time, their grace, and the grants that rest on them.
    pub fn revoke(&mut self, selector: &Selector, before: Timestamp) -> Revoked {
        // A registry can have other names, so all proofs for a repository's images go.
        let selects_image = match selector {
            Selector::Everything => true,
            Selector::Repository(pattern) => self.is_from(pattern),
            Selector::Hashes(_) | Selector::Secret(_) => false,
        };
        let is_void =
            |proof: &Proof| proof.at < before && (selects_image || selector.selects(proof));
        let proofs: Vec<Proof> = self.proofs.extract_if(.., |proof| is_void(proof)).collect();
        let grants = self.grants.extract_if(.., |_, grant| match grant.proof() {
            Some(then) => {
                is_void(then)
                    || proofs.iter().any(|void| void.is_for(then.holder, &then.repository))
            }
            None => selects_image && grant.at < before,
        });
        Revoked { grants: grants.collect(), proofs }
    }

    /// Restricts a preloaded image, and returns the grants that rested on no pull.
    pub fn end_preload_exemption(&mut self) -> Vec<(PodUid, Grant)> {
        if self.preloaded.take().is_none() {
            return Vec::new();
        }
        self.adoption_pending = false;
        let unproven = |grant: &Grant| !matches!(grant.basis, Basis::Proof(_) | Basis::OwnPull);
        self.grants.extract_if(.., |_, grant| unproven(grant)).collect()
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Everything => f.write_str("everything"),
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

impl Selector {
    fn selects(&self, proof: &Proof) -> bool {
        match self {
            Self::Everything => true,
            Self::Repository(pattern) => pattern.matches(&proof.repository),
            Self::Hashes(prefixes) => proof.holder.hash().is_some_and(|hash| {
                let hash = hash.to_string();
                prefixes.iter().any(|prefix| hash.starts_with(prefix))
            }),
            // Where the list is empty or full, the credentials may have come from any Secret.
            Self::Secret(secret) => {
                let is_unknown = matches!(proof.secrets.len(), 0 | MAX_SECRETS_PER_PROOF..);
                matches!(proof.holder, Holder::Pod(_))
                    && (is_unknown || proof.secrets.iter().any(|it| **it == **secret))
            }
        }
    }
}
