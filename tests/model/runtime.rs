//! containerd or CRI-O, on the virtual clock.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use serde_json::json;
use tokio::time::sleep;
use tonic::Status;
use tonic::body::Body;

use super::caller::{CALL_NUMBER, framed};
use super::downloads::Mishap;
use super::fakes::registry::Refusal;
use super::fakes::runtime::{Flavour, images};
use super::history::{Health, millis, seconds};
use super::names::{BORROWER, Content, FORGED, Name, OWN, login_in, spelled};
use super::registries::NOT_FOUND;
use super::safety::Ending;
use super::world::{FIRST_KUBELET, InFlight, Shared, World};
use crate::proto::cri;

const HANG: Duration = seconds(40);

pub async fn serve(world: Shared, request: Request<Body>) -> Result<Response<Body>, Infallible> {
    let (_in_flight, began) = (InFlight::new(&world), world.get().now);
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap());
    let (service, method) = head.uri.path().rsplit_once('/').unwrap();
    let call = header(CALL_NUMBER).map(|number| number.parse::<u64>().unwrap());
    let Ok(body) = body.collect().await else { return Ok(Status::cancelled("").into_http()) };
    let request = body.to_bytes().slice(5..);

    dawdle(&world).await;
    let answer = if world.get().fails() {
        Err(Status::unavailable("the runtime is busy"))
    } else if method == "PullImage" {
        pull(&world, decode(request), header("containerd-lease"), call.is_none(), began).await
    } else if method == "Subscribe" {
        return Ok(Response::new(world.get().subscribe()));
    } else {
        let answer = match header("containerd-namespace") {
            Some(namespace) => {
                let method = format!("{}/{method}", service.rsplit('.').next().unwrap());
                world.get().answer_as_containerd(&method, namespace, request)
            }
            None => world.get().answer(method, request),
        };
        dawdle(&world).await;
        answer
    };

    let mut world = world.get();
    world.note_askers();
    world.note_traffic();
    let answer = answer.map(Bytes::from);
    let noted = (answer.clone().map_err(|e| e.message().to_owned()), world.now - began);
    world.answers.extend(call.map(|number| (number, noted)));
    Ok(answer.map_or_else(Status::into_http, |message| {
        let trailers = [(Status::GRPC_STATUS, 0.into())].into_iter().collect();
        Response::new(Body::new(
            Full::new(framed(&message)).with_trailers(async { Some(Ok(trailers)) }),
        ))
    }))
}

async fn dawdle(world: &Shared) {
    let delay = {
        let mut world = world.get();
        if world.is_flaky { world.dice.pick(&[0, 0, 0, 30, 300, 1400]) } else { 0 }
    };
    if delay > 0 {
        sleep(millis(delay)).await;
    }
}

