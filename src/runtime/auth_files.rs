//! CRI-O's folder of auth files, one for each namespace and repository. A pull uses its file up.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::blocking::on_disk;
use crate::image::Repository;

/// Where CRI-O moves a file while a pull uses it. An equal pull joins that one.
const IN_USE: &str = "in-use";

pub async fn has_any(folder: &Path) -> bool {
    has_entry(folder, "").await
}

pub async fn has_one_for(folder: &Path, namespace: &str, repository: &Repository) -> bool {
    let stem = stem(namespace, repository);
    has_entry(folder, &stem).await || has_entry(&folder.join(IN_USE), &stem).await
}

pub async fn read(
    folder: &Path,
    namespace: &str,
    repository: &Repository,
) -> Option<Zeroizing<Vec<u8>>> {
    let file = folder.join(format!("{}.json", stem(namespace, repository)));
    on_disk(|| fs::read(file).map(Zeroizing::new)).await?.ok()
}

/// An encoded PodSandboxConfig that leads CRI-O to no auth file.
pub fn without_namespace(config: &[u8]) -> Bytes {
    // `metadata { namespace: "" }`, which prost would leave out. In protobuf the later value counts.
    [config, &[0x0a, 0x02, 0x1a, 0x00]].concat().into()
}

fn stem(namespace: &str, repository: &Repository) -> String {
    format!("{namespace}-{}", hex::encode(Sha256::digest(repository.as_str())))
}

/// A folder that cannot be read may have it.
async fn has_entry(folder: &Path, prefix: &str) -> bool {
    let (folder, prefix) = (folder.to_owned(), prefix.to_owned());
    let search = move || match fs::read_dir(folder) {
        Ok(mut all) => all.any(|it| {
            it.ok().is_none_or(|it| it.file_name().to_string_lossy().starts_with(&prefix))
        }),
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    on_disk(search).await.unwrap_or(true)
}
