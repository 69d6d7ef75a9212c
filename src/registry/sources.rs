//! Puts questions about one repository to the hosts whose word counts, in the runtime's order.

use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Method;
use tokio::time::timeout;

use super::download::Place;
use super::peers::Doubt;
use super::route::{Query, Route};
use super::session::{Session, Target};
use super::settings::{Endpoint, Role};
use super::transport::Unanswered;
use super::{blob_test, content, tags};
use crate::image::{Digest, ImageId, LayerId, Manifest};
use crate::policy::{Diagnosis, Failure, MirrorKind, Mirrors, Showing};

/// For all the requests of one question to one host, in a hurry and otherwise.
const TIME_LIMITS: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(150));
const MAX_URLS: usize = 4;

pub struct Sources(pub(super) Route);

impl Sources {
    pub fn mirrors(&self) -> Mirrors {
        self.0.mirrors()
    }

    pub fn is_vouched_for(&self) -> bool {
        self.0.is_vouched_for()
    }

    /// A pull by digest passes such a mirror over.
    pub fn has_mirror_for_tags_alone(&self) -> bool {
        self.0.hops.iter().any(|it| it.endpoint.resolves_tags && !it.endpoint.resolves_digests)
    }

    /// The addresses of the mirrors in the path that have shown, or are declared, to be peer caches.
    pub fn peers(&self) -> impl Iterator<Item = &str> {
        let peers = self.0.hops.iter().filter(|it| it.kind == Some(MirrorKind::Peer));
        peers.map(|it| it.endpoint.remote.authority.as_str())
    }

    /// Finds out the kinds of the mirrors in the path, with a blob that the repository has.
    pub async fn probe(&mut self, blob: &Digest) {
        let limit = self.time_limit();
        for index in 0..self.0.hops.len() {
            timeout(limit, self.0.probe(index, blob)).await.ok();
        }
    }

    /// Whether any host whose word counts gives any answer at all.
    pub async fn are_reachable(&mut self) -> bool {
        let ask = self.first(self.counting(|_| true), |it, _| {
            Box::pin(async {
                it.exchange(Method::HEAD, &Target::Within("manifests", "latest"), 0).await.map(drop)
            })
        });
        !ask.await.is_err_and(|it| it.failure == Failure::Outage)
    }

    /// Whoever would answer the pod's own pull gives these credentials this manifest.
    pub async fn accepts(&mut self) -> Result<(), Diagnosis> {
        let by_tag = self.0.query.tag.is_some();
        let hops = self.counting(|it| if by_tag { it.resolves_tags } else { it.resolves_digests });
        self.accept_at(hops).await
    }

    /// The same, from the registry alone.
    pub async fn registry_accepts(&mut self) -> Result<(), Diagnosis> {
        self.accept_at(self.counting(|it| it.role == Role::Registry)).await
    }

    /// These credentials get some manifest of the repository: that of one of the first three
    /// `tags`, or of a tag that it lists.
    pub async fn offers_any(&mut self, tags: Vec<String>) -> Result<(), Diagnosis> {
        let hops = self.counting(|it| it.resolves_tags);
        self.first(hops, |it, _| Box::pin(tags::offers_any(it, tags.clone()))).await
    }

    /// A peer cache resolves one of the `tags`, and to `digest` if there is one.
    pub async fn named_by_peer(
        &mut self,
        tags: Vec<String>,
        digest: Option<Digest>,
    ) -> Result<(), Diagnosis> {
        let all = self.0.hops.iter().enumerate();
        let peers =
            all.filter(|(_, it)| !self.0.counts(it) && it.endpoint.resolves_tags).map(|it| it.0);
        self.first(peers.collect(), |it, _| {
            Box::pin(tags::any_leads_to(it, tags.clone(), digest.clone()))
        })
        .await
    }

    /// That of image `id`, followed by its hashes from the query's digest or tag.
    pub async fn manifest(&mut self, id: ImageId) -> Result<Manifest, Diagnosis> {
        let Query { tag, digest, .. } = &self.0.query;
        let name = digest.as_ref().map(Digest::to_string).or(tag.clone()).unwrap_or_default();
        self.first(self.counting(|_| true), |it, _| {
            Box::pin(content::manifest_of(it, name.clone(), id))
        })
        .await
    }