async fn pull(
    shared: &Shared,
    request: cri::PullImageRequest,
    lease: Option<&str>,
    is_check: bool,
    began: Duration,
) -> Result<Vec<u8>, Status> {
    let (name, login) =
        (Name::parse(&request.image.unwrap().image), login_in(request.auth.as_ref()));
    let latency = {
        let mut world = shared.get();
        world.figures.count(if is_check { "checks" } else { "forwarded pulls" });
        world.logins_sent.push(login);
        if world.registries.health != Health::Up {
            world.outage_until = world.now + HANG * 2;
        }
        if is_check && !matches!(name, Name::Digest(..)) {
            world.promise_broken(format_args!("a check of {name:?} can move a tag"));
        }
        let usual = millis(world.dice.pick(&[20, 20, 20, 2000]));
        if world.registries.health == Health::Hanging { HANG } else { usual }
    };
    sleep(latency).await;

    let (content, is_served, mut unfinished, number) = {
        let mut world = shared.get();
        let (answer, now) = (world.resolve(login, name), world.now);
        let who = if is_check { "checks" } else { "pulls" };
        world.note(format_args!("    {login:?} {who} {name:?}: {answer:?}"));
        let is_denied = matches!(answer, Err(Refusal::Http(code)) if code.as_u16() != 404);
        if let (true, Name::Digest(repository, content)) = (is_denied && is_check, name) {
            world.safety.ends(Ending::Denied((login, repository, content)), now);
        }
        if let (true, Name::Digest(repository, content)) = (is_check, name)
            && answer == Err(NOT_FOUND)
            && world.registries.answer(login, Name::Tag(repository)).is_ok()
        {
            world.safety.offered_another_image((login, repository, content), began, now);
        }
        let (content, is_held) = answer.map_err(|refusal| world.pull_error(name, refusal))?;
        let is_served = world.registries.serves(login, name).is_some();
        if let Some(leased) = lease.and_then(|id| world.store.leases.get_mut(id)) {
            *leased = Some(content);
        }
        let number = world.begin_download(name, content, is_held);
        let stops_on_cancel = world.dice.one_in(2);
        (content, is_served, Unfinished(stops_on_cancel.then_some((shared, number))), number)
    };
    let outcome = outcome_of(shared, number).await;
    unfinished.0 = None;
    outcome.map_err(|mishap| shared.get().download_error(name, mishap))?;
    dawdle(shared).await;

    let mut world = shared.get();
    if world.fails() {
        world.note("    the pull stored its image and then failed");
        return Err(Status::unknown("failed to update image store"));
    }
    let (repository, now) = (name.repository().unwrap(), world.now);
    // The daemon may put its own question to the registry now.
    let is_served =
        is_served || world.registries.serves(login, Name::Digest(repository, content)).is_some();
    if repository == BORROWER && content != OWN {
        world.figures.count(match content {
            FORGED => "pulls of borrowed layers",
            _ => "pulls by a borrowed digest",
        });
        world.safety.borrowed((login, repository, content), began, now);
    } else if is_served || !world.settings.verifies_directly {
        world.safety.pulled((login, repository, content), began, now, !is_served);
    } else {
        world.figures.count("pulls that only the mirror allowed, with verify: direct");
    }
    let image_ref = match world.setup.is_crio {
        true => Name::Digest(repository, content).text(),
        false => Name::Id(content).text(),
    };
    Ok(cri::PullImageResponse { image_ref }.encode_to_vec())
}

async fn outcome_of(shared: &Shared, number: u64) -> Result<(), Mishap> {
    loop {
        let pause = {
            let mut world = shared.get();
            match world.downloads.iter().find(|download| download.number == number) {
                Some(download) => download.due - world.now,
                None => return world.outcomes.remove(&number).unwrap(),
            }
        };
        sleep(pause).await;
    }
}

impl World {
    fn fails(&mut self) -> bool {
        self.is_flaky && self.dice.one_in(12)
    }

