//! Measures the binary named by the first argument against a stand-in runtime, and prints tables.
//! With `growth BINARY`, measures what must not grow with the node.
//! With `stand-in COMMAND...`, only serves that runtime while the command runs; `{}` is its socket.
//! `benches/run` builds and runs this.

mod daemon;
mod growth;
mod latency;
mod memory;
mod node;
mod stand_in;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

use latency::percentile;
use node::Node;
use stand_in::StandIn;
use support::cri;

const STARTS: usize = 5;
/// In bytes, as containerd sends it.
const LIST_OF_100_CONTAINERS: usize = 74_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [verb, program, arguments @ ..] if verb == "stand-in" => serve_for(program, arguments),
        [verb, binary] if verb == "growth" => {
            growth::with_the_node(Path::new(binary)).await;
            growth::of_writes(Path::new(binary)).await;
        }
        [binary] if Path::new(binary).is_file() => measure(Path::new(binary)).await,
        _ => eprintln!("this benchmark is run by `benches/run`"),
    }
}

fn serve_for(program: &str, arguments: &[String]) {
    let stand_in = StandIn::new();
    stand_in.hold(Vec::new());
    stand_in.always("ListContainers", &cri::Id { id: "x".repeat(LIST_OF_100_CONTAINERS) });
    let socket = stand_in.runtime.socket().display().to_string();
    let arguments = arguments.iter().map(|argument| argument.replace("{}", &socket));
    assert!(Command::new(program).args(arguments).status().unwrap().success(), "{program} failed");
}

async fn measure(binary: &Path) {
    let mut usual = Node::new(binary, 1_000).await;
    let mut large = Node::new(binary, 10_000).await;

    table_head(&["node", "start to first answer, ms", "resident, MB"]);
    for node in [&mut usual, &mut large] {
        let mut starts = Vec::new();
        for _ in 0..STARTS {
            starts.push(node.restart().await);
        }
        node.use_every_pod().await;
        let [fastest, median, slowest] = [0, 50, 100].map(|n| percentile(&mut starts, n) / 1000);
        println!("| {node} | {median} ({fastest}–{slowest}) | {} |", node.daemon.memory());
    }

    memory::under_use(&usual).await;
    usual.restart().await;
    usual.use_every_pod().await;
    latency::of_decided_calls([&usual, &large]).await;
    latency::of_forwarded_pulls([&Node::new(binary, 100).await, &usual, &large]).await;
    drop(large);
    latency::beside_stalls(&usual).await;
}

fn table_head(columns: &[&str]) {
    println!("\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}
