//! Every CRI call gives the same answer through pullproof as from the runtime itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::support::wire::{Answer, Fields, exchange, number, stream_until, text};
use crate::support::{Image, Node, Registry, Scenario, cri, wait_until};

#[test]
fn calls_and_streams_are_the_same_as_without_pullproof() {
    Scenario::default().run(|node| {
        node.start_pullproof(&[]);
        let image = node.tenant("plain").push(&Registry::public(), "1");
        // The first life pulls the pause image, which later listings show.
        life_of_a_pod(&cri::runtime_socket(), &image);
        let direct = life_of_a_pod(&cri::runtime_socket(), &image);
        let proxied = life_of_a_pod(&std::env::var("PULLPROOF_SOCKET").unwrap(), &image);
        for (direct, proxied) in direct.iter().zip(&proxied) {
            assert_eq!(direct, proxied);
        }
        let succeeded = proxied.iter().filter(|(_, answer)| answer.is_ok()).count();
        for wanted in ["ListContainers", "ContainerStats", "ExecSync", "Attach", "RemoveImage"] {
            assert!(proxied.iter().any(|(method, it)| *method == wanted && it.is_ok()), "{wanted}");
        }
        eprintln!("{} calls compared, of which {succeeded} succeed", proxied.len());

        node.start_kubelet(Node::MANY_PULLS, &[]);
        kubectl_streams_work(node, &image);
    });
}

/// Calls every method of the API, and returns the answers without what differs from run to run.
fn life_of_a_pod(socket: &str, image: &Image) -> Vec<(&'static str, Result<Fields, String>)> {
    let mut answers = Vec::new();
    let mut call = |method: &'static str, request: &[u8]| -> Answer {
        let service = if method.contains("Image") { "ImageService" } else { "RuntimeService" };
        let answer = exchange(socket, &format!("{service}/{method}"), request);
        let is_measured = ["Stats", "Metrics", "FsInfo"].iter().any(|part| method.contains(part));
        let depth = if is_measured { 2 } else { usize::MAX };
        answers.push((
            method,
            answer.as_ref().map(|it| Fields::steady(it, depth)).map_err(Clone::clone),
        ));
        answer
    };
    let named = text(1, text(1, &image.name));
    let metadata = text(1, [text(1, "pod"), text(2, "uid"), text(3, "plain")].concat());
    let on_the_nodes_network = text(8, text(2, text(1, number(1, 2))));
    let sandbox = [metadata, text(3, "/var/log"), on_the_nodes_network].concat();
    let as_the_user_named_it = [text(1, &image.name), text(18, &image.name)].concat();
    let container =
        [text(1, text(1, "main")), text(2, as_the_user_named_it), text(11, "plain.log")].concat();

    call("PullImage", &[named.clone(), text(3, &sandbox)].concat()).unwrap();
    let pod = call("RunPodSandbox", &text(1, &sandbox)).unwrap().to_vec();
    let own =
        call("CreateContainer", &[pod.clone(), text(2, container), text(3, &sandbox)].concat())
            .unwrap()
            .to_vec();
    let (events_socket, container) = (socket.to_owned(), own.clone());
    let events = std::thread::spawn(move || last_events(&events_socket, &container));
    call("StartContainer", &own).unwrap();

    let exec = [own.clone(), text(2, "cat"), text(2, "/mark")].concat();
    for (methods, request) in [
        (
            "Version Status RuntimeConfig UpdateRuntimeConfig ImageFsInfo ListImages StreamImages",
            vec![],
        ),
        (
            "ListPodSandbox ListContainers StreamPodSandboxes StreamContainers NotInAnyVersion",
            vec![],
        ),
        (
            "ListContainerStats ListPodSandboxStats StreamContainerStats StreamPodSandboxStats",
            vec![],
        ),
        ("ListMetricDescriptors ListPodSandboxMetrics StreamPodSandboxMetrics", vec![]),
        (
            "PodSandboxStatus PodSandboxStats PortForward UpdatePodSandboxResources CheckpointPod",
            pod.clone(),
        ),
        ("ContainerStatus ContainerStats ReopenContainerLog CheckpointContainer", own.clone()),
        ("UpdateContainerResources", [own.clone(), text(2, number(3, 512))].concat()),
        ("ExecSync", exec.clone()),
        ("Exec", [exec, number(5, 1)].concat()),
        ("Attach", [own.clone(), number(4, 1)].concat()),
        ("ImageStatus", named.clone()),
        ("ContainerStatus StartContainer", text(1, "missing")),
        ("PullImage", text(1, text(1, format!("{}:missing", image.repository)))),
        ("StopContainer RemoveContainer", own),
        ("StopPodSandbox RemovePodSandbox", pod),
        ("RemoveImage ImageStatus", named),
    ] {
        methods.split(' ').for_each(|method| drop(call(method, &request)));
    }
    answers.push(("GetContainerEvents", events.join().unwrap()));
    answers
}

/// Of the container's stop and removal. Earlier ones may come before the stream opens.
fn last_events(socket: &str, container: &[u8]) -> Result<Fields, String> {
    let [stopped, deleted] = [2, 3].map(|kind| [container, &number(2, kind)].concat());
    let method = "RuntimeService/GetContainerEvents";
    let mut events = stream_until(socket, method, &[], |event| event.starts_with(&deleted))?;
    events.retain(|event| event.starts_with(&stopped) || event.starts_with(&deleted));
    Ok(Fields::Message(events.iter().map(|event| (0, Fields::steady(event, 2))).collect()))
}

fn kubectl_streams_work(node: &'static Node, image: &Image) {
    let tenant = node.tenant("streams");
    let script = "echo started; busybox nc -ll -p 8007 -e busybox echo served & read line; echo \"got $line\"; sleep 999";
    let pod = tenant.pod("pod", image).container("command", json!(["sh", "-c", script]));
    pod.container("stdin", json!(true)).create();
    let kubectl = |arguments: &[&str]| {
        let mut command = Command::new("kubectl");
        command.args(["--namespace", &tenant.namespace]).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    let output = |arguments: &[&str]| {
        String::from_utf8(kubectl(arguments).output().unwrap().stdout).unwrap()
    };
    wait_until("logs show the start", || output(&["logs", "pod"]) == "started\n");
    assert_eq!(output(&["exec", "pod", "--", "sh", "-c", "echo inside"]), "inside\n");

    let mut attach = kubectl(&["attach", "--stdin", "--quiet", "pod"]).spawn().unwrap();
    attach.stdin.as_ref().unwrap().write_all(b"this\n").unwrap();
    let mut lines = BufReader::new(attach.stdout.take().unwrap()).lines();
    let answer = std::thread::spawn(move || lines.next());
    wait_until("the attached container answers", || answer.is_finished());
    assert_eq!(answer.join().unwrap().unwrap().unwrap(), "got this");

    let mut forward = kubectl(&["port-forward", "pod", "7007:8007"]).spawn().unwrap();
    wait_until("the forwarded port answers", || {
        let Ok(mut port) = TcpStream::connect("127.0.0.1:7007") else { return false };
        port.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let mut answer = [0; 6];
        port.read_exact(&mut answer).is_ok() && answer == *b"served"
    });
    wait_until("the kubelet's stats have the pod", || {
        output(&["get", "--raw", "/api/v1/nodes/node/proxy/stats/summary"])
            .contains(&tenant.namespace)
    });
    for child in [&mut attach, &mut forward] {
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
