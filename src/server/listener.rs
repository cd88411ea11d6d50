//! Accepts connections within limits, and drains them at shutdown.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::gateway::{self, Gateway};

/// Further connections wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 10_000;
/// For a request's headers, and so also for an idle connection. It outlasts Java's pool, so that an engine never
/// sends a commit into a connection that the gateway is closing.
const HEADER_TIMEOUT: Duration = Duration::from_mins(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(super) struct Listener {
    pub(super) gateway: Arc<Gateway>,
    pub(super) router: Router,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Listener {
    pub(super) async fn serve(self: Arc<Self>, socket: TcpListener) {
        let (slots, connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), TaskTracker::new());
        let accept = async || (slots.clone().acquire_owned().await, socket.accept().await);
        while let Some((slot, accepted)) = self.gateway.stopping.run_until_cancelled(accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    let this = self.clone();
                    connections.spawn(async move {
                        this.open(stream, peer.ip()).await;
                        drop(slot);
                    });
                }
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
        drop(socket);
        connections.close();
        connections.wait().await;
    }

    async fn open(&self, stream: TcpStream, peer: IpAddr) {
        let _ = stream.set_nodelay(true);
        // A caller that stops reading must not hold its reply's memory for good.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(Duration::from_mins(1)));
        match &self.tls {
            None => self.converse(stream, peer).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
                    Box::pin(self.converse(stream, peer)).await;
                }
            }
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send, peer: IpAddr) {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let service = service_fn(|request| self.answer(request, peer));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.gateway.stopping.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Result<Response, Infallible> {
        let mut request = request.map(Body::new);
        // Engines' calls have a table of their own, and skip the router's cost.
        let mut response = if request.uri().path().starts_with("/v1/") {
            gateway::handle(self.gateway.clone(), Some(peer), request).await
        } else {
            request.extensions_mut().insert(peer);
            Box::pin(self.router.clone().oneshot(request)).await?
        };
        // A caller that is told so opens its next connection elsewhere, and sends nothing into one that is closing.
        if self.gateway.draining.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }
}
