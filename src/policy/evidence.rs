//! What a pull proves, and about which repository. A runtime reuses content that it holds, and a
//! mirror may serve anyone, so success alone is not always enough.

use jiff::Timestamp;

use super::failure::{Diagnosis, Failure};
use super::holder::Holder;
use super::layers::LayerCheck;
use super::proof::{Login, Proof};
use super::record::Record;
use super::rules::{Mode, Rules};
use crate::credentials::AuthHash;
use crate::image::{Digest, Image, Reference, Repository};

/// CRI-O lists pairs of repository and digest that never existed.
const MAX_DIGESTS: usize = 3;

/// A pull that succeeded, after the registry answered any [`Question`] about it.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub source: Source,
    pub digest: Option<Digest>,
    /// If not, a question was left unasked, and the pull proves nothing.
    pub is_complete: bool,
    /// Not only the runtime has said that the credentials may pull.
    pub was_accepted: bool,
    pub layers: LayerCheck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Our own pull by digest, which any number of pods may be waiting for.
    Check,
    /// A check that found the image's digests gone from the repository.
    Renewal,
    /// The kubelet's pull.
    Pull,
    /// The kubelet's pull, to which the runtime may have added credentials that we did not see.
    PullWithUnseenCredentials,
}

/// What must be answered before a pull counts. A cache may answer for its registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Would you give these credentials this manifest, under the name that the pod uses?
    Accepts,
    /// Do you give these credentials any manifest of the repository?
    OffersAny,
    /// To a peer cache: does a tag of this repository lead to this manifest?
    NamedByPeer,
}

/// A pull that failed in the runtime.
#[derive(Clone, Copy, Debug)]
pub struct PullError {
    pub failure: Failure,
    /// A runtime tries mirrors first and reports one error, often a mirror's.
    pub has_mirrors: bool,
    /// The runtime may have been unpacking the image anew, for that handler's snapshotter.
    pub has_runtime_handler: bool,
    /// The runtime could not be asked to pull this image by digest.
    pub was_not_tried: bool,
}

impl Rules {
    /// Under `verify: direct` a proof needs the registry's own word, unless no mirror had a part
    /// in it.
    pub(super) fn distrusts(&self, proof: &Proof) -> bool {
        !proof.direct && !proof.adopted && self.verifies_directly(&proof.repository)
    }

    /// A proof that was made while layers were not enforced ends when they are.
    pub(super) fn misses_layers_of(&self, proof: &Proof) -> bool {
        !proof.layers.has_passed() && self.verify_layers_for(&proof.repository) == Mode::Enforce
    }

    pub(super) fn proof_from(&self, login: &Login, began: Timestamp, evidence: &Evidence) -> Proof {
        Proof {
            digest: evidence.digest.clone(),
            direct: evidence.was_accepted && self.verifies_directly(&login.repository),
            layers: evidence.layers,
            // As good as random, and different on each node.
            jitter: (began.as_microsecond() % 251) as u8,
            ..Proof::new(login, began)
        }
    }
}

impl Source {
    /// An auth file can still appear, and must not make a private image pass for a public one.
    pub fn of_pull(has_login: bool, has_auth_file: bool, may_get_auth_file: bool) -> Self {
        let is_unseen = has_auth_file || (!has_login && may_get_auth_file);
        if is_unseen { Self::PullWithUnseenCredentials } else { Self::Pull }
    }

    pub(super) fn is_ours(self) -> bool {
        matches!(self, Self::Check | Self::Renewal)
    }
}

impl PullError {
    /// Whether the registry itself must be asked what the error comes to.
    pub fn needs_the_registry(self) -> bool {
        self.was_not_tried || self.may_lie_elsewhere()
    }

    /// Whether the runtime's error stands, when the registry did not accept either.
    pub fn stands_against(self, registry: Failure) -> bool {
        // On a closed network the mirror is the authority, and only the kubelet's own pull can ask it.
        let is_mirrors = self.failure == Failure::Denied || self.was_not_tried;
        registry == self.failure
            || (registry == Failure::Outage && is_mirrors && self.may_lie_elsewhere())
    }

    fn may_lie_elsewhere(self) -> bool {
        match self.failure {
            Failure::Blocked | Failure::TooManyChecks => false,
            Failure::Outage => self.has_mirrors || self.has_runtime_handler,
            _ => self.has_mirrors,
        }
    }
}

impl Diagnosis {
    /// What a mirror's error comes to, when the next host did not answer well either.
    pub fn overruled_by(self, registry: Self) -> Self {
        // On a closed network, the mirror is the authority.
        let stands = registry.failure == Failure::Outage && self.failure == Failure::Denied;
        if stands { self } else { registry }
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
    /// still gives the credentials some manifest, so that a recheck never moves a tag. An open image
    /// does not: it may have been deleted because it was never meant to be public.
    pub(super) fn renews_on_any_manifest(&self, login: &Login) -> bool {
        let proof = self.proof(login.holder, &login.repository);
        proof.is_some_and(|proof| proof.holder.is_pod() && !proof.adopted)
    }

    /// A proof serves under any name of the image, but is rechecked only at its own repository: an
    /// auth hash has no host in it, and a tenant's registry accepts any password. Latest first.
    pub fn repositories_pulled_by(
        &self,
        is_own: impl Fn(&Holder) -> bool,
    ) -> impl Iterator<Item = (Holder, Repository)> {
        let mut theirs = Vec::from_iter(self.proofs.iter().filter(|proof| is_own(&proof.holder)));
        theirs.sort_by_key(|proof| proof.at);
        theirs.into_iter().rev().map(|proof| (proof.holder, proof.repository.clone()))
    }

    /// Where to check a login: at the repository at which the very credentials that were `sent` have
    /// a proof. A service account's does not count, since each registry has its own tokens.
    pub fn repository_to_check(&self, login: &Login, sent: Option<AuthHash>) -> Repository {
        let has_proof = self.proof(login.holder, &login.repository).is_some();
        let is_own = |holder: &Holder| !has_proof && Some(*holder) == sent.map(Holder::Pod);
        self.repositories_pulled_by(is_own).next().map_or(login.repository.clone(), |it| it.1)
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
