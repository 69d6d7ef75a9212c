//! One life of the daemon: its real parts, wired to the simulated ones.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tower::ServiceExt;

use super::caller::Caller;
use super::history::{millis, seconds};
use super::names::addresses;
use super::safety::{OUTAGE_GRACE, RECHECK_PERIOD};
use super::world::{FIRST_KUBELET, Shared};
use super::{disk, registries, runtime};
use crate::admin::Node;
use crate::admin::service::{Answerer, Service};
use crate::audit::{AuditLog, AuditSettings};
use crate::config::{Config, KubeconfigChoice, Period, RegistrySettings, Verify};
use crate::guard::Guard;
use crate::ledger::{Moment, SimulatedDisk, StateDir};
use crate::policy::{Mode, PreloadPolicy};
use crate::proto::admin::admin_server::Admin;
use crate::proto::admin::{RevokeReply, RevokeRequest};
use crate::relay::{self, Listener, Upstream};
use crate::runtime::{Channel, Runtime};

pub struct Daemon {
    pub caller: Caller,
    admin: Service,
    guard: Arc<Guard>,
    folder: PathBuf,
    stop: CancellationToken,
    serving: Option<JoinHandle<()>>,
}

impl Daemon {
    /// `crashed` is cancelled at the write that the history chose, and nothing is written after it.
    pub fn start(world: &Shared, folder: &Path, crashed: CancellationToken) -> Self {
        tokio::spawn(keep_ticking(world.clone(), mount_disk(world.clone(), folder, crashed)));
        disk::make_folder(&folder.join("kubelet"), FIRST_KUBELET);
        let config = read_config(world, folder);
        registries::serve(world);
        if let Some(api) = &world.get().api {
            api.write_kubeconfig(&folder.join("kubeconfig"));
            let world = world.clone();
            tokio::spawn(api.serve(move || world.get().note_traffic()));
        }
        let (our_socket, runtime_socket) = (folder.join("our.sock"), folder.join("runtime.sock"));
        serve_runtime(world.clone(), &runtime_socket);

        let clock = world.clone();
        let clocks = move || {
            let world = clock.get();
            Moment { time: world.time_at(world.now), uptime: world.now }
        };
        let state = StateDir(folder.join("state"));
        // A child that another test is starting shares the last daemon's lock for a moment.
        if let Ok(earlier) = std::fs::File::open(&state.0) {
            (0..500)
                .take_while(|_| earlier.try_lock().is_err())
                .for_each(|_| std::thread::sleep(Duration::from_millis(10)));
            earlier.unlock().unwrap();
        }
        let ledger = SimulatedDisk::load_ledger(state, Box::new(clocks)).unwrap();
        let destination = folder.join("audit.log");
        let audit = AuditSettings { destination, max_bytes: 0, max_files: 0, cluster: None };
        let audit = AuditLog::open(audit, "node".into()).unwrap();
        let direct = world.clone();
        let channel = tower::service_fn(move |request| runtime::serve(direct.clone(), request));
        let runtime = Runtime::new(Channel::new(channel.map_err(|never| match never {})), || None);
        let guard = Guard::new(config, ledger, runtime, audit);
        tokio::spawn(guard.clone().keep_sweeping());

        let (listener, stop) =
            (Listener::bind(&our_socket, &[]).unwrap(), CancellationToken::new());
        let upstream = Upstream::new(runtime_socket);
        let serving = relay::serve(listener, upstream, guard.clone(), stop.clone(), seconds(10));
        let caller = Caller::new(world.clone(), our_socket);
        let admin = Service::new(Answerer::Daemon(Node::new(guard.clone()).into()));
        let serving = Some(tokio::spawn(serving));
        Self { caller, admin, guard, folder: folder.into(), stop, serving }
    }

    pub fn reload(&self, world: &Shared) {
        self.guard.reconfigure(read_config(world, &self.folder));
    }

    pub async fn revoke(&self, request: RevokeRequest) -> Option<RevokeReply> {
        self.admin.revoke(tonic::Request::new(request)).await.ok().map(|reply| reply.into_inner())
    }

    pub async fn stop_cleanly(&mut self) {
        self.stop.cancel();
        self.serving.take().unwrap().await.unwrap();
        self.guard.ledger.close().await;
    }
}

