//! The listen socket is private, and never takes the place of anything in use.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use super::version;
use crate::support::{Client, Daemon, Flavour, Node, Runtime};

/// What a daemon told to listen on `listen` says as it refuses.
async fn refusal(listen: &Path, runtime: &Path) -> String {
    let exit = Daemon::new(runtime).set("--listen", listen).try_start().await.unwrap_err();
    assert!(!exit.status.success());
    exit.stderr
}

#[tokio::test]
async fn socket_is_for_its_owner_only_and_goes_with_a_clean_stop() {
    let mut node = Node::start().await;
    assert_eq!(fs::metadata(node.daemon.socket()).unwrap().mode() & 0o7777, 0o600);
    node.daemon.stop().await;
    assert!(!node.daemon.socket().exists());
}

#[tokio::test]
async fn endpoints_may_be_unix_urls() {
    let runtime = Runtime::new(Flavour::Crio);
    let mut daemon = Daemon::new(&runtime.socket());
    let url = |path: &Path| format!("unix://{}", path.display());
    let listen = daemon.folder().join("new/run/crio/crio.sock");
    daemon.set("--listen", url(&listen)).set("--runtime-endpoint", url(&runtime.socket()));
    daemon.start().await;
    assert_eq!(version(&Client::new(&listen)).await.unwrap(), "cri-o");
}

#[tokio::test]
async fn socket_left_by_a_killed_daemon_is_replaced() {
    let mut node = Node::start().await;
    node.daemon.kill().await;
    assert!(node.daemon.socket().exists());
    node.daemon.start().await;
    assert_eq!(version(&node.kubelet.client).await.unwrap(), "containerd");
}

#[tokio::test]
async fn second_instance_is_refused_and_the_first_goes_on() {
    let node = Node::start().await;
    let said = refusal(&node.daemon.socket(), &node.runtime.socket()).await;
    assert!(said.contains("another pullproof is already serving"), "{said}");
    assert_eq!(version(&node.kubelet.client).await.unwrap(), "containerd");
}

#[tokio::test]
async fn another_programs_socket_is_left_alone() {
    let runtime = Runtime::new(Flavour::Containerd);
    let taken = runtime.socket().with_file_name("taken.sock");
    let _other = UnixListener::bind(&taken).unwrap();
    let inode = fs::metadata(&taken).unwrap().ino();

    let said = refusal(&taken, &runtime.socket()).await;

    assert!(said.contains("another program is listening"), "{said}");
    assert_eq!(fs::metadata(&taken).unwrap().ino(), inode);
    UnixStream::connect(&taken).unwrap();
}

#[tokio::test]
async fn file_that_is_not_a_socket_is_left_alone() {
    let runtime = Runtime::new(Flavour::Containerd);
    let file = runtime.socket().with_file_name("notes");
    fs::write(&file, "precious").unwrap();

    let said = refusal(&file, &runtime.socket()).await;

    assert!(said.contains("is not a socket"), "{said}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
}

#[tokio::test]
async fn runtimes_own_socket_is_refused_under_any_name_even_while_it_is_down() {
    let runtime = Runtime::new(Flavour::Containerd);
    let socket = runtime.socket();
    let (folder, name) = (socket.parent().unwrap(), socket.file_name().unwrap());
    symlink(folder, folder.join("var-run")).unwrap();
    symlink(name, folder.join("link.sock")).unwrap();
    let names = [
        socket.clone(),
        folder.join("var-run").join(name),
        folder.join("missing/..").join(name),
        folder.join("link.sock"),
    ];
    let all_refused = async || {
        for name in &names {
            for said in [refusal(name, &socket).await, refusal(&socket, name).await] {
                assert!(said.contains("runtime's own socket"), "{name:?}: {said}");
            }
        }
    };

    all_refused().await;
    assert_eq!(version(&Client::new(&socket)).await.unwrap(), "containerd");

    runtime.stop().await;
    all_refused().await;
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2, "only the two links");
}

#[tokio::test]
async fn stopping_leaves_a_socket_that_someone_else_has_put_in_its_place() {
    let mut node = Node::start().await;
    fs::remove_file(node.daemon.socket()).unwrap();
    let _other = UnixListener::bind(node.daemon.socket()).unwrap();
    node.daemon.stop().await;
    UnixStream::connect(node.daemon.socket()).unwrap();
}
