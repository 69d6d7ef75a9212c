//! Times `kubectl pullproof` on a real API server with many stand-in nodes, and prints a table.
//! Each node is a real daemon, reader and courier, and a stand-in for the kubelet's port-forward.
//! `benches/run fleet` starts the API server, and gives this the folder with its kubeconfigs.

mod node;
#[path = "../../tests/plugin/pods.rs"]
mod pods;
mod port_forwarder;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use tokio::process::Command;

use node::Node;
use support::{Flavour, Runtime};

const NODES: usize = 200;
const DEAD: usize = 3;
const ROUNDS: usize = 5;

struct Bench {
    plugin: PathBuf,
    kubeconfig: PathBuf,
    nodes: Vec<Node>,
}

#[tokio::main]
async fn main() {
    match &Vec::from_iter(std::env::args().skip(1).map(PathBuf::from))[..] {
        [daemon, plugin, cluster] => measure(daemon, plugin, cluster).await,
        _ => eprintln!("this benchmark is run by `benches/run fleet`"),
    }
}

async fn measure(daemon: &Path, plugin: &Path, cluster: &Path) {
    let (runtime, mut nodes) = (Runtime::new(Flavour::Containerd), Vec::new());
    for number in 0..NODES {
        nodes.push(Node::start(format!("node-{number:03}"), daemon, &runtime, cluster).await);
    }
    let bench = Bench { plugin: plugin.into(), kubeconfig: cluster.join("operator.conf"), nodes };
    // Once unmeasured, by when every courier is watching.
    bench.run("mode audit --for 1h --request-timeout 60s", 0).await;
    bench.run("mode reset --request-timeout 60s", 0).await;

    println!("\n| {NODES} nodes | seconds: median (fastest–slowest) |\n|---|---|");
    bench.rounds(0).await;
    bench.nodes.iter().step_by(NODES / DEAD + 1).for_each(Node::die);
    bench.rounds(DEAD).await;
}

impl Bench {
    async fn rounds(&self, dead: usize) {
        let mut times = [const { Vec::new() }; 4];
        let code = |usual| if dead > 0 { 4 } else { usual };
        let count = |list: &Value| list.as_array().unwrap().len();
        for _ in 0..ROUNDS {
            let (took, status) = self.run("status", code(0)).await;
            assert_eq!((count(&status["nodes"]), count(&status["missing"])), (NODES - dead, dead));
            times[0].push(took);

            let (took, report) = self.run("report", code(3)).await;
            assert_eq!(count(&report["findings"][0]["nodes"]), NODES - dead);
            times[1].push(took);

            let began = Timestamp::now();
            let (took, receipt) = self.run("mode audit --for 1h", code(0)).await;
            assert_eq!(count(&receipt["confirmed"]), NODES - dead);
            let applied = self.nodes.iter().map(|it| it.applied(receipt["id"].as_str().unwrap()));
            times[2].push(applied.max().unwrap().duration_since(began).unsigned_abs());
            times[3].push(took);
            self.run("mode reset", code(0)).await;
        }
        let what = [
            "`status`",
            "`report`",
            "an order is in force on the last node",
            "`mode` has returned",
        ];
        let when = if dead > 0 { format!(", {dead} kubelets dead") } else { String::new() };
        for (what, mut times) in what.into_iter().zip(times) {
            times.sort();
            let [fastest, median, slowest] =
                [0, ROUNDS / 2, ROUNDS - 1].map(|it| times[it].as_secs_f64());
            println!("| {what}{when} | {median:.1} ({fastest:.1}–{slowest:.1}) |");
        }
    }

    async fn run(&self, line: &str, code: i32) -> (Duration, Value) {
        let (mut command, began) = (Command::new(&self.plugin), Instant::now());
        command.env_clear().env("KUBECONFIG", &self.kubeconfig).args(line.split(' '));
        let output = command.args(["-o", "json"]).output().await.unwrap();
        let took = began.elapsed();
        assert_eq!(
            output.status.code(),
            Some(code),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        (took, serde_json::from_slice(&output.stdout).unwrap())
    }
}
