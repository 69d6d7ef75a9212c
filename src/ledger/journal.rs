//! A large record changes by a line of JSON Patch at the end of its file, so that what a pod writes
//! does not grow with the other pods of its image.

use json_patch::Patch;
use serde_json::Value;

/// A disk writes no less than this, so a smaller file is replaced.
const PAGE_BYTES: usize = 4096;

/// The document in a file's first line, with the patches in its other lines applied. A last line with no
/// end was cut short by a crash, before anyone was told that it is saved.
pub fn replay(file: &[u8]) -> Option<Value> {
    let mut lines = file.split_inclusive(|byte| *byte == b'\n');
    let mut document = serde_json::from_slice(lines.next()?).ok()?;
    for line in lines.filter(|line| line.ends_with(b"\n")) {
        json_patch::patch(&mut document, &serde_json::from_slice::<Patch>(line).ok()?).ok()?;
    }
    Some(document)
}

/// What to append to `file` for it to hold the document in `wanted`. `None` where the file should be
/// replaced, which keeps it within twice the document's size.
pub fn addition(file: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    if wanted.len() <= PAGE_BYTES || !file.ends_with(b"\n") {
        return None;
    }
    let (old, new): (_, Value) = (replay(file)?, serde_json::from_slice(wanted).ok()?);
    let patch = json_patch::diff(&old, &new);
    let line = if patch.is_empty() { String::new() } else { format!("{patch}\n") };
    let fits = old["format"] == new["format"] && file.len() + line.len() <= 2 * wanted.len();
    fits.then(|| line.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn document(pods: std::ops::Range<u32>) -> Vec<u8> {
        let grants = Value::from_iter(pods.map(|n| (format!("pod-{n}"), "x".repeat(100))));
        format!("{}\n", json!({"format": 2, "grants": grants})).into()
    }

    #[test]
    fn pods_that_come_and_go_write_little_and_keep_the_file_small() {
        let (mut file, mut written) = (document(0..200), 0);
        for n in 1..400 {
            let wanted = document(n..n + 200);
            match addition(&file, &wanted) {
                Some(line) => (written += line.len(), file.extend(line)),
                None => (written += wanted.len(), file.clone_from(&wanted)),
            };
            assert_eq!(replay(&file), replay(&wanted));
            assert!(file.len() <= 2 * wanted.len());
        }
        assert!(written / 400 < 500, "{written}");
    }

    #[test]
    fn a_line_that_a_crash_cut_short_is_passed_over_and_never_added_to() {
        let (old, new) = (document(0..100), document(0..101));
        let line = addition(&old, &new).unwrap();
        for tail in [&line[..line.len() - 1], &line[..9], &[0; 300]] {
            let file = [&old, tail].concat();
            assert_eq!((replay(&file), addition(&file, &new)), (replay(&old), None));
        }
    }

    #[test]
    fn a_damaged_line_spoils_the_record_since_it_may_have_held_a_revocation() {
        for line in ["[{]\n", "[{\"op\":\"remove\",\"path\":\"/absent\"}]\n"] {
            assert_eq!(replay(&[&document(0..100), line.as_bytes()].concat()), None);
        }
    }

    #[test]
    fn a_file_of_another_format_is_replaced() {
        let old = String::from_utf8(document(0..100)).unwrap().replace(":2,", ":1,");
        assert_eq!(addition(old.as_bytes(), &document(0..101)), None);
    }
}
