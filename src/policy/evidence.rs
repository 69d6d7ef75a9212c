//! What a pull proves, and about which repository. A runtime reuses content that it holds, and a
//! mirror may serve anyone, so success alone is not always enough.

use jiff::Timestamp;

use super::failure::{Diagnosis, Failure};
use super::holder::Holder;
use super::proof::{Login, Proof};
use super::record::Record;
use super::rules::Rules;
use crate::image::{Digest, Image, Reference, Repository};

/// CRI-O lists pairs of repository and digest that never existed.
const MAX_DIGESTS: usize = 3;

/// A pull that succeeded, after the registry answered any [`Question`] about it.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub source: Source,
    pub digest: Option<Digest>,
    pub answered: Option<Question>,
    pub random: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Our own pull by digest, which any number of pods may be waiting for.
    Check,
    /// The kubelet's pull.
    Pull,
    /// The kubelet's pull, to which the runtime may have added credentials that we did not see.
    PullWithUnseenCredentials,
}

/// What the registry itself must answer before a pull counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Do you hold this image, which the node got from another host?
    NotBorrowed,
    /// Do you accept these credentials?
    Accepts,
    /// Do you accept these credentials, and hold this image?
    AcceptsAndHolds,
}

impl Rules {
    /// `is_mirrored` says that the operator set a mirror for this very host, and so vouches for it.
    pub fn question(
        &self,
        record: &Record,
        repository: &Repository,
        is_mirrored: bool,
    ) -> Option<Question> {
        let is_known_to_hold_it = is_mirrored
            || self.trusted_registries.contains(&repository.registry())
            || record.is_supplied_by_host_of(repository);
        if !is_known_to_hold_it {
            Some(Question::NotBorrowed)
        } else if !self.verifies_directly(repository) {
            None
        } else if self.own_verify(repository).is_some() {
            Some(Question::Accepts)
        } else {
            // Any host at all, so perhaps a tenant's, for which a catch-all mirror did the serving.
            Some(Question::AcceptsAndHolds)
        }
    }

    /// A fresh node's runtime would use its own password where a pull has none.
    pub fn asks_with_runtime_password(&self, repository: &Repository) -> bool {
        !self.verifies_directly(repository)
    }

    /// Under `verify: direct` a proof needs the registry's own word, unless no mirror had a part
    /// in it.
    pub(super) fn distrusts(&self, proof: &Proof) -> bool {
        !proof.direct && !proof.adopted && self.verifies_directly(&proof.repository)
    }

    pub(super) fn proof_from(&self, login: &Login, began: Timestamp, evidence: &Evidence) -> Proof {
        Proof {
            digest: evidence.digest.clone(),
            direct: evidence.answered.is_some() && self.verifies_directly(&login.repository),
            // In a ledger that an older release wrote, only zero marks a proof as adopted.
            jitter: evidence.random.max(1),
            ..Proof::new(login, began)
        }
    }
}

impl Diagnosis {
    /// A runtime tries mirrors first and reports one error, often a mirror's. So on a host that has
    /// mirrors the registry itself is asked, unless the runtime refused by its own policy.
    pub fn may_be_a_mirrors(&self) -> bool {
        !matches!(self.failure, Failure::Blocked | Failure::TooManyChecks)
    }

    /// What the runtime's error comes to, when the registry itself did not accept either.
    pub fn overruled_by(self, registry: Self) -> Self {
        // On a closed network, the mirror is the authority.
        let stands = registry.failure == Failure::Outage && self.failure == Failure::Denied;
        if stands { self } else { registry }
    }
}

impl Question {
    /// What a failure to answer means.
    pub fn unanswered(self, diagnosis: Diagnosis) -> Diagnosis {
        if self == Self::NotBorrowed && diagnosis.failure != Failure::TooManyChecks {
            // Whatever excuse the host gives, it has not shown the image.
            return Diagnosis { failure: Failure::BorrowedDigest, ..diagnosis };
        }
        diagnosis
    }
}

impl Record {
    /// The repository by which a pod named this image. It is the only one that may be sent the
    /// pod's credentials. With `searches`, the runtime looks for a short name in any registry.
    pub fn repository_named(
        &self,
        name: &Reference,
        image: &Image,
        searches: bool,
    ) -> Option<Repository> {
        if searches && name.is_short {
            // Any registry can add a name that fits, so only suppliers are candidates.
            return name.repository_among(&self.suppliers, true).cloned();
        }
        name.repository_among(image.repositories(), false).cloned()
    }

    /// Registries drop a digest when its tag is overwritten. A proof then renews if its repository
    /// still gives the credentials some manifest, so that a recheck never moves a tag.
    pub fn renews_on_any_manifest(&self, login: &Login) -> bool {
        self.proof(login.holder, &login.repository).is_some_and(|proof| !proof.adopted)
    }

    /// A proof serves under any name of the image, but is rechecked only at its own repository: an
    /// auth hash has no host in it, and a tenant's registry accepts any password. Latest first.
    pub fn repositories_pulled_by(
        &self,
        is_own: impl Fn(&Holder) -> bool,
    ) -> impl Iterator<Item = (Holder, Repository)> {
        let theirs = self.proofs.iter().rev().filter(move |proof| is_own(&proof.holder));
        theirs.map(|proof| (proof.holder, proof.repository.clone()))
    }

    /// Where the runtime found a short name. CRI-O before 1.35.2 says so in what a pull returns.
    pub fn repository_searched(
        &self,
        name: &Reference,
        image: &Image,
        returned: Option<Reference>,
    ) -> Option<Repository> {
        // The pull added its name, so if the image has one repository, that is it.
        let first = image.repositories().next()?;
        if image.repositories().all(|listed| listed == first) {
            return Some(first.clone());
        }
        match returned {
            Some(it) => Some(it.repository).filter(|it| self.is_supplied_by_host_of(it)),
            None => self.repository_named(name, image, true),
        }
    }

    /// Only digests of this repository: the image's list can hold a tenant's host.
    pub fn digests_to_check(&self, image: &Image, repository: &Repository) -> Vec<Digest> {
        let proofs = self.proofs.iter().filter(|proof| proof.repository == *repository);
        let mut proven = Vec::from_iter(proofs.filter_map(|it| Some((it.at, it.digest.as_ref()?))));
        proven.sort();
        let newest_first = proven.into_iter().rev().map(|(_, digest)| digest);
        let mut digests = Vec::new();
        for digest in newest_first.chain(image.digests_in(repository)) {
            if digests.len() < MAX_DIGESTS && !digests.contains(digest) {
                digests.push(digest.clone());
            }
        }
        digests
    }

    fn is_supplied_by_host_of(&self, repository: &Repository) -> bool {
        self.suppliers.iter().any(|supplier| supplier.host() == repository.host())
    }
}
