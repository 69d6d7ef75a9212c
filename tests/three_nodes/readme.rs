//! The README's `helm` and `kubectl pullproof` commands, in its order.

use crate::harness::{CONTROL_PLANE, Cluster, PRIVATE_IMAGE};
use crate::page::Page;

pub fn its_commands_work(cluster: &Cluster) {
    let values = cluster.values_for_an_install();
    for words in Page::at("README.md").commands() {
        let line = shlex::try_join(words.iter().map(String::as_str))
            .unwrap()
            .replace("registry.example/pullproof", &format!("{CONTROL_PLANE}:5001/pullproof"))
            .replace("registry.example/shop/web:1.4", PRIVATE_IMAGE)
            .replace("--secret registry", "--secret login");
        if let Some(line) = line.strip_prefix("kubectl pullproof ") {
            cluster.plugin(line).exits(0);
        } else if let Some(line) = line.strip_prefix("helm install ") {
            cluster.helm(&format!("install {line} --values {values}")).exits(0);
        } else if let Some(line) = line.strip_prefix("helm ") {
            cluster.helm(line).exits(0);
        }
    }
    cluster.assert_stock(&crate::NODES);
}
