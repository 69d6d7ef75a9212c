use serde_json::{Value, json};

use super::fleet::{Fleet, assert_shows};
use crate::support::api;

const APP: &str = "registry.test/shop/app:1";

fn running(node: &str, namespace: &str, name: &str, image: &str, secrets: &[&str]) -> Value {
    let mut pod = api::pod(namespace, name, &format!("{namespace}-{name}"), image, secrets);
    let resolved = format!("{}@sha256:{}", image.split(':').next().unwrap(), "a".repeat(64));
    pod["spec"]["nodeName"] = node.into();
    pod["status"] = json!({"containerStatuses": [
        {"name": "app", "image": image, "imageID": resolved, "ready": true, "restartCount": 0}
    ]});
    pod
}

#[tokio::test]
async fn scan_finds_borrowers_and_neighbours_and_reads_no_secret() {
    let fleet = Fleet::of(&[], "").await;
    let mut by_id = running("a", "bank", "by-id", APP, &[]);
    by_id["spec"]["containers"][0]["image"] = format!("sha256:{}", "b".repeat(64)).into();
    let mut puller = running("b", "bank", "puller", "registry.test/open:1", &[]);
    puller["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
    let pods = [
        running("a", "shop", "owner", APP, &["registry"]),
        running("a", "bank", "borrower", APP, &[]),
        by_id,
        running("b", "bank", "on-another-node", APP, &[]),
        running("a", "kube-system", "agent", APP, &[]),
        running("a", "shop", "well-known", "busybox:1", &["registry"]),
        running("a", "bank", "well-known", "busybox:1", &[]),
        running("a", "shop", "open", "registry.test/open:1", &["registry"]),
        running("a", "bank", "open", "registry.test/open:1", &[]),
        puller,
    ];
    pods.into_iter().for_each(|pod| fleet.api.put(pod));
    let scan = fleet.json("scan", 3).await;
    let found = scan["borrowers"].as_array().unwrap().iter().map(|it| &it["workload"]);
    assert_eq!(Vec::from_iter(found), ["Pod/borrower", "Pod/by-id"]);
    let exposed = json!([{
        "repository": "registry.test/shop/app", "pulledFor": ["shop"], "withinReachOf": ["bank"], "nodes": ["a"]
    }]);
    assert_eq!(scan["exposed"], exposed);
    assert_shows(&fleet.run("scan -n shop", 0).await.stdout, "This scan cannot know");

    let mut denied = running("c", "bank", "denied", APP, &[]);
    let status = &mut denied["status"]["containerStatuses"][0];
    status["imageID"] = "".into();
    status["state"] = json!({"waiting": {"message": "failed to pull: 401 Unauthorized"}});
    fleet.api.put(denied);
    assert_shows(
        &fleet.run("scan", 3).await.stdout,
        &format!("bank Pod/borrower {APP} 1 shop likely"),
    );
    for request in fleet.api.requests() {
        let path = request.split('?').next().unwrap();
        assert!(
            path.starts_with('/') && (path.ends_with("/pods") || path.ends_with("/nodes")),
            "{request}"
        );
    }
}

#[tokio::test]
async fn scan_finds_the_images_that_pods_have_left_behind() {
    let fleet = Fleet::of(&[], "").await;
    let open = "registry.test/open:1";
    let cached =
        [APP, "registry.test/gone/job:1", "registry.k8s.io/pause:3", open, "<none>:<none>"];
    let images = cached.map(|name| json!({"names": [name]}));
    fleet.api.put(json!({"kind": "Node", "metadata": {"name": "a"}, "status": {"images": images}}));
    fleet.api.put(running("a", "bank", "neighbour", "busybox:1", &[]));
    fleet.api.put(running("b", "shop", "owner", APP, &["registry"]));
    fleet.api.put(running("b", "shop", "open", open, &[]));
    let left = |repository, owners: &[&str]| json!({"repository": repository, "pulledFor": owners, "withinReachOf": ["bank"], "nodes": ["a"]});
    let expected = [left("registry.test/gone/job", &[]), left("registry.test/shop/app", &["shop"])];
    assert_eq!(fleet.json("scan", 0).await["leftBehind"], json!(expected));
    assert_shows(&fleet.run("scan", 0).await.stdout, "You need pullproof");
}
