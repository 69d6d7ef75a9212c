//! A record's file: a document, and then a JSON Patch on each line.

use std::path::Path;

use serde_json::Value;

pub fn read(path: &Path) -> Value {
    let text = std::fs::read_to_string(path).unwrap();
    let mut lines = text.split_inclusive('\n');
    let mut document = serde_json::from_str(lines.next().unwrap()).unwrap();
    for line in lines.filter(|line| line.ends_with('\n')) {
        let patch: json_patch::Patch = serde_json::from_str(line).unwrap();
        json_patch::patch(&mut document, &patch).unwrap();
    }
    document
}
