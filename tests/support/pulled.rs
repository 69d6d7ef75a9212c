//! The starting point of most tests.

use super::{Content, Credentials, Flavour, Node, Pod, Pushed};

/// A node on which `owner` has pulled a private image whose user is 1234.
pub struct Pulled {
    pub node: Node,
    pub alice: Credentials,
    pub app: Pushed,
    pub owner: Pod,
}

impl Pulled {
    pub async fn new() -> Self {
        Self::on(Node::new(Flavour::Containerd, 34)).await
    }

    pub async fn with_config(yaml: &str) -> Self {
        let mut node = Node::new(Flavour::Containerd, 34);
        node.daemon.config(yaml);
        Self::on(node).await
    }

    pub async fn on(mut node: Node) -> Self {
        node.daemon.start().await;
        let alice = node.registry.user("alice", "alice-secret");
        let app = node.registry.push("team/app:v1", &app_content());
        let owner = Pod::new("owner", &app.name).credentials(&alice);
        assert_eq!(node.kubelet.start(&owner).await.unwrap().user, "1234");
        node.runtime.clear_log();
        Self { node, alice, app, owner }
    }

    pub fn pod(&self, name: &str) -> Pod {
        Pod::new(name, &self.app.name)
    }

    pub async fn runs(&self, pod: &Pod) -> bool {
        runs(&self.node, pod).await
    }

    /// The names that the runtime was asked to pull since the owner started.
    pub fn pulled_names(&self) -> Vec<String> {
        self.node.runtime.pulls().into_iter().map(|pull| pull.image.unwrap().image).collect()
    }
}

pub fn app_content() -> Content {
    Content::new("app").user("1234")
}

pub async fn runs(node: &Node, pod: &Pod) -> bool {
    node.kubelet.start_with_retries(pod).await.is_ok()
}
