//! Work whose job does not grow with the node, on a small node and on large ones.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use serde_json::json;

use crate::daemon::Daemon;
use crate::latency::percentile;
use crate::node::{Call, copy_records};
use crate::stand_in::StandIn;
use crate::support::{Client, Content, Credentials, Kubelet, Layer, Pod, Registry, cri, grpc};
use crate::table_head;

const SIZES: [usize; 3] = [100, 1_000, 10_000];
const ROUNDS: usize = 3;
const LAYERS: usize = 126;
const ORDERS: usize = 1_000;
const REPORTS: usize = 512;
const CALLS_PER_CONNECTION: usize = 16;
/// For what follows a reply, such as a write of the ledger.
const AFTERMATH: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
enum Work {
    NewImage,
    ShownLayers,
    Creation,
    Orders,
    Reports,
    Sweep,
    Listing,
    Status,
    Revocation,
}

const WORK: [(Work, &str); 9] = [
    (Work::NewImage, "a pull of a new image"),
    (Work::ShownLayers, "a pull that shows 126 layers"),
    (Work::Creation, "a pod's start, where containerd restores checkpoints"),
    (Work::Reports, "512 `report` calls at once"),
    (Work::Sweep, "the minute's sweep"),
    (Work::Listing, "`images`"),
    (Work::Status, "`status`"),
    (Work::Revocation, "revoking a login that has a proof for every image"),
    (Work::Orders, "taking 1,000 `allow` orders, and ending the last 1,000"),
];

/// Its pulls go through the tests' whole runtime and registry. Its other images are only listed.
struct Node {
    daemon: Daemon,
    stand_in: StandIn,
    kubelet: Kubelet,
    site: Registry,
    /// A ListImagesResponse, to which another can be appended.
    listing: Vec<u8>,
}

#[derive(Message)]
struct Delivery {
    #[prost(btree_map = "string, string", tag = "2")]
    orders: BTreeMap<String, String>,
}

pub async fn with_the_node(binary: &Path) {
    let mut rows = WORK.map(|(_, name)| format!("| {name} |"));
    let mut peaks = "| the most MB resident, up to the end of those `report` calls |".to_owned();
    for size in SIZES {
        let mut node = Node::new(binary, size).await;
        for ((work, _), row) in WORK.iter().zip(&mut rows) {
            let (mut times, mut holds) = (Vec::new(), Vec::new());
            for round in 0..ROUNDS {
                node.prepare(*work, round).await;
                let before = node.daemon.relay_time();
                node.run(*work, round).await;
                times.push(node.daemon.relay_time() - before);
                // Apart, since the probe takes time of its own.
                node.prepare(*work, ROUNDS + round).await;
                holds.push(node.longest_hold(*work, ROUNDS + round).await);
            }
            let [time, hold] =
                [percentile(&mut times, 50), percentile(&mut holds, 100)].map(|it| it as f64 / 1e3);
            if let Work::Reports = work {
                peaks += &format!(" {:.0} |", node.daemon.megabytes("VmHWM:"));
            }
            *row += &format!(" {time:.1} ({hold:.1}) |");
        }
    }
    table_head(&["relay thread's ms (longest hold)", "100 images", "1,000", "10,000"]);
    println!("{}\n{peaks}", rows.join("\n"));
}

pub async fn of_writes(binary: &Path) {
    let mut node = Node::new(binary, SIZES[0]).await;
    table_head(&["bytes written to the ledger", "mean of 50"]);
    for (round, name) in ["an honest pull", "the same, after 2,000 failed pulls"].iter().enumerate()
    {
        for n in 0..round * 2_000 {
            let pod = Pod::new("greedy", &format!("{}/absent-{n}:v1", node.site.host));
            node.kubelet.pull(&pod.namespace("greedy")).await.unwrap_err();
        }
        let before = node.daemon.ledger_bytes();
        for n in 0..50 {
            node.pull(&node.publish(&format!("honest-{round}-{n}"), [])).await;
        }
        println!("| {name} | {} |", (node.daemon.ledger_bytes() - before) / 50);
    }
    let (first, mut pods) = (node.publish("crowded", []), 0);
    node.pull(&first).await;
    for crowd in [110, 1_100] {
        let mut before = 0;
        while pods < crowd + 50 {
            if pods == crowd {
                tokio::time::sleep(AFTERMATH).await;
                before = node.daemon.ledger_bytes();
            }
            let pod = Pod::new(&format!("pod-{pods}"), &first.image).namespace(&first.namespace);
            node.kubelet.start(&pod.credentials(&first.credentials[0])).await.unwrap();
            // Changes that come faster than the disk would share a write.
            tokio::time::sleep(AFTERMATH / if pods < crowd { 400 } else { 16 }).await;
            pods += 1;
        }
        println!("| a new pod, beside {crowd} | {} |", (node.daemon.ledger_bytes() - before) / 50);
    }
}

