use std::fs;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const PROVIDERS: &str = "providers:\n- name: ecr\n  matchImages: ['*.ecr.example']\n";

struct Node(TempDir);

impl Node {
    fn with(files: &[(&str, &str)]) -> Self {
        let node = Self(TempDir::new().unwrap());
        files.iter().for_each(|(path, content)| node.write(path, content));
        node
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn kubelet(&self, arguments: &str) -> Kubelet {
        self.run(Program::Kubelet, "/usr/bin/kubelet", arguments)
    }

    fn run(&self, program: Program, binary: &str, arguments: &str) -> Kubelet {
        let process = Process {
            command: arguments.split_whitespace().map(str::to_owned).collect(),
            binary: Some(binary.into()),
            cwd: "/srv".into(),
            environment: crate::process::Environment::parse("HOME=/root"),
        };
        Kubelet::of_process(1, program, &process, self.0.path())
    }
}

fn provider(kubelet: &Kubelet, repository: &str) -> ProviderMatch {
    kubelet.provider_match(&repository.parse().unwrap())
}

#[test]
fn a_bare_kubelet_has_the_defaults() {
    let kubelet = Node::with(&[]).kubelet("");
    let limits = PullLimits { qps: 5.0, burst: 10, serial: true, max_parallel: None };
    assert_eq!(kubelet.pull_limits, limits);
    assert_eq!(provider(&kubelet, "a.ecr.example/app"), ProviderMatch::None);
    assert_eq!((kubelet.node_name, kubelet.kubeconfig), (None, None));
}

#[test]
fn its_own_check_follows_its_version_its_gates_and_its_policy() {
    use PreloadPolicy::{AlwaysVerify, NeverVerifyPreloadedImages as Usual};
    let (gate, key) = ("KubeletEnsureSecretPulledImages", "imagePullCredentialsVerificationPolicy");
    for (version, flag, file, expected) in [
        ("1.34", "", "", None),
        ("1.35", "", "", Some(Usual)),
        ("1.36", "", "KEY: AlwaysVerify", Some(AlwaysVerify)),
        ("1.36", "GATE=true", "KEY: NeverVerify", None),
        ("1.36", "", "featureGates: {GATE: false}", None),
        ("1.36", "AllBeta=false", "", None),
        ("1.36", "AllBeta=false,GATE=1", "featureGates: {GATE: false}", Some(Usual)),
        ("1.33", "AllAlpha=true", "", Some(Usual)),
        ("1.32", "AllAlpha=true", "", None),
    ] {
        let [flag, text] = [flag, file].map(|it| it.replace("GATE", gate).replace("KEY", key));
        let node = Node::with(&[("k.yaml", &text)]);
        let kubelet = node.kubelet(&format!("--config=/k.yaml --feature-gates={flag}"));
        let kubelet = Kubelet { version: version.parse().ok(), ..kubelet };
        assert_eq!(kubelet.own_check(), expected, "{version} {flag} {file}");
    }
}

#[test]
fn flags_are_read_in_every_spelling() {
    let node = Node::with(&[]);
    let kubelet = node.kubelet(
        "-v 2 --kubeconfig=/old --rotate-certificates --kubeconfig node.conf --registry_qps=0 \
         --hostname-override Node-1 --serialize-image-pulls=False --registry-burst 3",
    );
    assert_eq!(kubelet.kubeconfig, Some(node.path("srv/node.conf")));
    assert_eq!(kubelet.node_name.as_deref(), Some("node-1"));
    let limits = PullLimits { qps: 0.0, burst: 3, serial: false, max_parallel: None };
    assert_eq!(kubelet.pull_limits, limits);
}

#[test]
fn flags_beat_drop_ins_which_beat_the_file() {
    let node = Node::with(&[
        ("etc/k.yaml", "registryPullQPS: 1\nregistryBurst: 1\nserializeImagePulls: false"),
        ("etc/k.d/10.conf", "registryPullQPS: 2\nregistryBurst: 2\nmaxParallelImagePulls: 2"),
        ("etc/k.d/20/inner.conf", "registryBurst: 3\nmaxParallelImagePulls: null"),
        ("etc/k.d/20.conf", "registryBurst: 4"),
        ("etc/k.d/30.conf.bak", "registryBurst: 5"),
        ("etc/k.d/40.conf", "# nothing yet\n"),
    ]);
    let kubelet = node.kubelet("--registry-qps=9 --config=/etc/k.yaml --config-dir=/etc/k.d");
    let limits = PullLimits { qps: 9.0, burst: 4, serial: false, max_parallel: None };
    assert_eq!(kubelet.pull_limits, limits);
}

#[test]
fn the_file_may_be_yaml_or_json_from_any_editor() {
    for config in [
        "registryBurst: 0\nmaxParallelImagePulls: 4",
        "\u{feff}# ours\r\n---\r\nmaxParallelImagePulls: 4 # four\r\n",
        "\u{feff}{\r\n\t\"maxParallelImagePulls\":4\r\n}\r\n",
        "maxParallelImagePulls: 1\nmaxParallelImagePulls: 4\nserializeImagePulls: no\n---\na: b",
    ] {
        let limits = Node::with(&[("srv/k", config)]).kubelet("--config k").pull_limits;
        let expected = PullLimits { serial: false, max_parallel: Some(4), ..PullLimits::default() };
        assert_eq!(limits, expected, "{config:?}");
    }
}

#[test]
fn an_unreadable_file_leaves_the_flags() {
    let node = Node::with(&[("k", "[")]);
    let kubelet = node.kubelet("--config=/k --kubeconfig=/node.conf --registry-qps=7");
    assert_eq!((kubelet.kubeconfig, kubelet.pull_limits.qps), (Some(node.path("node.conf")), 7.0));
}

#[test]
fn one_provider_that_takes_the_pods_token_outweighs_the_others() {
    let with_token =
        r#"{"providers": [{"matchImages": ["b.ecr.example"], "tokenAttributes": {}}]}"#;
    let node = Node::with(&[("p/a.yml", PROVIDERS), ("p/b.json", with_token), ("p/README", "[")]);
    let kubelet = node.kubelet("--image-credential-provider-config=/p");
    assert_eq!(provider(&kubelet, "a.ecr.example/app"), ProviderMatch::Node);
    assert_eq!(provider(&kubelet, "b.ecr.example/app"), ProviderMatch::ServiceAccountToken);
    assert_eq!(provider(&kubelet, "r.example/app"), ProviderMatch::None);
}

#[test]
fn providers_that_we_cannot_all_read_are_unknown() {
    let node = Node::with(&[("p/a.yaml", PROVIDERS), ("p/b.yaml", "providers: 3")]);
    for (path, expected) in [
        ("/p/a.yaml", ProviderMatch::Node),
        ("/p", ProviderMatch::Unknown),
        ("/missing", ProviderMatch::Unknown),
    ] {
        let kubelet = node.kubelet(&format!("--image-credential-provider-config {path}"));
        assert_eq!(provider(&kubelet, "a.ecr.example/app"), expected, "{path}");
    }
}

#[test]
fn the_nodes_docker_config_is_the_first_good_one_on_the_kubelets_path() {
    let node = Node::with(&[]);
    let kubelet = node.kubelet("--root-dir=/data");
    let passwords = || Vec::from_iter(kubelet.node_keyring().all().map(|c| c.password().to_vec()));
    assert!(passwords().is_empty());
    for path in [
        ".dockercfg",
        "root/.dockercfg",
        "data/.dockercfg",
        ".docker/config.json",
        "root/.docker/config.json",
        "srv/config.json",
        "data/config.json",
    ] {
        let map = format!(r#"{{"r.example": {{"password": "{path}"}}}}"#);
        let is_bare = path.ends_with(".dockercfg");
        node.write(path, &if is_bare { map } else { format!(r#"{{"auths": {map}}}"#) });
        assert_eq!(passwords(), [path.as_bytes()]);
    }
    assert!(Arc::ptr_eq(&kubelet.node_keyring(), &kubelet.node_keyring()));
    node.write("data/config.json", "broken");
    assert_eq!(passwords(), [b"srv/config.json"]);
    node.write("data/config.json", "{}");
    assert!(passwords().is_empty());
}

#[test]
fn k3s_keeps_its_kubelets_files_in_fixed_places() {
    let node = Node::with(&[
        ("var/lib/rancher/credentialprovider/config.yaml", PROVIDERS),
        ("opt/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", "maxParallelImagePulls: 3"),
        ("etc/rancher/k3s/config.yaml", "node-name: edge\nkubelet-arg: registry-qps=7"),
        ("etc/rancher/k3s/config.yaml.d/a.yaml", "kubelet-arg+:\n- --registry-burst=8"),
    ]);
    let kubelet = node.run(Program::K3s, "/opt/k3s/data/0a1b/bin/k3s", "");
    assert_eq!(kubelet.kubeconfig, Some(node.path("opt/k3s/agent/kubelet.kubeconfig")));
    assert_eq!(kubelet.node_name.as_deref(), Some("edge"));
    let limits = PullLimits { qps: 7.0, burst: 8, serial: false, max_parallel: Some(3) };
    assert_eq!(kubelet.pull_limits, limits);
    assert_eq!(provider(&kubelet, "a.ecr.example/app"), ProviderMatch::Node);
}

#[test]
fn an_unconfigured_k3s_pulls_in_parallel_and_has_no_providers() {
    let node = Node::with(&[]);
    let kubelet = node.run(Program::K3s, "/usr/local/bin/k3s", "server");
    assert_eq!(kubelet.kubeconfig, Some(node.path("var/lib/rancher/k3s/agent/kubelet.kubeconfig")));
    assert!(!kubelet.pull_limits.serial);
    assert_eq!(provider(&kubelet, "a.ecr.example/app"), ProviderMatch::None);
}

#[tokio::test]
async fn a_running_process_is_believed_only_under_the_right_name_and_user() {
    let node = Node::with(&[]);
    let mut child = tokio::process::Command::new("sh")
        .arg0("kubelet")
        .args(["-c", "echo; read line", "--kubeconfig", "node.conf"])
        .current_dir(node.0.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    let (pid, uid) = (child.id().unwrap() as i32, rustix::process::geteuid().as_raw());

    let kubelet = Kubelet::identify(pid, uid).await.unwrap();
    assert_eq!(kubelet.kubeconfig, Some(node.0.path().canonicalize().unwrap().join("node.conf")));
    assert_eq!((kubelet.pid, kubelet.version), (pid, None));
    assert!(Kubelet::identify(pid, uid + 1).await.is_none());
    assert!(Kubelet::identify(std::process::id() as i32, uid).await.is_none());
    child.kill().await.unwrap();
    assert!(Kubelet::identify(pid, uid).await.is_none());
}
