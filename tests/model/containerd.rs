//! containerd's own API, as far as the daemon uses it.

use std::collections::BTreeMap;
use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream::poll_fn;
use http_body_util::StreamBody;
use hyper::body::Frame;
use jiff::Timestamp;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

use super::caller::framed;
use super::names::{Name, spelled};
use super::pieces::Piece;
use super::world::World;
use crate::proto::containerd as wire;

const OWN_NAMESPACE: &str = "k8s.io";
const OTHER_NAMESPACE: &str = "moby";
const SNAPSHOTTER: &str = "overlayfs";

impl World {
    pub fn answer_as_containerd(
        &mut self,
        method: &str,
        namespace: &str,
        request: Bytes,
    ) -> Result<Vec<u8>, Status> {
        let name = wire::Named::decode(request.clone()).unwrap_or_default().name;
        let not_found = || Status::not_found(format!("{name}: not found"));
        let piece = || Piece::with_digest(&name).ok_or_else(not_found);
        Ok(match method {
            "Content/Info" if namespace != OWN_NAMESPACE => {
                let info = self.store.is_elsewhere(piece()?).then(wire::Content::default);
                wire::ContentInfoResponse { info: Some(info.ok_or_else(not_found)?) }
                    .encode_to_vec()
            }
            "Content/Info" => {
                let info = Some(self.describe_blob(piece()?).ok_or_else(not_found)?);
                wire::ContentInfoResponse { info }.encode_to_vec()
            }
            "Content/Read" => {
                let data = match Some(piece()?).filter(|it| self.store.blobs.contains_key(it)) {
                    Some(Piece::Manifest(of)) => of.bytes().manifest(),
                    Some(Piece::Config(of)) => of.bytes().config(),
                    _ => return Err(not_found()),
                };
                wire::ReadContentResponse { data: data.into() }.encode_to_vec()
            }
            "Snapshots/Stat" => {
                let key = wire::StatSnapshotRequest::decode(request).unwrap().key;
                let unpacked = self.store.snapshots.keys().find(|layer| layer.chain_id() == key);
                let parent = match self.containers.get(&key) {
                    Some(container) => Some(container.footing.layers()[1]),
                    None => unpacked.ok_or_else(not_found)?.parent(),
                };
                let parent = parent.map_or("", |layer| layer.chain_id()).into();
                wire::StatSnapshotResponse { info: Some(wire::Snapshot { parent }) }.encode_to_vec()
            }
            "Containers/Get" => {
                self.containers.get(&name).ok_or_else(not_found)?;
                let container =
                    wire::Container { snapshotter: SNAPSHOTTER.into(), snapshot_key: name };
                wire::GetContainerResponse { container: Some(container) }.encode_to_vec()
            }
            "Images/Get" => {
                let found = self.store.targets.get(&Name::parse(&name));
                let (content, created) = *found.ok_or_else(not_found)?;
                let target = Some(wire::Descriptor {
                    media_type: "application/vnd.oci.image.manifest.v1+json".into(),
                    digest: Piece::Manifest(content).digest().into(),
                    ..Default::default()
                });
                let image = Some(wire::Image { name, target, created_at: time(created) });
                wire::GetImageResponse { image }.encode_to_vec()
            }
            "Images/Delete" => {
                self.remove_name_for_daemon(Name::parse(&name));
                Vec::new()
            }
            "Namespaces/List" => listing([OWN_NAMESPACE, OTHER_NAMESPACE]),
            "Leases/List" => listing(self.store.leases.keys()),
            "Leases/Create" => {
                self.store.leases.insert(name, None);
                Vec::new()
            }
            "Leases/Delete" => {
                self.store.leases.remove(&name).ok_or_else(not_found)?;
                if self.setup.discards_layers {
                    self.collect_garbage();
                }
                Vec::new()
            }
            _ => return Err(Status::unimplemented(method)),
        })
    }

    /// An event for each new name.
    pub fn subscribe(&mut self) -> Body {
        let (sender, mut names) = tokio::sync::mpsc::unbounded_channel();
        self.store.subscribers.push(sender);
        let frame = |name: Name| {
            let event = Some(wire::Event { value: Some(wire::Named { name: name.text() }) });
            Ok::<_, Infallible>(Frame::data(framed(&wire::Envelope { event }.encode_to_vec())))
        };
        Body::new(StreamBody::new(poll_fn(move |cx| names.poll_recv(cx).map(|it| it.map(frame)))))
    }

    fn describe_blob(&self, piece: Piece) -> Option<wire::Content> {
        let (blob, mut labels) = (self.store.blobs.get(&piece)?, BTreeMap::<_, String>::new());
        for source in blob.sources.iter().copied().map(spelled) {
            let (host, path) = source.split_once('/').unwrap();
            let without_port = host.split(':').next().unwrap();
            let paths = labels.entry(format!("containerd.io/distribution.source.{without_port}"));
            paths.and_modify(|paths| *paths += &format!(",{path}")).or_insert(path.into());
        }
        labels.extend(match piece {
            Piece::Config(of) if blob.is_unpacked => {
                let key = format!("containerd.io/gc.ref.snapshot.{SNAPSHOTTER}");
                Some((key, of.layers()[1].chain_id().into()))
            }
            Piece::Layer(layer) if blob.is_unpacked => {
                Some(("containerd.io/uncompressed".into(), layer.diff_id().into()))
            }
            _ => None,
        });
        Some(wire::Content { created_at: time(blob.created), labels })
    }

    fn remove_name_for_daemon(&mut self, name: Name) {
        self.note(format_args!("    the daemon removes the name {name:?}"));
        self.figures.count("names removed by the daemon");
        if self.settings.only_audits {
            self.promise_broken("audit mode changed the store");
        }
        self.store.remove_name(name);
    }
}

fn listing(names: impl IntoIterator<Item = impl ToString>) -> Vec<u8> {
    let items = names.into_iter().map(|name| wire::Named { name: name.to_string() }).collect();
    wire::Listing { items }.encode_to_vec()
}

fn time(time: Timestamp) -> Option<wire::Time> {
    Some(wire::Time { seconds: time.as_second(), nanos: time.subsec_nanosecond() })
}