    /// Returns the hash of the blob as it was served, if it was downloaded. A large one may rest in
    /// `spool_folder` meanwhile.
    pub async fn show(
        &mut self,
        showing: &Showing,
        spool_folder: &Path,
        count_bytes: &(dyn Fn(u64) + Sync),
    ) -> Result<Option<LayerId>, Diagnosis> {
        let (name, budget) = (showing.blob.digest.to_string(), self.0.budget.clone());
        let peers = &self.0.known_peers();
        let _turn = budget.take_download().await;
        let (hops, mut failure) = (self.counting(|_| true), None);
        let last = hops.last().copied();
        let urls =
            showing.blob.urls.iter().flatten().take(MAX_URLS).filter_map(|it| it.parse().ok());
        let elsewhere = urls.filter_map(|url| Some((last?, Target::Elsewhere(url))));
        let targets = hops.into_iter().map(|index| (index, Target::Within("blobs", &name)));
        for (index, target) in Vec::from_iter(targets.chain(elsewhere)) {
            let is_within = matches!(target, Target::Within(..));
            let doubt = if is_within || !self.mirrors().peer_in_reach {
                self.0.doubt(index)
            } else {
                Doubt::Address
            };
            let shown = async {
                let session = self.0.session(index).await?;
                let blob = &showing.blob;
                let mut place =
                    Place { session, target, doubt, peers, budget: &budget, blob, count_bytes };
                if showing.takes_its_word && is_within {
                    // Some hosts answer only GET.
                    match place.ask(Method::HEAD, 0).await {
                        Err(why)
                            if !why.failure.is_passing() && why.failure != Failure::NotFound => {}
                        answer => return answer.map(|_| None),
                    }
                }
                blob_test::run(&mut place, showing.test, spool_folder).await.map(Some)
            };
            match Box::pin(shown).await {
                Err(why) => failure = Some(self.note_failure(index, failure, why)),
                shown => return shown,
            }
        }
        Err(failure.unwrap_or_else(no_host))
    }

    async fn accept_at(&mut self, hops: Vec<usize>) -> Result<(), Diagnosis> {
        let Query { tag, digest, .. } = self.0.query.clone();
        self.first(hops, |session, endpoint| {
            // What a registry gives by digest, it gave by tag.
            let tag = tag.clone().filter(|_| endpoint.role != Role::Registry || digest.is_none());
            Box::pin(content::offers_both(session, tag, digest.clone()))
        })
        .await
    }

    fn counting(&self, wanted: impl Fn(&Endpoint) -> bool) -> Vec<usize> {
        let all = self.0.hops.iter().enumerate();
        all.filter(|(_, it)| self.0.counts(it) && !it.is_down && wanted(&it.endpoint))
            .map(|it| it.0)
            .collect()
    }

    async fn first<T>(
        &mut self,
        hops: Vec<usize>,
        ask: impl for<'s> Fn(&'s mut Session, &Endpoint) -> BoxFuture<'s, Result<T, Diagnosis>>,
    ) -> Result<T, Diagnosis> {
        let budget = self.0.budget.clone();
        let _turn = budget.take_question(self.0.query.repository.registry()).await?;
        let (limit, mut failure) = (self.time_limit(), None);
        for index in hops {
            let endpoint = self.0.hops[index].endpoint.clone();
            let answer =
                timeout(limit, async { ask(self.0.session(index).await?, &endpoint).await });
            match answer.await.unwrap_or_else(|_| Err(Unanswered::Late.into())) {
                Err(why) => failure = Some(self.note_failure(index, failure, why)),
                answer => return answer,
            }
        }
        Err(failure.unwrap_or_else(no_host))
    }

    /// Returns what the failures so far come to.
    fn note_failure(
        &mut self,
        index: usize,
        earlier: Option<Diagnosis>,
        why: Diagnosis,
    ) -> Diagnosis {
        let hop = &mut self.0.hops[index];
        hop.is_down = why.failure == Failure::Outage && hop.endpoint.role != Role::Registry;
        earlier.map_or(why.clone(), |it| it.overruled_by(why))
    }

    fn time_limit(&self) -> Duration {
        if self.0.query.is_hurried { TIME_LIMITS.0 } else { TIME_LIMITS.1 }
    }
}

fn no_host() -> Diagnosis {
    Diagnosis::new(Failure::Outage, "the runtime's settings leave no host to ask")
}
