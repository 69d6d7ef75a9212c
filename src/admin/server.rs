use std::sync::Arc;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tonic::{Request, Response, Status};

use super::service::{Answerer, Reply, Service};
use super::{client, large_replies, reading};
use crate::config::Config;
use crate::proto::admin::admin_server::{Admin, AdminServer};
use crate::proto::admin::*;
use crate::relay::Listener;

/// Opens the admin socket and the reading socket. A node runs on without them.
pub fn serve(config: &Config, answerer: Answerer) {
    let (socket, name) = match answerer {
        Answerer::Daemon(_) => (client::socket_path(config), "this daemon"),
        Answerer::Hold(_) => (client::hold_socket(&client::socket_path(config)), "the hold"),
    };
    let service = Arc::new(Service::new(answerer));
    match Listener::bind(&socket, &[]) {
        Ok(listener) => drop(tokio::spawn(accept(listener, service.clone()))),
        Err(error) => return tracing::error!("commands will not reach {name}: {error}"),
    }
    reading::start(config, service);
}

async fn accept(listener: Listener, service: Arc<Service>) {
    let service = AdminServer::from_arc(service);
    let service = service_fn(move |call| large_replies::answer(service.clone(), call));
    loop {
        let stream = TokioIo::new(listener.accept().await);
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service.clone()),
        );
    }
}

#[tonic::async_trait]
impl Admin for Service {
    async fn status(&self, _: Request<StatusRequest>) -> Reply<StatusReply> {
        Ok(Response::new(self.describe().await))
    }

    async fn config(&self, _: Request<ConfigRequest>) -> Reply<ConfigReply> {
        let json = serde_json::to_string(&self.daemon()?.guard.authorizer.settings().config);
        Ok(Response::new(ConfigReply { json: json.map_err(|e| Status::internal(e.to_string()))? }))
    }

    async fn images(&self, _: Request<ImagesRequest>) -> Reply<ImagesReply> {
        Ok(Response::new(self.daemon()?.list_images().await))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainReply> {
        self.daemon()?.explain_target(request.get_ref()).await.map(Response::new)
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Reply<RevokeReply> {
        self.daemon()?.end_access(request.into_inner()).await.map(Response::new)
    }

    async fn preload(&self, request: Request<PreloadRequest>) -> Reply<PreloadReply> {
        self.daemon()?.declare_preloaded(&request.get_ref().image).await.map(Response::new)
    }

    async fn deliver_orders(
        &self,
        request: Request<DeliverOrdersRequest>,
    ) -> Reply<DeliverOrdersReply> {
        Ok(Response::new(match &self.answerer {
            Answerer::Daemon(node) => node.take_delivery(request.into_inner()).await,
            Answerer::Hold(held) => held.take_delivery(request.get_ref()).await,
        }))
    }

    async fn note_checks(&self, request: Request<Checks>) -> Reply<NoteChecksReply> {
        if let Ok(node) = self.daemon() {
            node.values_state.lock().clone_from(&request.get_ref().values_state);
        }
        *self.checks.lock() = Some(request.into_inner());
        Ok(Response::new(NoteChecksReply {}))
    }

    async fn set_mode(&self, request: Request<SetModeRequest>) -> Reply<ModeState> {
        Ok(Response::new(match &self.answerer {
            Answerer::Daemon(node) => node.override_mode(request.get_ref()).await?,
            Answerer::Hold(held) => held.override_mode(request.get_ref()).await?,
        }))
    }
}
