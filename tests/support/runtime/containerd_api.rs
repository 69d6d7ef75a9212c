//! The calls of containerd's own API that tell what lies under an image or a container.

use prost::Message;
use tonic::Status;

use super::super::cri::Map;
use super::super::grpc;
use super::Runtime;
use super::service::State;

/// Field 1 of every request, and field 2 of the one for a snapshot.
#[derive(Clone, PartialEq, Message)]
struct Request {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    key: String,
}

#[derive(Clone, PartialEq, Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    info: Option<Info>,
}

#[derive(Clone, PartialEq, Message)]
struct Info {
    #[prost(string, tag = "2")]
    parent: String,
    #[prost(btree_map = "string, string", tag = "5")]
    labels: Map,
    #[prost(string, tag = "6")]
    snapshotter: String,
    #[prost(string, tag = "7")]
    snapshot_key: String,
}

impl Runtime {
    pub(super) fn serve_containerds_api(&self) {
        self.serve_own_api("content.v1.Content/Info", |state, request| {
            let image = state.images.find(&request.name)?;
            let keys = [
                (!image.content.stays_packed).then_some("containerd.io/gc.ref.snapshot.overlayfs"),
                image.was_fetched.then_some("containerd.io/distribution.source.registry.test"),
            ];
            let labels = keys.into_iter().flatten().map(|key| (key.into(), "".into())).collect();
            Some(Info { labels, ..Info::default() })
        });
        self.serve_own_api("containers.v1.Containers/Get", |_, request| {
            let (snapshotter, snapshot_key) = ("overlayfs".into(), request.name);
            Some(Info { snapshotter, snapshot_key, ..Info::default() })
        });
        self.serve_own_api("snapshots.v1.Snapshots/Stat", |state, request| {
            if let Some(it) = state.containers.iter().find(|it| it.listed.id == request.key) {
                return Some(Info { parent: it.chain_id.clone(), ..Info::default() });
            }
            let has_parent = state.layers.has_parent(&request.key)?;
            let parent = if has_parent { "another" } else { "" }.to_owned();
            (request.name == "overlayfs").then(|| Info { parent, ..Info::default() })
        });
    }

    fn serve_own_api(&self, method: &str, answer: fn(&State, Request) -> Option<Info>) {
        let shared = std::sync::Arc::downgrade(&self.shared);
        self.handle(&format!("/containerd.services.{method}"), move |mut exchange| {
            let shared = shared.upgrade().unwrap();
            async move {
                assert_eq!(exchange.request.headers()["containerd-namespace"], "k8s.io");
                let body = exchange.body().await.unwrap().data;
                let request = Request::decode(grpc::unframe(&body).unwrap()).unwrap();
                let info = answer(&shared.state.lock(), request);
                let reply = info.map(|info| Response { info: Some(info) }.encode_to_vec());
                exchange.reply(reply.as_deref().ok_or(Status::not_found(""))).ok();
            }
        });
    }
}
