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
        _ => fetch(session, name.into()).await?.map(|_| None).ok_or_else(|| {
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

/// Goes down from an index, to this node's platform first.
pub async fn manifest_of(
    session: &mut Session,
    name: String,
    id: ImageId,
) -> Result<image::Manifest, Diagnosis> {
    let mut pending = vec![name];
    for _ in 0..MAX_MANIFESTS {
        let Some(name) = pending.pop() else { break };
        let (mut manifest, bytes) = match fetch(session, name).await {
            Ok(Some(found)) => found,
            Err(why) if why.failure != Failure::NotFound => return Err(why),
            // An index may list platforms that were never copied to this registry.
            _ => continue,
        };
        if manifest.has_config(id) || off_thread(move || is_manifest_of_artifact(&bytes, id)).await
        {
            let layers = manifest.layers.unwrap_or_default();
            return Ok(image::Manifest { config: Some(Blob::named(id)), layers });
        }
        manifest.manifests.sort_by_key(|child| !child.may_run_here());
        let children = manifest.manifests.iter().take(MAX_MANIFESTS).rev();
        pending.extend(children.map(|child| child.digest.to_string()));
    }
    let cause = "the registry did not serve a manifest of this image";
    Err(Diagnosis::new(Failure::BorrowedDigest, cause))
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

/// `None` if it is no manifest, or if `name` is a digest and the bytes have another.
async fn fetch(
    session: &mut Session,
    name: String,
) -> Result<Option<(Manifest, Vec<u8>)>, Diagnosis> {
    let response = session.fetch(Method::GET, "manifests", &name).await?;
    let bytes = session.transport.read_body(response, MAX_MANIFEST_BYTES).await?;
    Ok(off_thread(move || fits(&name, &bytes).then(|| parse(&bytes))?.zip(Some(bytes))).await)
}

fn parse(bytes: &[u8]) -> Option<Manifest> {
    serde_json::from_slice(bytes).ok()
}

fn fits(name: &str, bytes: &[u8]) -> bool {
    let Ok(digest) = name.parse::<Digest>() else { return !name.contains(':') };
    let mut hasher = digest.hasher();
    hasher.update(bytes);
    digest.is_result_of(&*hasher)
}
