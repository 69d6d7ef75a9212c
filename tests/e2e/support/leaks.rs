//! Looks for credentials in everything that pullproof wrote.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use sha2::{Digest, Sha256};

use super::{ALICE, BOB, NODE_TOKEN_PREFIX, WRONG_PASSWORD, audit};

pub fn assert_none() {
    let mut files = files_under(Path::new("/var/lib/pullproof"));
    assert!(!files.is_empty(), "the state folder is empty");
    files.extend([audit::LOG, "/var/log/pullproof.log"].map(PathBuf::from));

    let secrets = [ALICE.password, BOB.password, WRONG_PASSWORD.password, NODE_TOKEN_PREFIX];
    for file in files {
        let content = std::fs::read(&file).unwrap();
        let text = format!("{} {}", file.display(), String::from_utf8_lossy(&content));
        for form in secrets.into_iter().flat_map(encodings) {
            assert!(!text.contains(&form), "{} holds the credential {form}", file.display());
        }
    }
}

fn encodings(secret: &str) -> Vec<String> {
    let bytes = secret.as_bytes();
    let listed = format!("{bytes:?}").trim_matches(['[', ']']).to_owned();
    let mut forms =
        vec![secret.to_owned(), listed, hex::encode(bytes), hex::encode(Sha256::digest(bytes))];
    // Inside a longer base64 text, the secret may begin at any of three alignments.
    for rest in (0..3).map(|skipped| &bytes[skipped..]) {
        forms.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
    }
    forms
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .filter(|path| path.is_file())
        .collect()
}
