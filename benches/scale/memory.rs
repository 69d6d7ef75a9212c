//! Resident memory over a long life.

use futures_util::future::join_all;

use crate::node::{Call, Node, PODS};
use crate::support::cri;
use crate::table_head;

const CALLS: usize = 1_000_000;
const IN_FLIGHT: usize = 25;
const PODS_COME_AND_GONE: usize = 10_000;
const GUESSES: usize = 4_000;
const STEPS: usize = 4;
const LARGEST_MESSAGE: usize = 80 << 20;

pub async fn under_use(node: &Node) {
    let client = &node.kubelet.client;
    let report = |after: &str| println!("| {after} | {} |", node.daemon.memory());
    table_head(&["after", "resident, MB"]);
    report("the start");

    let calls = Vec::from_iter(node.pods.iter().flat_map(|pod| pod.calls("main")));
    for step in 1..=STEPS {
        let caller = async |first: usize| {
            for call in calls.iter().cycle().skip(first).take(CALLS / STEPS / IN_FLIGHT) {
                call.send(client).await;
            }
        };
        join_all((0..IN_FLIGHT).map(caller)).await;
        report(&format!("{} calls", CALLS / STEPS * step));
    }

    for step in 1..=STEPS {
        for n in 0..PODS_COME_AND_GONE / STEPS {
            let (pod, _) = node.start_pod(PODS + n).await;
            node.kubelet.remove(&pod).await;
        }
        node.stand_in.runtime.clear_log();
        report(&format!("{} pods come and gone", PODS_COME_AND_GONE / STEPS * step));
    }

    for step in 1..=2 {
        for n in 0..GUESSES / 2 {
            node.guess(step * GUESSES + n).await;
        }
        node.stand_in.runtime.clear_log();
        report(&format!("{} wrong passwords from one tenant", GUESSES / 2 * step));
    }

    let large = "x".repeat(LARGEST_MESSAGE);
    node.stand_in.always("ListContainerStats", &cri::Id { id: large.clone() });
    Call::new("ListContainerStats", &cri::Empty {}).send(client).await;
    report("an 80 MiB reply, relayed");

    let (pod, _) = node.start_pod(0).await;
    let image = node.kubelet.ensure_image(&pod).await.unwrap();
    let mut create = node.kubelet.create_request(&pod, &image, &[], None);
    create.config.as_mut().unwrap().envs[0].value = large.into();
    Call::new("CreateContainer", &create).send(client).await;
    let peak = node.daemon.megabytes("VmHWM:");
    report(&format!("an 80 MiB request, decided (peak {peak:.0} MB)"));
}
