//! The files with which each kind of node starts its kubelet.

use super::tree::Tree;

pub const KUBEADM_DROP_IN: &str = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const OWN_UNIT: &str = "/etc/systemd/system/kubelet.service";

pub fn all() -> Vec<Tree> {
    vec![before_join(), kubeadm(), crio(), nodeadm(), by_hand(), k3s(""), rke2()]
}

/// The packages are there, and `kubeadm join` is yet to run.
pub fn before_join() -> Tree {
    Tree::new()
        .with_link("/lib", "usr/lib")
        .with_link("/var/run", "/run")
        .with("/usr/local/bin/crictl", "")
        .with("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n")
        .with(
            KUBEADM_DROP_IN,
            r#"[Service]
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml --v 2"
# kubeadm writes this one.
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"#,
        )
}

pub fn kubeadm() -> Tree {
    let endpoint = "containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock\n";
    before_join()
        .with(KUBEADM_FLAGS, "KUBELET_KUBEADM_ARGS=\"\"\n")
        .with(KUBELET_CONFIG, &format!("kind: KubeletConfiguration\n{endpoint}"))
        .with("/var/lib/kubelet/instance-config.yaml", endpoint)
}

/// As kubeadm left it before 1.34, with the endpoint in a flag.
pub fn crio() -> Tree {
    let flag = "--container-runtime-endpoint=unix:///var/run/crio/crio.sock";
    before_join()
        .with(KUBEADM_FLAGS, &format!("KUBELET_KUBEADM_ARGS=\"{flag} --node-ip=10.0.0.1\"\n"))
        .with(KUBELET_CONFIG, "containerRuntimeEndpoint: \"\"\n")
}

pub fn nodeadm() -> Tree {
    let folder = "/etc/kubernetes/kubelet";
    let arguments = format!("--config={folder}/config.json --config-dir={folder}/config.json.d");
    Tree::new()
        .with(
            OWN_UNIT,
            "[Service]\nEnvironmentFile=/etc/eks/kubelet/environment\n\
             ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n",
        )
        .with("/etc/eks/kubelet/environment", &format!("NODEADM_KUBELET_ARGS=\"{arguments}\""))
        .with(
            &format!("{folder}/config.json"),
            "{\n\t\"containerRuntimeEndpoint\": \"unix:///run/containerd/containerd.sock\"\n}",
        )
}

pub fn by_hand() -> Tree {
    Tree::new().with(
        OWN_UNIT,
        "[Service]\r\n# Ours.\r\nExecStart=/opt/bin/kubelet \\\r\n  # Not the default one.\r\n  \
         --container-runtime-endpoint unix:///run/other.sock \\\r\n  --v=2\r\nRestart=always",
    )
}

pub fn k3s(arguments: &str) -> Tree {
    let command = format!("ExecStart=/usr/local/bin/k3s \\\n    agent \\\n{arguments}\n");
    Tree::new()
        .with("/etc/systemd/system/k3s-agent.service", &format!("[Service]\n{command}Nice=0\n"))
        .with("/etc/rancher/k3s/config.yaml", "kubelet-arg:\n  - max-pods=200\n")
}

/// Its package has both units, and the operator enables one.
pub fn rke2() -> Tree {
    let path = |role| format!("/usr/local/lib/systemd/system/rke2-{role}.service");
    let unit = |role| format!("[Service]\nExecStart=/usr/local/bin/rke2 {role}\n");
    Tree::new()
        .with(&path("server"), &unit("server"))
        .with(&path("agent"), &unit("agent"))
        .with_link("/etc/systemd/system/multi-user.target.wants/rke2-agent.service", path("agent"))
}
