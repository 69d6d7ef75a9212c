use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;

use super::output::{heading, note, print_table, short_id};
use crate::credentials::keyring::logins_missing_from;
use crate::proto::admin as api;

pub const AT_THE_REGISTRY_TOO: &str =
    "Revoke leaked credentials at the registry too: while it accepts them, they earn a new proof.";

/// More than a Secret can hold.
const MAX_DOCKER_CONFIG_BYTES: u64 = 2 << 20;

pub fn read_docker_config(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |from: &mut dyn Read| from.take(MAX_DOCKER_CONFIG_BYTES).read_to_end(&mut bytes);
    let result = if path == "-" {
        read(&mut io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read(&mut file))
    };
    result.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// Names the logins that a docker config leaves to a credential helper. Tells whether there are any.
pub fn note_missed_logins(file: &[u8]) -> bool {
    let missed = Vec::from_iter(logins_missing_from(file));
    if !missed.is_empty() {
        note(format_args!(
            "PARTIAL: the docker config does not hold the logins of {}, so those are not revoked. \
             If they have leaked too, put them under \"auths\" and run this again",
            missed.join(", ")
        ));
    }
    !missed.is_empty()
}

pub fn print_images(images: &[api::RevokedImage], is_dry_run: bool) -> io::Result<()> {
    heading(if is_dry_run { "Would revoke (dry run):" } else { "Revoked:" })?;
    print_table(&["REPOSITORY", "ID", "PROOFS", "GRANTS", "AFTERWARDS"], images.iter().map(row))
}

fn row(image: &api::RevokedImage) -> [String; 5] {
    let afterwards = match &image.still_usable {
        Some(reason) => format!("any pod may still use it: {reason}"),
        None if image.was_preloaded => "restricted, no longer preloaded".into(),
        None => "restricted".into(),
    };
    let [proofs, grants] = [image.proofs, image.grants].map(|count| count.to_string());
    [image.repositories.join(", "), short_id(&image.id).into(), proofs, grants, afterwards]
}
