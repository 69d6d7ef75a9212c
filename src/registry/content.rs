//! Follows hashes from a manifest's name to an image's manifest.

#[cfg(fuzzing)]
#[path = "../../fuzz/src/checks/manifest.rs"]
pub mod fuzzing;

use http::Method;
use serde::Deserialize;

use super::session::Session;
use crate::blocking::off_thread;
use crate::image::{self, Blob, Digest, ImageId, OWN_ARCHITECTURE, is_manifest_of_artifact};
use crate::policy::{Diagnosis, Failure};

const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MAX_MANIFESTS: usize = 16;

/// Whether the host lets this session have the manifest, and its digest if the host tells.
pub async fn offers(session: &mut Session, name: &str) -> Result<Option<Digest>, Diagnosis> {
    // HEAD does not count against pull quotas, but a sign-in page answers it with 200 as well.
    let head = session.fetch(Method::HEAD, "manifests", name).await;
    match head.map(|it| it.headers().get("docker-content-digest").cloned()) {
        Ok(Some(digest)) => Ok(digest.to_str().ok().and_then(|it| it.parse().ok())),
        Err(diagnosis) if diagnosis != Diagnosis::of_http_status(405) => Err(diagnosis),
        _ => manifest(session, name).await?.map(|_| None).ok_or_else(|| {
            Diagnosis::new(Failure::Rejected, "the registry's answer is not that manifest")
        }),
    }
}

pub async fn offers_both(
    session: &mut Session,
    tag: Option<String>,
    digest: Option<Digest>,
) -> Result<(), Diagnosis> {
    let tagged = match &tag {
        Some(tag) => offers(session, tag).await?,
        None => None,
    };
    match digest {
        Some(digest) if tagged.as_ref() != Some(&digest) => {
            offers(session, &digest.to_string()).await.map(drop)
        }
        None if tag.is_none() => Err(Diagnosis::of_http_status(404)),
        _ => Ok(()),
    }
}

pub async fn manifest_of(
    session: &mut Session,
    name: String,
    id: ImageId,
) -> Result<image::Manifest, Diagnosis> {
    let mut walk = Walk::from(name);
    while let Some((manifest, bytes)) = walk.next(session).await? {
        if manifest.has_config(id) || off_thread(move || is_manifest_of_artifact(&bytes, id)).await
        {
            return Ok(image::Manifest {
                config: Some(Blob::named(id)),
                layers: manifest.layers.unwrap_or_default(),
            });
        }
    }
    Err(Diagnosis::new(
        Failure::BorrowedDigest,
        "the registry did not serve a manifest of this image",
    ))
}

/// Goes down from an index, to this node's platform first.
struct Walk {
    pending: Vec<String>,
    asked: usize,
}

impl Walk {
    fn from(name: String) -> Self {
        Self { pending: vec![name], asked: 0 }
    }

    async fn next(
        &mut self,
        session: &mut Session,
    ) -> Result<Option<(Manifest, Vec<u8>)>, Diagnosis> {
        while let Some(name) = self.pending.pop().filter(|_| self.asked < MAX_MANIFESTS) {
            self.asked += 1;
            // An index may list platforms that were never copied to this registry.
            let bytes = if_found(verified(session, &name).await)?.flatten();
            let read = off_thread(move || bytes.and_then(|it| Some((parse(&it)?, it))));
            let Some((mut manifest, bytes)) = read.await else { continue };
            manifest.manifests.sort_by_key(|child| !child.may_run_here());
            let children = manifest.manifests.iter().take(MAX_MANIFESTS).rev();
            self.pending.extend(children.map(|child| child.digest.to_string()));
            return Ok(Some((manifest, bytes)));
        }
        Ok(None)
    }
}

/// A manifest or an index, Docker's or OCI's.
#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "schemaVersion")]
    _schema_version: u8,
    config: Option<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
    layers: Option<Vec<Blob>>,
}

impl Manifest {
    fn has_config(&self, id: ImageId) -> bool {
        self.config.as_ref().is_some_and(|config| config.digest.to_string() == id.to_string())
    }
}

#[derive(Deserialize)]
struct Descriptor {
    digest: Digest,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    architecture: String,
    #[serde(default)]
    os: String,
}

impl Descriptor {
    fn may_run_here(&self) -> bool {
        let platform = self.platform.as_ref();
        platform.is_none_or(|given| given.os == "linux" && given.architecture == OWN_ARCHITECTURE)
    }
}

async fn manifest(session: &mut Session, name: &str) -> Result<Option<Manifest>, Diagnosis> {
    let bytes = verified(session, name).await?;
    Ok(off_thread(move || parse(&bytes?)).await)
}

fn parse(bytes: &[u8]) -> Option<Manifest> {
    serde_json::from_slice(bytes).ok()
}

/// `None` if `name` is a digest and the bytes have another.
async fn verified(session: &mut Session, name: &str) -> Result<Option<Vec<u8>>, Diagnosis> {
    let response = session.fetch(Method::GET, "manifests", name).await?;
    let bytes = session.transport.read_body(response, MAX_MANIFEST_BYTES).await?;
    let name = name.to_owned();
    Ok(off_thread(move || fits(&name, &bytes).then_some(bytes)).await)
}

fn fits(name: &str, bytes: &[u8]) -> bool {
    let Ok(digest) = name.parse::<Digest>() else { return !name.contains(':') };
    let mut hasher = digest.hasher();
    hasher.update(bytes);
    digest.is_result_of(&*hasher)
}

fn if_found<T>(result: Result<T, Diagnosis>) -> Result<Option<T>, Diagnosis> {
    match result {
        Err(diagnosis) if diagnosis.failure == Failure::NotFound => Ok(None),
        other => other.map(Some),
    }
}
