//! Tells a peer cache from a cache that keeps repositories apart.

use std::sync::Arc;

use http::Method;
use reqwest::Response;

use super::layer_stream::unshown;
use super::session::{Session, Target};
use super::settings::Remote;
use crate::image::Digest;
use crate::policy::{Diagnosis, Failure, MirrorKind};

/// A pull-through cache answers 500 for a repository that its registry denies, and does so each time.
const ERRORS_THAT_REFUSE: usize = 2;

/// Which of a host's answers for a blob may be a peer cache's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    None,
    /// Those that come from another server.
    Redirects,
    /// It may itself be a peer cache, under one of the addresses of that.
    Address,
    /// A mirror that was probed only with a blob that a tenant chose.
    Kind,
}

/// With GET, since Dragonfly passes a HEAD on. `None` where the mirror does not tell.
pub async fn probe(session: &mut Session, blob: &Digest) -> Option<MirrorKind> {
    let name = blob.to_string();
    // Dragonfly keeps a blob only once it has been asked for it.
    let mut first = session.fetch(Method::GET, "blobs", &name).await.ok()?;
    first.chunk().await.ok()?;
    if serves_under_any_name(session, blob).await.ok()? {
        return Some(MirrorKind::Peer);
    }
    // It may have lost the blob, or failed, in between.
    session.fetch(Method::GET, "blobs", &name).await.ok().map(|_| MirrorKind::Cache)
}

impl Doubt {
    /// An error if `response` for `blob` is a peer cache's.
    pub async fn settle(
        self,
        session: &mut Session,
        response: &Response,
        blob: &Digest,
        peers: &[Arc<Remote>],
    ) -> Result<(), Diagnosis> {
        let is_a_peers = |it: &Arc<Remote>| it.has_answered(response.url(), response.remote_addr());
        let is_redirected = response.url().origin() != session.transport.url("", "").origin();
        let doubts_server = self == Self::Address || (self != Self::None && is_redirected);
        if (doubts_server && peers.iter().any(is_a_peers))
            || (self == Self::Kind && serves_under_any_name(session, blob).await?)
            || (doubts_server && serves_to_anyone(session, response, blob).await?)
        {
            return Err(unshown(
                "it comes from a peer cache, which serves any blob under any name",
            ));
        }
        Ok(())
    }
}

async fn serves_under_any_name(session: &Session, blob: &Digest) -> Result<bool, Diagnosis> {
    let (mut invented, name) = (session.invented(), blob.to_string());
    match serves(&mut invented, &Target::Within("blobs", &name)).await {
        Err(why) if why.failure.is_about_credentials() => Ok(false),
        answer => answer,
    }
}

async fn serves_to_anyone(
    session: &mut Session,
    response: &Response,
    blob: &Digest,
) -> Result<bool, Diagnosis> {
    let mut by_name = response.url().clone();
    by_name.set_path(&format!("/v2/{}/blobs/{blob}", uuid::Uuid::now_v7().simple()));
    // Storage may go by a signature in the query, whatever the path.
    let mirrored_host = response.url().query_pairs().filter(|(key, _)| key == "ns");
    by_name.query_pairs_mut().clear().extend_pairs(mirrored_host);
    // Without TLS, a tenant's name can lead to another server at the next request.
    let mut by_address = by_name.clone();
    if let Some(address) = response.remote_addr().filter(|_| by_name.scheme() == "http") {
        by_address.set_ip_host(address.ip()).and(by_address.set_port(Some(address.port()))).ok();
    }
    let mut urls = vec![by_name, by_address];
    urls.dedup();
    for url in urls {
        let answer = serves(session, &Target::Elsewhere(url)).await;
        if answer.map_err(|why| Diagnosis::new(Failure::Outage, why.cause))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// An error where the server neither serves nor refuses.
async fn serves(session: &mut Session, target: &Target<'_>) -> Result<bool, Diagnosis> {
    for _ in 0..ERRORS_THAT_REFUSE {
        match session.exchange(Method::GET, target, 0).await?.status().as_u16() {
            500 => {}
            status @ (408 | 429 | 501..) => return Err(Diagnosis::of_http_status(status)),
            status => return Ok(status < 300),
        }
    }
    Ok(false)
}
