use std::net::{SocketAddr, TcpListener};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::writing::{node, start_pods};
use crate::support::{Content, Node, Pod, pause, soon};

/// Another process can take the port between our look and the daemon's start.
pub async fn start_with_metrics(node: &mut Node) -> SocketAddr {
    loop {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        node.daemon.set("--metrics-address", address.to_string()).start().await;
        // It has tried the port by the time that it answers.
        node.daemon.ask(&["status"]).await;
        if !node.daemon.stderr().contains("cannot serve metrics") {
            return address;
        }
        node.daemon.stop().await;
    }
}

async fn get(address: SocketAddr, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response)
}

pub async fn wait_for(address: SocketAddr, path: &str, wanted: &str) -> String {
    soon(async {
        loop {
            match get(address, path).await {
                Ok(response) if response.contains(wanted) => return response,
                _ => pause().await,
            }
        }
    })
    .await
}

#[tokio::test]
async fn metrics_count_decisions_name_no_tenant_and_serve_the_alerts() {
    let mut node = node();
    let address = start_with_metrics(&mut node).await;
    let app = node.registry.push("tenant/app:v1", &Content::new("private"));
    for user in ["tenant-a", "tenant-b"] {
        let pod = Pod::new(user, &app.name).namespace(user);
        node.kubelet.start(&pod.credentials(&node.registry.user(user, "secret"))).await.unwrap();
    }
    start_pods(&node, 0..3).await;

    let admitted = r#"decisions_total{event="create",outcome="allowed",reason="preloaded"} 3"#;
    let scrape = wait_for(address, "/metrics", admitted).await;
    for sample in [
        r#"pullproof_images{standing="restricted"} 1"#,
        r#"pullproof_call_added_seconds_count{kind="create"} 5"#,
        r#"pullproof_check_duration_seconds_count{reason="checked"} 1"#,
        "pullproof_proofs 2",
    ] {
        assert!(scrape.lines().any(|line| line == sample), "no {sample} in {scrape}");
    }
    assert!(!scrape.contains("tenant") && !scrape.contains("registry.test"), "{scrape}");

    let shipped = [
        include_str!("../../deploy/monitoring/alerts.yaml"),
        include_str!("../../deploy/monitoring/dashboard.json"),
    ];
    let words =
        shipped.iter().flat_map(|text| text.split(|c: char| !c.is_alphabetic() && c != '_'));
    // This daemon has no API server and no installer, and its log is not full.
    let absent = ["pullproof_api_up", "pullproof_audit_log_span_seconds", "pullproof_values"];
    for metric in words.filter(|word| word.starts_with("pullproof_") && !absent.contains(word)) {
        assert!(scrape.contains(&format!("\n{metric}")), "{metric} is not served");
    }
}

#[tokio::test]
async fn metrics_say_why_a_node_is_not_protected() {
    let mut node = node();
    node.daemon.config("policy: NeverVerify");
    let scrape = wait_for(start_with_metrics(&mut node).await, "/metrics", "# EOF").await;
    for sample in [
        "pullproof_protected 0",
        r#"pullproof_protection_gap{cause="never-verify"} 1"#,
        r#"pullproof_protection_gap{cause="mode-off"} 0"#,
    ] {
        assert!(scrape.lines().any(|line| line == sample), "no {sample} in {scrape}");
    }
}

#[tokio::test]
async fn readiness_follows_the_runtime() {
    let mut node = node();
    let address = start_with_metrics(&mut node).await;
    wait_for(address, "/readyz", "200 OK").await;
    node.runtime.stop().await;
    wait_for(address, "/readyz", "503").await;
    wait_for(address, "/healthz", "200 OK").await;
    node.runtime.start();
    wait_for(address, "/readyz", "200 OK").await;
}

#[tokio::test]
async fn a_log_that_rotates_its_lines_away_tells_how_far_back_it_goes() {
    let mut node = node();
    node.daemon.config("auditLogMaxSize: 2Ki\nauditLogMaxFiles: 2");
    let address = start_with_metrics(&mut node).await;
    let gauge = "\npullproof_audit_log_span_seconds ";
    assert!(!wait_for(address, "/metrics", "# EOF").await.contains(gauge));
    start_pods(&node, 0..30).await;
    wait_for(address, "/metrics", gauge).await;

    node.daemon.stop().await;
    let oldest = node.daemon.audit_log().with_added_extension("2");
    let line = serde_json::json!({ "time": "2020-01-01T00:00:00Z", "event": "admin" });
    std::fs::write(oldest, format!("{line}\n")).unwrap();
    node.daemon.config("auditLogMaxFiles: 2");
    let scrape = wait_for(start_with_metrics(&mut node).await, "/metrics", gauge).await;
    let span = scrape.split_once(gauge).unwrap().1.lines().next().unwrap();
    assert!(span.parse::<f64>().unwrap() > 365.0 * 86_400.0, "{span}");
}

#[tokio::test]
async fn a_held_node_says_so_in_the_series_that_the_alert_reads() {
    let mut node = node();
    node.daemon.set("--hold", "own");
    let address = start_with_metrics(&mut node).await;
    wait_for(address, "/metrics", "pullproof_protection_gap{cause=\"held\"} 1").await;
    wait_for(address, "/readyz", "503").await;
}

#[tokio::test]
async fn a_port_that_is_taken_stops_no_pod_and_is_served_once_it_is_free() {
    for is_held in [false, true] {
        let (mut node, squatter) = (node(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = squatter.local_addr().unwrap();
        if is_held {
            node.daemon.set("--hold", "own");
        }
        node.daemon.set("--metrics-address", address.to_string()).start().await;
        if !is_held {
            start_pods(&node, 0..1).await;
            assert!(node.daemon.ask(&["doctor"]).await.stdout.contains("cannot serve metrics"));
        }
        drop(squatter);
        wait_for(address, "/metrics", "pullproof_protected").await;
        assert!(!node.daemon.ask(&["status"]).await.stdout.contains("cannot serve metrics"));
    }
}
