//! A command that has ended, and what it said.

use std::process::{Command, Stdio};

use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Ran {
    line: String,
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.current_dir(ROOT).stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    Ran { line: format!("{command:?}"), code: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}{}", self.line, self.stdout, self.stderr);
        self
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// What a command that must succeed has printed.
    #[track_caller]
    pub fn output(self) -> String {
        self.exits(0).stdout.trim().into()
    }

    /// The width of a column does not matter.
    pub fn has(&self, text: &str) -> bool {
        squeezed(&format!("{} {}", self.stdout, self.stderr)).contains(text)
    }

    pub fn has_line_with(&self, parts: &[&str]) -> bool {
        let mut lines = self.stdout.lines().chain(self.stderr.lines()).map(squeezed);
        lines.any(|line| parts.iter().all(|part| line.contains(part)))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has(text), "no {text:?} from {}\n{}{}", self.line, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says_in_one_line(self, parts: &[&str]) -> Self {
        let Self { line, stdout, stderr, .. } = &self;
        assert!(self.has_line_with(parts), "no line with {parts:?} from {line}\n{stdout}{stderr}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_default()
    }
}

fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
