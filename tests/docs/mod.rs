//! The manual, held against the code.

mod examples;
mod links;
mod page;
mod readme;
mod reference;

use std::process::{Command, Stdio};

use crate::support::{Daemon, Exit};

#[derive(Clone, Copy)]
enum Program {
    Node,
    Plugin,
}

impl Program {
    /// The program that a command line runs, if it is one of ours, and its arguments.
    fn of(words: &[String]) -> Option<(Self, Vec<&str>)> {
        match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["pullproof", rest @ ..] | ["sudo", "pullproof", rest @ ..] => {
                Some((Self::Node, rest.to_vec()))
            }
            ["kubectl", "pullproof", rest @ ..] => Some((Self::Plugin, rest.to_vec())),
            _ => None,
        }
    }

    /// In an empty folder, and with no cluster to find.
    fn run(self, arguments: &[&str]) -> Exit {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(match self {
            Self::Node => Daemon::THIS_BUILD,
            Self::Plugin => env!("CARGO_BIN_EXE_kubectl-pullproof"),
        });
        command.env_clear().env("KUBECONFIG", folder.path().join("absent")).current_dir(&folder);
        let output = command.args(arguments).stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Exit { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The parser reads every argument before `--help`, and the command then does nothing.
    fn help(self, arguments: &[&str]) -> Exit {
        self.run(&[arguments, &["--help"]].concat())
    }
}
