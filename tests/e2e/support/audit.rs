//! pullproof's audit log.

use serde_json::Value;

pub const LOG: &str = "/var/log/pullproof/audit.log";

pub fn lines_of_pod(uid: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(LOG).unwrap_or_default();
    log.split_inclusive('\n')
        .filter(|line| line.ends_with('\n') && line.contains(uid))
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["pod"]["uid"] == uid)
        .collect()
}

pub fn turns_away(line: &Value) -> bool {
    matches!(line["outcome"].as_str(), Some("nudged" | "refused" | "failed"))
}
