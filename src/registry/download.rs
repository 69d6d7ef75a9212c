//! One blob's bytes, over as many connections as it takes.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::{Method, StatusCode};
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::budget::Budget;
use super::layer_stream::{MAX_BYTES, unshown};
use super::peers::Doubt;
use super::session::{Session, Target};
use super::settings::Remote;
use super::transport::Unanswered;
use crate::image::Blob;
use crate::policy::{Diagnosis, Failure};

pub const BATCH_BYTES: usize = 64 << 10;
/// For one batch. containerd waits as long for one byte.
const STALLS_AFTER: Duration = Duration::from_mins(5);
const BREAKS_WITHOUT_PROGRESS: u32 = 3;

/// A place that may have a blob.
pub struct Place<'a> {
    pub session: &'a mut Session,
    pub target: Target<'a>,
    pub doubt: Doubt,
    pub peers: &'a [Arc<Remote>],
    pub budget: &'a Budget,
    pub blob: &'a Blob,
    pub count_bytes: &'a (dyn Fn(u64) + Sync),
}

#[derive(Default)]
pub struct Download {
    response: Option<Response>,
    received: u64,
    /// A host that ignores `Range` sends these again.
    to_skip: u64,
    has_ended: bool,
}

impl Place<'_> {
    pub async fn ask(&mut self, method: Method, offset: u64) -> Result<Response, Diagnosis> {
        let response = self.session.fetch_from(method, &self.target, offset).await?;
        self.doubt.settle(self.session, &response, &self.blob.digest, self.peers).await?;
        Ok(response)
    }
}

impl Download {
    /// A batch, or less where the blob ends. After that it is empty.
    pub async fn next(&mut self, place: &mut Place<'_>) -> Result<Bytes, Diagnosis> {
        let stalled = |_| Diagnosis::new(Failure::Outage, "the download stalled");
        timeout_at(Instant::now() + STALLS_AFTER, self.fill(place)).await.map_err(stalled)?
    }

    async fn fill(&mut self, place: &mut Place<'_>) -> Result<Bytes, Diagnosis> {
        let (mut batch, mut breaks) = (Vec::new(), 0);
        while batch.len() < BATCH_BYTES && !self.has_ended {
            let response = match &mut self.response {
                Some(open) => open,
                None => {
                    let response = place.ask(Method::GET, self.received).await?;
                    self.to_skip =
                        if response.status() == StatusCode::OK { self.received } else { 0 };
                    self.response.insert(response)
                }
            };
            match response.chunk().await {
                Ok(Some(mut chunk)) => {
                    (place.count_bytes)(chunk.len() as u64);
                    let skipped = self.to_skip.min(chunk.len() as u64);
                    chunk.advance(skipped as usize);
                    self.to_skip -= skipped;
                    self.received += chunk.len() as u64;
                    breaks = if chunk.is_empty() { breaks } else { 0 };
                    batch.extend_from_slice(&chunk);
                }
                Ok(None) if place.blob.size.is_none() => self.has_ended = true,
                _ if Some(self.received) == place.blob.size => self.has_ended = true,
                _ if breaks < BREAKS_WITHOUT_PROGRESS => {
                    (self.response, breaks) = (None, breaks + 1)
                }
                Ok(None) => return Err(Unanswered::Broken.into()),
                Err(error) => return Err(Unanswered::from(error).into()),
            }
            if self.received > place.blob.size.unwrap_or(MAX_BYTES).min(MAX_BYTES) {
                return Err(unshown("the blob is longer than the manifest says"));
            }
        }
        Ok(batch.into())
    }
}
