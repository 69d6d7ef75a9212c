//! Three packages: the first, a newer one, and a yet newer one whose program exits at once.

use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use std::process::Command;

use crate::harness::{Cluster, Ran, run, static_binary};
use crate::node::NODE;

pub fn copy_to_the_node(cluster: &Cluster) {
    let program = cluster.file("pullproof");
    std::fs::copy(static_binary(), &program).unwrap();
    let pack = |version: &str, contents: &str| {
        let deb = cluster.file("package.deb");
        let settings = [("COMPRESSION", "none"), ("VERSION", version), ("MANUAL_FROM", &program)];
        run(Command::new("packaging/deb").envs(settings).args([contents, &deb])).exits(0);
        deb
    };
    let copy = |name, deb: String| cluster.copy_to(NODE, &deb, &format!("/root/{name}.deb"));

    copy("first", env::var("PACKAGE").unwrap_or_else(|_| pack("899", &program)));
    // A byte more makes it another program.
    OpenOptions::new().append(true).open(&program).unwrap().write_all(b"\n").unwrap();
    copy("newer", env::var("NEWER_PACKAGE").unwrap_or_else(|_| pack("900", &program)));
    copy("broken", pack("901", "/usr/bin/false"));
}

/// The node's package database is empty, so it knows of no libc.
pub fn install(cluster: &Cluster, name: &str) -> Ran {
    cluster.sh(&format!("dpkg --force-depends --install /root/{name}.deb"))
}