impl Node {
    async fn new(binary: &Path, images: usize) -> Self {
        let (stand_in, site) = (StandIn::new(), Registry::on_loopback());
        stand_in.runtime.restore_checkpoints();
        stand_in.runtime.pull_from(&site.host, &site);
        let mut daemon = Daemon::new(binary, &stand_in.runtime.socket());
        let kubelet = Kubelet::new(&daemon.socket(), 34);
        let images = copy_records(&mut daemon, &stand_in, &kubelet, images).await.1;
        let listing = cri::ListImagesResponse { images }.encode_to_vec();
        stand_in.always_encoded("ListImages", listing.clone().into());
        daemon.start();
        Call::new("Version", &cri::Empty {}).send(&kubelet.client).await;
        Self { daemon, stand_in, kubelet, site, listing }
    }

    async fn prepare(&mut self, work: Work, round: usize) {
        if let Work::ShownLayers = work {
            self.pull(&self.publish(&format!("owner-{round}"), stack(round))).await;
        }
        if let Work::Creation = work {
            self.pull(&self.publish(&format!("started-{round}"), [])).await;
        }
        self.stand_in.runtime.clear_log();
        tokio::time::sleep(AFTERMATH).await;
    }

    async fn run(&mut self, work: Work, round: usize) {
        match work {
            Work::NewImage => self.pull(&self.publish(&format!("new-{round}"), [])).await,
            Work::ShownLayers => {
                let before = self.site.http_requests().len();
                self.pull(&self.publish(&format!("copy-{round}"), stack(round))).await;
                assert!(self.site.http_requests().len() >= before + LAYERS);
            }
            Work::Creation => {
                self.kubelet.start(&self.publish(&format!("started-{round}"), [])).await.unwrap();
            }
            Work::Orders => self.deliver(round).await,
            Work::Reports => {
                let connect = |_| Client::new(&self.daemon.reading_socket());
                let clients = Vec::from_iter((0..REPORTS / CALLS_PER_CONNECTION).map(connect));
                let path = "/pullproof.admin.v1.Reading/Report";
                let report =
                    |n: usize| clients[n % clients.len()].unary_raw(path, grpc::frame(&[]));
                try_join_all((0..REPORTS).map(report)).await.unwrap();
            }
            Work::Sweep => self.daemon.command(&["mode", "reset"]).await,
            Work::Listing => self.daemon.command(&["images"]).await,
            Work::Status => self.daemon.command(&["status"]).await,
            Work::Revocation => {
                self.daemon
                    .command(&["revoke", "--auth-hash", &format!("{:064x}", round + 1)])
                    .await
            }
        }
        // A sweep at 10,000 images is over well within it.
        tokio::time::sleep(AFTERMATH).await;
    }

    /// The longest that a relayed call waits while the relay's thread is at work, and not for a core.
    async fn longest_hold(&mut self, work: Work, round: usize) -> Duration {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        IS_OVER.store(false, Ordering::Relaxed);
        let (socket, clock) = (self.daemon.socket(), self.daemon.relay_clock());
        let probe = async move {
            let (client, call) = (Client::new(&socket), Call::new("Version", &cri::Empty {}));
            let mut longest = Duration::ZERO;
            while !IS_OVER.load(Ordering::Relaxed) {
                let before = clock();
                longest = longest.max(call.send(&client).await.min(clock() - before));
            }
            longest
        };
        let own_thread =
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let probe = std::thread::spawn(move || own_thread.block_on(probe));
        self.run(work, round).await;
        IS_OVER.store(true, Ordering::Relaxed);
        probe.join().unwrap()
    }

    /// A pod of a tenant's own, whose private image has a layer of its own on top of these.
    fn publish(&self, name: &str, base: impl IntoIterator<Item = Layer>) -> Pod {
        let content = Content::new(name).layers(base.into_iter().chain([Layer::of(name)]));
        let image = self.site.push(&format!("{name}/app:v1"), &content);
        let login: Credentials = self.site.user_of(name, name, "their-own");
        Pod::new(name, &image.name).namespace(name).credentials(&login)
    }

    async fn pull(&mut self, pod: &Pod) {
        self.kubelet.run_sandbox(pod).await.unwrap();
        self.kubelet.pull(pod).await.unwrap();
        let images = Vec::from_iter(self.stand_in.runtime.image(&pod.image));
        self.listing.extend(cri::ListImagesResponse { images }.encode_to_vec());
        self.stand_in.always_encoded("ListImages", self.listing.clone().into());
    }

    async fn deliver(&self, round: usize) {
        let (given, until) = (Timestamp::now(), Timestamp::now() + SignedDuration::from_hours(1));
        let order = |n| {
            let allow =
                json!({"namespace": format!("team-{n}"), "repository": "registry.test/tool"});
            let order = json!({"given": given, "until": until, "reason": "a move", "action": {"allow": allow}});
            (format!("{round}-{n}"), order.to_string())
        };
        let delivery = Delivery { orders: (0..ORDERS).map(order).collect() };
        let (admin, body) = (self.daemon.admin_socket(), grpc::frame(&delivery.encode_to_vec()));
        Client::new(&admin)
            .unary_raw("/pullproof.admin.v1.Admin/DeliverOrders", body)
            .await
            .unwrap();
    }
}

fn stack(round: usize) -> impl Iterator<Item = Layer> {
    (0..LAYERS).map(move |position| Layer::of(&format!("{round}-{position}")))
}
