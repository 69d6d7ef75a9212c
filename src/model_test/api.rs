//! An API server on loopback that knows the world's pods and their pull secrets.

use std::convert::Infallible;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::names::docker_config;
use super::world::{Shared, World};

/// Serves for as long as the tokio runtime lives, and writes a kubeconfig that leads to it.
pub async fn start(world: Shared, kubeconfig: &Path) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let content = json!({
        "current-context": "node",
        "contexts": [{ "name": "node", "context": { "cluster": "test" } }],
        "clusters": [{ "name": "test", "cluster": { "server": server } }],
    });
    std::fs::write(kubeconfig, content.to_string()).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let world = world.clone();
            let service = service_fn(move |request: Request<_>| {
                let (status, body) = answer(&mut world.get(), request.uri().path());
                let response = Response::builder().status(status).body(body.to_string());
                std::future::ready(Ok::<_, Infallible>(response.unwrap()))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
}

fn answer(world: &mut World, path: &str) -> (u16, Value) {
    world.note_traffic();
    let object = match path.split('/').collect::<Vec<_>>()[..] {
        _ if !world.api_is_up => return (503, Value::Null),
        [.., "pods", number] => {
            let pod = &world.pods[number.parse::<usize>().unwrap()];
            if pod.is_deleted {
                return (404, Value::Null);
            }
            let secrets = Vec::from_iter(pod.plan.logins.iter().map(|name| json!({"name": name})));
            let (image, policy) = (pod.plan.image.text(), format!("{:?}", pod.plan.policy));
            let container = json!({ "name": "app", "image": image, "imagePullPolicy": policy });
            json!({
                "metadata": { "namespace": pod.namespace(), "uid": pod.uid() },
                "spec": { "imagePullSecrets": secrets, "containers": [container] },
            })
        }
        [.., "secrets", login] => json!({
            "metadata": {},
            "type": "kubernetes.io/dockerconfigjson",
            "data": { ".dockerconfigjson": STANDARD.encode(docker_config(login)) },
        }),
        _ => Value::Null,
    };
    (200, object)
}
