//! The chart's values, and the record of the changes that its nodes have made.

use std::fs;
use std::process::Command;

use crate::harness::{Cluster, eventually, run};
use crate::node::{Node, STARTUP_TAINT};

pub struct Fleet {
    pub cluster: Cluster,
}

impl Fleet {
    /// The installers do not run yet.
    pub fn start() -> Self {
        let fleet = Self { cluster: Cluster::without_nodes() };
        fleet.apply_chart();
        fleet.sign_in_as_installer();
        fleet.set_config("mode: audit");
        for node in fleet.nodes() {
            node.join("another");
        }
        fleet
    }

    /// So that a step sees only what it has caused.
    pub fn with_logs_cleared(&self) -> &Self {
        fs::write(self.cluster.file("events"), "").unwrap();
        for node in self.nodes() {
            node.clear_log();
        }
        self
    }

    pub fn node(&self, name: &'static str) -> Node<'_> {
        Node { fleet: self, name }
    }

    pub fn nodes(&self) -> [Node<'_>; 3] {
        ["a", "b", "c"].map(|name| self.node(name))
    }

    pub fn set_config(&self, config: &str) {
        self.set_values("present", config);
    }

    pub fn set_values(&self, state: &str, config: &str) {
        self.lay_out(&format!("set_values {state} \"{config}\""));
    }

    /// Calls a function of `stand-in-nodes.sh`.
    pub fn lay_out(&self, call: &str) {
        let script = "ROOT=$PWD; source tests/turns/stand-in-nodes.sh; cd $CLUSTER";
        self.cluster.inside(&format!("bash -ec '{script}; {call}'")).exits(0);
    }

    pub fn set_on_all(&self, file: &str) {
        self.nodes().iter().for_each(|node| node.set(file));
    }

    pub fn clear_on_all(&self, file: &str) {
        self.nodes().iter().for_each(|node| node.clear(file));
    }

    pub fn start_installers(&self) {
        self.nodes().iter().for_each(Node::start_installer);
    }

    /// The node that changes first, and the others.
    #[track_caller]
    pub fn await_first_turn(&self) -> (Node<'_>, [Node<'_>; 2]) {
        eventually("a node takes its turn", || !self.starts().is_empty());
        let (mut nodes, first) = (self.nodes(), &self.starts()[0]);
        nodes.sort_by_key(|node| node.name != first);
        let [first, rest @ ..] = nodes;
        (first, rest)
    }

    /// The nodes that have begun a change, in order.
    pub fn starts(&self) -> Vec<String> {
        let starts = self.events().into_iter().filter(|event| event.starts_with("start "));
        starts.map(|event| event.rsplit(' ').next().unwrap().into()).collect()
    }

    /// How many changes were under way after each start and each end.
    pub fn overlaps(&self) -> Vec<i32> {
        let count = |now: &mut i32, event: String| {
            *now += if event.starts_with("start ") { 1 } else { -1 };
            Some(*now)
        };
        self.events().into_iter().scan(0, count).collect()
    }

    #[track_caller]
    pub fn assert_one_at_a_time(&self) {
        assert_eq!(self.overlaps().into_iter().max(), Some(1), "{:?}", self.events());
    }

    fn events(&self) -> Vec<String> {
        fs::read_to_string(self.cluster.file("events")).unwrap().lines().map(Into::into).collect()
    }

    fn apply_chart(&self) {
        let mut render = Command::new("deploy/helm/render");
        render.arg(format!("--set=startupTaint={STARTUP_TAINT}"));
        for name in ["daemonset", "orders", "rbac", "reader", "roles"] {
            render.arg(format!("--show-only=templates/{name}.yaml"));
        }
        let chart = self.cluster.file("chart.yaml");
        fs::write(&chart, run(&mut render).output()).unwrap();
        self.cluster.kubectl(&format!("apply -f {chart}")).exits(0);
    }

    fn sign_in_as_installer(&self) {
        let (cluster, kubeconfig) = (&self.cluster, self.cluster.file("installer.conf"));
        fs::copy(cluster.file("admin.conf"), &kubeconfig).unwrap();
        let token = cluster.kubectl("-n kube-system create token pullproof").output();
        for change in [
            &format!("set-credentials installer --token {token}"),
            "set-context --current --user installer --namespace kube-system",
        ] {
            cluster.kubectl(&format!("--kubeconfig {kubeconfig} config {change}")).exits(0);
        }
    }
}
