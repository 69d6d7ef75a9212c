//! What each program's commands make of the same files, with no daemon running.

use std::fs;

use serde_json::Value;

use crate::support::{Daemon, Exit};

/// From the one that lets the fewest pods run.
const PROOF_STATES: [&str; 3] = ["lapsed", "grace", "fresh"];

pub struct Reading {
    images: Value,
    mode: Value,
    report: Value,
    config: String,
}

impl Reading {
    pub async fn by(program: &Daemon) -> Self {
        let config = program.ask(&["config", "show"]).await;
        assert!(config.status.success(), "{}", config.stderr);
        let report = read_log(program, &["report", "-o", "json"]).await;
        Self {
            images: program.ask_json(&["images"]).await["images"].take(),
            mode: program.ask_json(&["status"]).await["mode"].take(),
            report: serde_json::from_str(&report.stdout).expect(&report.stderr),
            config: config.stdout,
        }
    }

    /// By ID. None, unless the node enforces.
    pub fn images_that_need_proof(&self) -> impl Iterator<Item = &str> {
        let restricted = list(&self.images).filter(|image| image["standing"] == "restricted");
        restricted
            .filter(|_| self.mode["current"] == "enforce")
            .map(|it| it["id"].as_str().unwrap())
    }

    pub async fn assert_shared_by(&self, old_program: &Daemon) {
        let old = Self::by(old_program).await;
        assert_same(&self.mode, &old.mode, &["current", "overridden", "until"]);
        for (ours, old) in pairs(&self.images, &old.images) {
            assert_same(ours, old, &["id", "standing", "reason", "pods"]);
            pairs(&ours["proofs"], &old["proofs"]).for_each(assert_same_proof);
        }

        let coverage = &old.report["coverage"];
        assert_same(&self.report["coverage"], coverage, &["lines", "pods", "droppedLines"]);
        assert!(
            coverage["unreadableLines"] == 0 && coverage["unrecognizedLines"] == 0,
            "{coverage}"
        );
        for (ours, old) in pairs(&self.report["findings"], &old.report["findings"]) {
            assert_same(ours, old, &["namespace", "image", "outcome", "reason", "pods"]);
        }
        assert_tails_whole_log(old_program).await;
        assert_accepts_config(old_program, &self.config).await;
    }
}

fn assert_same_proof((ours, old): (&Value, &Value)) {
    assert_same(ours, old, &["holder", "authHash", "repository", "digest", "at", "secrets"]);
    // The old program reads later, so a proof may have expired in between.
    let worth = |proof: &Value| PROOF_STATES.iter().position(|it| proof["state"] == *it).unwrap();
    assert!(worth(old) <= worth(ours), "the old program reads {ours} as {old}");
}

async fn assert_tails_whole_log(program: &Daemon) {
    let log = fs::read_to_string(program.audit_log()).unwrap();
    let json =
        read_log(program, &["audit", "tail", "-n", "100000", "-o", "json", "--audit-log"]).await;
    assert_eq!((json.stdout, json.stderr), (log, String::new()));
    let table = read_log(program, &["audit", "tail", "-n", "100000", "--audit-log"]).await;
    assert!(table.status.success() && table.stderr.is_empty(), "{}", table.stderr);
}

/// Runs a command whose last argument is the log.
async fn read_log(program: &Daemon, arguments: &[&str]) -> Exit {
    program.run(&[arguments, &[program.audit_log().to_str().unwrap()]].concat()).await
}

async fn assert_accepts_config(program: &Daemon, yaml: &str) {
    let file = program.folder().join("shown.yaml");
    fs::write(&file, yaml).unwrap();
    let exit = program.run(&["config", "check", file.to_str().unwrap()]).await;
    assert!(exit.status.success(), "the old program rejects our `config show`: {exit:?}");
}

#[track_caller]
fn assert_same(ours: &Value, old: &Value, keys: &[&str]) {
    for key in keys {
        assert!(old.get(key).is_some(), "no `{key}` in {old}");
        assert!(ours[key] == old[key], "`{key}` differs: the old program reads {ours} as {old}");
    }
}

#[track_caller]
fn pairs<'a>(ours: &'a Value, old: &'a Value) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    assert!(list(ours).count() == list(old).count(), "the old program reads {ours} as {old}");
    list(ours).zip(list(old))
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}