impl Drop for Daemon {
    /// The log's thread must be done before the folder is deleted.
    fn drop(&mut self) {
        self.guard.audit.close();
    }
}

/// The boot that the ledger knows becomes an earlier one.
pub fn reboot(folder: &Path) {
    let node = folder.join("state/node.json");
    if let Ok(text) = std::fs::read_to_string(&node) {
        std::fs::write(node, text.replace(r#""boot":""#, r#""boot":"earlier "#)).unwrap();
    }
}

pub fn lose_state(folder: &Path) {
    std::fs::remove_dir_all(folder.join("state")).unwrap();
}

fn read_config(world: &Shared, folder: &Path) -> Config {
    let mut world = world.get();
    world.read_settings();
    let (setup, settings) = (world.setup, world.settings);
    let mut config = Config {
        kubeconfig: KubeconfigChoice::None,
        kubelet_version: format!("1.{}", setup.kubelet_minor).parse().ok(),
        recheck_period: Period(RECHECK_PERIOD),
        outage_grace: Period(OUTAGE_GRACE),
        recheck_restarts: setup.recheck_restarts,
        mode: if settings.only_audits { Mode::Audit } else { Mode::Enforce },
        crio_auth_dir: folder.join("crio"),
        kubelet_dirs: vec![folder.join("kubelet")],
        ..Config::default()
    };
    if setup.always_verify {
        config.policy = PreloadPolicy::AlwaysVerify;
    }
    if settings.verifies_directly && setup.verifies_by_host {
        let own = RegistrySettings { verify: Some(Verify::Direct), ..Default::default() };
        config.registries = addresses().map(|host| (host.parse().unwrap(), own.clone())).into();
    } else if settings.verifies_directly {
        config.verify = Verify::Direct;
    }
    if setup.has_api {
        config.kubeconfig = KubeconfigChoice::File(folder.join("kubeconfig"));
    }
    config
}

fn serve_runtime(world: Shared, socket: &Path) {
    std::fs::remove_file(socket).ok();
    let listener = UnixListener::bind(socket).unwrap();
    tokio::spawn(async move {
        let service = service_fn(move |request: http::Request<_>| {
            runtime::serve(world.clone(), request.map(Body::new))
        });
        while let Ok((stream, _)) = listener.accept().await {
            let server = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
}

fn mount_disk(world: Shared, folder: &Path, crashed: CancellationToken) -> Arc<SimulatedDisk> {
    let state = folder.join("state");
    SimulatedDisk::mount(folder, move |path| {
        let mut world = world.get();
        if crashed.is_cancelled() || (world.disk_is_read_only && path.starts_with(&state)) {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        let write = world.figures.count("writes");
        if world.crash_at_writes.contains(&write) {
            world.figures.count("crashes at a write");
            world.note(format_args!("crash at write {write}, of {:?}", path.file_name().unwrap()));
            crashed.cancel();
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(())
    })
}

/// Runs the ledger's writer. A paused clock leaps to the next timer even while bytes wait in a
/// socket, so this also keeps a timer close at hand while calls are under way.
async fn keep_ticking(shared: Shared, disk: Arc<SimulatedDisk>) {
    let traffic = shared.get().traffic.clone();
    let (mut disk_wakes, mut is_current) = (shared.get().now, false);
    loop {
        let pause = {
            let world = shared.get();
            let awaits_api = world.setup.has_api && world.now < world.api_changed + seconds(10);
            if world.now <= world.last_traffic + millis(50) {
                None
            } else if is_current
                && !awaits_api
                && world.downloads.is_empty()
                && world.pods.iter().all(|pod| !pod.is_starting)
            {
                Some(seconds(20))
            } else {
                Some(millis(500))
            }
        };
        if let Some(pause) = pause {
            timeout(pause, traffic.notified()).await.ok();
        }
        tokio::time::sleep(millis(5)).await;
        is_current = false;
        if shared.get().now >= disk_wakes {
            is_current = disk.run_writer();
            let mut world = shared.get();
            let lags: &[_] = if world.is_flaky { &[0, 200, 3000] } else { &[0, 0, 30] };
            let now = world.now;
            disk_wakes = now + millis(world.dice.pick(lags));
            if is_current {
                world.safety.saved(now);
                world.liveness.saved(now);
                world.adoption.saved(now);
            }
        }
    }
}
