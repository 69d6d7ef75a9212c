//! The README's commands. `examples` parses those that need a cluster, and `three_nodes` runs them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Program;
use super::page::{Page, ROOT};
use crate::support::{Content, Flavour, Node, Pod, runs};

#[test]
fn every_target_and_script_that_it_runs_is_there() {
    let root = Path::new(ROOT);
    let makefile = fs::read_to_string(root.join("Makefile")).unwrap();
    for words in Page::at("README.md").commands() {
        let is_there = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["make", target] => makefile.contains(&format!("\n{target}:")),
            ["cargo", "install", .., "--bin", name] => {
                root.join(format!("src/bin/{name}.rs")).exists()
            }
            [script, ..] if script.contains('/') => {
                root.join(script).metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
            }
            _ => words[0] == "helm" || Program::of(&words).is_some(),
        };
        assert!(is_there, "{words:?}");
    }
}

#[tokio::test]
async fn its_serve_command_refuses_a_thief_and_the_output_is_as_shown() {
    let readme = Page::at("README.md");
    let mut node = serve_as_in(&readme).await;
    let login = node.registry.user("owner", "secret");
    let image = node.registry.push("owner/billing:1", &Content::new("billing"));
    let pod = |namespace, name| Pod::new(name, &image.name).namespace(namespace);
    assert!(runs(&node, &pod("owner", "billing").credentials(&login)).await);
    assert!(node.kubelet.start(&pod("thief", "billing")).await.is_err());
    assert!(runs(&node, &pod("owner", "billing-again").credentials(&login)).await);
    let is_last = |line: &serde_json::Value| {
        line["event"] == "create" && line["pod"]["name"] == "billing-again"
    };
    node.daemon.audit_line(is_last).await;

    // The commands have no flags, so they find the daemon through its configuration.
    let paths = serde_json::json!({
        "listen": node.daemon.socket(),
        "stateDir": node.daemon.state_dir(),
        "auditLog": node.daemon.audit_log(),
    });
    let config = node.daemon.folder().join("paths.yaml");
    fs::write(&config, paths.to_string()).unwrap();
    node.daemon.env("PULLPROOF_CONFIG", config);

    let session = readme.blocks("console").next().expect("the README shows no output");
    for exchange in session.split("$ pullproof ").skip(1) {
        let (command, shown) = exchange.split_once('\n').unwrap();
        let exit = node.daemon.run(&Vec::from_iter(command.split(' '))).await;
        let printed = Vec::from_iter(exit.stdout.lines().map(steady_words));
        for line in shown.lines().filter(|line| !line.is_empty()) {
            let is_printed = printed.contains(&steady_words(line));
            assert!(is_printed, "{command} did not print\n{line}\n{}{}", exit.stdout, exit.stderr);
        }
    }
}

async fn serve_as_in(readme: &Page) -> Node {
    let mut node = Node::new(Flavour::Containerd, 34);
    let commands = readme.commands();
    let flags = commands.iter().find_map(|words| match &words[..] {
        [program, command, flags @ ..] if program == "pullproof" && command == "serve" => {
            Some(flags)
        }
        _ => None,
    });
    for pair in flags.expect("the README does not start the proxy").chunks(2) {
        let socket = match pair[1].as_str() {
            "unix:///run/pullproof/pullproof.sock" => node.daemon.socket(),
            "unix:///run/containerd/containerd.sock" => node.runtime.socket(),
            other => panic!("the scripted node has nothing in place of {other}"),
        };
        node.daemon.set(&pair[0], format!("unix://{}", socket.display()));
    }
    node.daemon.start().await;
    node
}

/// Without times, image names and IDs, which differ from one run to the next.
fn steady_words(line: &str) -> Vec<&str> {
    let is_id = |word: &str| hex::decode(word.trim_matches(['(', ')'])).is_ok();
    line.split_whitespace()
        .filter(|word| !word.trim_end_matches(':').contains(':') && !is_id(word))
        .collect()
}