    fn answer(&mut self, method: &str, request: Bytes) -> Result<Vec<u8>, Status> {
        Ok(match method {
            "Version" => self.flavour().version().encode_to_vec(),
            "Status" => {
                let config =
                    json!({ "containerdRootDir": self.store.root, "registry": {} }).to_string();
                cri::StatusResponse { info: [("config".into(), config)].into() }.encode_to_vec()
            }
            "ListImages" => {
                self.daemon_sees_imports(self.plain_imports.clone());
                self.note_listing_for_adoption();
                let images = self.store.images().into_iter().map(|it| self.describe(it));
                let images = images.map(|it| it.encode_to_vec().into()).collect();
                cri::ListImagesResponse { images }.encode_to_vec()
            }
            "ImageStatus" => {
                let asked: cri::VerboseImageStatusRequest = decode(request.clone());
                let found = self.store.find(name_in(request));
                let info = found.filter(|_| asked.verbose).map(|it| it.bytes().verbose_info());
                let info = info.map(|info| ("info".to_owned(), info.into())).into_iter().collect();
                let image = found.map(|content| self.describe(content));
                cri::VerboseImageStatusResponse { image, info }.encode_to_vec()
            }
            "ImageFsInfo" => {
                let mountpoint = self.store.root.join("overlay-images").display().to_string();
                let fs_id = Some(cri::FilesystemIdentifier { mountpoint });
                let image_filesystems = vec![cri::FilesystemUsage { fs_id }];
                cri::ImageFsInfoResponse { image_filesystems, ..Default::default() }.encode_to_vec()
            }
            "RemoveImage" => {
                self.store.find(name_in(request)).into_iter().for_each(|it| self.remove(it));
                Vec::new()
            }
            "RunPodSandbox" => {
                let number = pod_in(decode::<cri::RunPodSandboxRequest>(request).config);
                self.pods[number].has_sandbox = !self.pods[number].is_deleted;
                Vec::new()
            }
            "CreateContainer" => {
                let cri::CreateContainerRequest { config, sandbox_config } = decode(request);
                let name = Name::parse(&config.unwrap().image.unwrap().image);
                let container_id = self.create_container(pod_in(sandbox_config), name)?;
                cri::CreateContainerResponse { container_id }.encode_to_vec()
            }
            "RemoveContainer" => {
                let named = decode::<cri::RemoveContainerRequest>(request).container_id;
                self.remove_containers(|id, _| id == named);
                Vec::new()
            }
            "ListPodSandbox" => {
                let items = self.pods.iter().filter(|pod| pod.has_sandbox).map(|pod| {
                    let cri::PodSandboxConfig { metadata, annotations } = pod.sandbox_config();
                    let (id, created_at) = (pod.uid(), FIRST_KUBELET.as_nanosecond() as i64);
                    cri::PodSandbox { id, metadata, annotations, created_at, ..Default::default() }
                });
                cri::ListPodSandboxResponse { items: items.collect() }.encode_to_vec()
            }
            "ListContainers" => {
                let containers = self.containers.iter().map(|(id, container)| cri::Container {
                    id: id.clone(),
                    pod_sandbox_id: self.pods[container.pod].uid(),
                    image_ref: Name::Id(container.image).text(),
                    ..Default::default()
                });
                cri::ListContainersResponse { containers: containers.collect() }.encode_to_vec()
            }
            "ContainerStatus" => Vec::new(),
            _ => return Err(Status::unimplemented(method)),
        })
    }

    fn describe(&self, content: Content) -> cri::Image {
        let texts = |tags: bool| {
            let names = self.store.names_of(content).filter(|name| name.repository().is_some());
            names.filter(|name| matches!(name, Name::Tag(_)) == tags).map(Name::text).collect()
        };
        let id = self.flavour().spell(content.hex());
        cri::Image { id, repo_tags: texts(true), repo_digests: texts(false), pinned: false }
    }

    fn pull_error(&self, name: Name, refusal: Refusal) -> Status {
        let Some(repository) = name.repository().map(spelled) else {
            return Status::not_found("an ID cannot be pulled");
        };
        let (host, path) = repository.split_once('/').unwrap();
        let [host, path, version] = [host, path, name.version()].map(str::to_owned);
        self.flavour().pull_error(&images::Name { host, path, version }, refusal)
    }

    fn download_error(&self, name: Name, mishap: Mishap) -> Status {
        let cause = match mishap {
            Mishap::NotServed(piece) => format!("could not fetch {}: not found", piece.digest()),
            Mishap::ConnectionLost => "unexpected EOF".into(),
            Mishap::Unreadable => return Status::not_found("get image config: not found"),
        };
        Status::unknown(match self.setup.is_crio {
            true => format!("copying system image from manifest list: reading blob: {cause}"),
            false => format!(
                "failed to pull and unpack image {:?}: failed to copy: {cause}",
                name.text()
            ),
        })
    }

    fn flavour(&self) -> Flavour {
        if self.setup.is_crio { Flavour::Crio } else { Flavour::Containerd }
    }
}

/// Ends the download with this number, if its call is cancelled.
struct Unfinished<'a>(Option<(&'a Shared, u64)>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some((world, number)) = self.0 {
            world.get().downloads.retain(|download| download.number != number);
        }
    }
}

fn decode<M: Message + Default>(bytes: Bytes) -> M {
    M::decode(bytes).unwrap()
}

fn name_in(request: Bytes) -> Name {
    Name::parse(&decode::<cri::ImageStatusRequest>(request).image.unwrap().image)
}

fn pod_in(sandbox_config: Bytes) -> usize {
    decode::<cri::PodSandboxConfig>(sandbox_config).metadata.unwrap().uid.parse().unwrap()
}
