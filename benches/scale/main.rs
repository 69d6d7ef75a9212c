//! Measures the binary named by the first argument against a stand-in runtime, and prints tables.
//! `benches/run scale` builds both and runs this.

mod daemon;
mod latency;
mod memory;
mod node;
mod stand_in;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;

use latency::percentile;
use node::Node;

const STARTS: usize = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Some(binary) = std::env::args_os().nth(1).map(PathBuf::from).filter(|path| path.is_file())
    else {
        return eprintln!("this benchmark is run by `benches/run scale`");
    };
    let mut usual = Node::new(&binary, 1_000).await;
    let mut large = Node::new(&binary, 10_000).await;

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

    latency::of_decided_calls([&usual, &large]).await;
    drop(large);
    memory::under_use(&usual).await;
    latency::beside_stalls(&usual).await;
}

fn table_head(columns: &[&str]) {
    println!("\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}
