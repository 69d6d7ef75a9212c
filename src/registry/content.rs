//! Follows hashes from a manifest's name to an image's config.

use http::Method;
use serde::Deserialize;
use sha2::{Digest as _, Sha256, Sha384, Sha512};

use super::blocking::off_thread;
use super::session::Session;
use super::transport::read_body;
use crate::image::{Digest, ImageId};
use crate::policy::{Diagnosis, Failure};

const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MAX_CONFIG_BYTES: usize = 8 << 20;
const MAX_MANIFESTS: usize = 16;

/// Whether the registry lets this session have the manifest.
pub async fn offers(session: &mut Session, name: &str) -> Result<(), Diagnosis> {
    // HEAD does not count against pull quotas, but a sign-in page answers it with 200 as well.
    match session.fetch(Method::HEAD, "manifests", name).await {
        Ok(response) if response.headers().contains_key("docker-content-digest") => Ok(()),
        Err(diagnosis) if diagnosis != Diagnosis::of_http_status(405) => Err(diagnosis),
        _ => manifest(session, name).await?.map(drop).ok_or_else(|| {
            Diagnosis::new(Failure::Rejected, "the registry's answer is not that manifest")
        }),
    }
}

/// Whether the registry can show the bytes of image `id`, starting from the manifest `name`.
pub async fn holds(session: &mut Session, name: &str, id: ImageId) -> Result<(), Diagnosis> {
    let mut pending = vec![name.to_owned()];
    for _ in 0..MAX_MANIFESTS {
        let Some(name) = pending.pop() else { break };
        // An index may list platforms that were never copied to this registry.
        let Some(mut manifest) = if_found(manifest(session, &name).await)?.flatten() else {
            continue;
        };
        if manifest.config.is_some_and(|config| config.digest.to_string() == id.to_string()) {
            let config = if_found(verified(session, "blobs", &id.to_string()).await)?.flatten();
            return config.map(drop).ok_or_else(|| borrowed("the image's config"));
        }
        manifest.manifests.sort_by_key(|child| !child.may_run_here());
        let children = manifest.manifests.iter().take(MAX_MANIFESTS).rev();
        pending.extend(children.map(|child| child.digest.to_string()));
    }
    Err(borrowed("a manifest of this image"))
}

/// A manifest or an index, Docker's or OCI's.
#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "schemaVersion")]
    _schema_version: u8,
    config: Option<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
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
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            same => same,
        };
        let platform = self.platform.as_ref();
        platform.is_none_or(|given| given.os == "linux" && given.architecture == architecture)
    }
}

async fn manifest(session: &mut Session, name: &str) -> Result<Option<Manifest>, Diagnosis> {
    let bytes = verified(session, "manifests", name).await?;
    Ok(off_thread(move || serde_json::from_slice(&bytes?).ok()).await)
}

/// `None` if `name` is a digest and the bytes have another.
async fn verified(
    session: &mut Session,
    kind: &str,
    name: &str,
) -> Result<Option<Vec<u8>>, Diagnosis> {
    let limit = if kind == "blobs" { MAX_CONFIG_BYTES } else { MAX_MANIFEST_BYTES };
    let bytes = read_body(session.fetch(Method::GET, kind, name).await?, limit).await?;
    let name = name.to_owned();
    Ok(off_thread(move || fits(&name, &bytes).then_some(bytes)).await)
}

fn fits(name: &str, bytes: &[u8]) -> bool {
    match name.split_once(':') {
        Some(("sha256", digits)) => digits == hex::encode(Sha256::digest(bytes)),
        Some(("sha384", digits)) => digits == hex::encode(Sha384::digest(bytes)),
        Some(("sha512", digits)) => digits == hex::encode(Sha512::digest(bytes)),
        Some(_) => false,
        None => true,
    }
}

fn if_found<T>(result: Result<T, Diagnosis>) -> Result<Option<T>, Diagnosis> {
    match result {
        Err(diagnosis) if diagnosis.failure == Failure::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn borrowed(what: &str) -> Diagnosis {
    Diagnosis::new(Failure::BorrowedDigest, format!("the registry did not serve {what}"))
}
