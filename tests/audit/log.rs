//! Logs made up by a test, and the commands that read them.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::{Exit, soon};

pub const APP: &str = "registry.test/team/app:v1";

pub struct Log {
    pub folder: TempDir,
    pub path: PathBuf,
}

impl Log {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("audit.log"), folder }
    }

    pub fn of(lines: impl IntoIterator<Item = Value>) -> Self {
        let log = Self::new();
        append(&log.path, text(lines));
        log
    }

    pub fn rotated(&self, suffix: &str) -> PathBuf {
        self.folder.path().join(format!("audit.log{suffix}"))
    }

    /// `command` is split at spaces, and gets `--audit-log`.
    pub async fn run(&self, command: &str) -> Exit {
        finish(pullproof(command).arg("--audit-log").arg(&self.path)).await
    }

    /// The names of the pods that `audit tail` shows with these flags.
    pub async fn tail(&self, flags: &str) -> Vec<String> {
        let exit = self.run(&format!("audit tail -o json {flags}")).await;
        assert!(exit.status.success(), "{exit:?}");
        exit.stdout.lines().map(pod_name).collect()
    }
}

/// `what` is an event, an outcome and a reason; `pod` is `NAMESPACE/NAME`.
pub fn line(pod: &str, what: &str) -> Value {
    let (namespace, name) = pod.split_once('/').unwrap();
    let [event, outcome, reason] = Vec::from_iter(what.split(' '))[..] else { panic!("{what}") };
    json!({
        "schema": 1,
        "time": Timestamp::now().to_string(),
        "id": uuid::Uuid::now_v7().to_string(),
        "node": "node-1",
        "mode": "enforce",
        "event": event,
        "pod": {"namespace": namespace, "name": name, "uid": format!("uid-{name}")},
        "image": {"name": APP, "id": image_id('a'), "repository": "registry.test/team/app"},
        "outcome": outcome,
        "reason": reason,
    })
}

pub fn image_id(digit: char) -> String {
    format!("sha256:{}", digit.to_string().repeat(64))
}

pub fn with(mut line: Value, field: &str, value: impl Into<Value>) -> Value {
    line[field] = value.into();
    line
}

/// One line for each number, which is its pod's name.
pub fn numbered(pods: impl IntoIterator<Item = u32>) -> String {
    text(pods.into_iter().map(|n| line(&format!("a/{n}"), "create allowed proof")))
}

pub fn names(pods: impl IntoIterator<Item = u32>) -> Vec<String> {
    pods.into_iter().map(|n| n.to_string()).collect()
}

pub fn text(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

pub fn append(path: &Path, text: impl AsRef<[u8]>) {
    let mut file = File::options().append(true).create(true).open(path).unwrap();
    file.write_all(text.as_ref()).unwrap();
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

pub fn pullproof(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pullproof"));
    command.env_clear().args(arguments.split_whitespace()).stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub async fn finish(command: &mut Command) -> Exit {
    let output = soon(command.output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Exit { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A running `audit tail -f`.
pub struct Follower {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Follower {
    pub fn start(log: &Path, flags: &str) -> Self {
        let mut command = pullproof(&format!("audit tail -f -o json {flags}"));
        command.arg("--audit-log").arg(log).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Fails unless the next lines are of exactly these pods.
    pub async fn expect(&mut self, pods: impl IntoIterator<Item = u32>) {
        for expected in names(pods) {
            let line = soon(self.lines.next_line()).await.unwrap().expect("tail is running");
            assert_eq!(pod_name(&line), expected);
        }
    }

    pub async fn stderr(mut self) -> String {
        self.child.start_kill().unwrap();
        String::from_utf8(self.child.wait_with_output().await.unwrap().stderr).unwrap()
    }
}

fn pod_name(line: &str) -> String {
    let line: Value = serde_json::from_str(line).unwrap();
    line["pod"]["name"].as_str().unwrap_or_default().to_owned()
}
