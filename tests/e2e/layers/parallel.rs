//! Five tenants pull at once on one private base, each with a login of its own.

use std::time::Duration;

use http::Method;
use serde_json::json;

use crate::support::workshop::*;
use crate::support::{Node, Scenario};

const TENANTS: [&str; 5] = ["ann", "ben", "cat", "dan", "eve"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Host {
    Untrusted,
    Trusted,
    TrustedBehindAPeer,
}

#[test]
fn tenants_who_pull_in_parallel_cost_the_registry_one_more_base_each_at_most() {
    Scenario::default().run(|node| {
        node.start_pullproof(&[]);
        node.start_kubelet(Node::PARALLEL_PULLS, &[]);
        assert!(pull_together(node, Host::Untrusted).by_pullproof <= TENANTS.len());
        assert_eq!(pull_together(node, Host::Trusted).by_pullproof, 0);
        assert_eq!(pull_together(node, Host::TrustedBehindAPeer).of_any_layer, 0);
    });
}

/// From the registry itself.
struct Downloads {
    by_pullproof: usize,
    of_any_layer: usize,
}

fn pull_together(node: &'static Node, host: Host) -> Downloads {
    let tenants = TENANTS.map(|name| node.tenant(&format!("{name}-{}", host as u8)));
    let (shops, home) = (tenants.each_ref().map(Workshop::new), Site::on_loopback());
    let base = shops[0].layer("base");
    let images =
        shops.each_ref().map(|it| it.image("own", [it.shell(), base.clone(), it.layer("own")]));
    let peer = Site::peer_holding(&images[0]);
    if host != Host::Untrusted {
        node.configure("trustedRegistries", json!([home.host]));
    }
    if host == Host::TrustedBehindAPeer {
        for (image, owner) in images.iter().zip(TENANTS) {
            peer.push(&format!("{owner}/app:1"), image);
        }
        node.set_mirror_with(&home.host, &peer.host, [""; 2]);
    }
    // So that every pull begins before the first has ended.
    home.delay(Duration::from_millis(500));
    let pod = |n: usize| shops[n].private(&home, TENANTS[n], "app", &images[n]);
    let pods = [0, 1, 2, 3, 4].map(pod).map(|pod| pod.create());
    shops.iter().zip(&pods).for_each(|(shop, pod)| shop.assert_reads(pod, "own"));

    let layers = Vec::from_iter(images.iter().flat_map(|it| &it.layers).map(Layer::digest));
    let mut all = home.http_requests();
    all.retain(|it| it.method == Method::GET && it.authorization.is_some());
    all.retain(|it| layers.iter().any(|digest| it.target.ends_with(digest)));
    let by_pullproof = all.iter().filter(|it| it.is_pullproofs).count();
    eprintln!("{host:?}: {} downloads of layers, {by_pullproof} by pullproof", all.len());
    Downloads { by_pullproof, of_any_layer: all.len() }
}
