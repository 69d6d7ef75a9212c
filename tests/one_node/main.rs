//! The chart and the package on one node that has its own systemd, containerd and kubelet.

mod chart;
#[path = "../harness/mod.rs"]
mod harness;
mod node;
mod package;
