//! Wiring: opens the database, starts the listener and the background jobs, and stops them in order.

mod health;
mod listener;
mod options;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use futures_util::future::join;
use http::request::Parts;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::listener::Listener;
pub use self::options::{ADMIN_TOKEN_FILE, DEFAULT_DATA_FOLDER, Database, Options};
use self::tls::Certificate;
use crate::audit::{Ledger, Log, Trail};
use crate::auth::{Authenticator, Rates, SessionKey};
use crate::feeds::Feeds;
use crate::gateway::{self, Door, Gateway, TrustedProxies};
use crate::local::Warehouse;
use crate::outbound::{HttpClient, Keyring, Outbound};
use crate::ownership::Ownership;
use crate::protocol::ApiError;
use crate::remote::{self, MetadataCache};
use crate::settings::SettingsStore;
use crate::snapshot::Snapshots;
use crate::store::{Vault, create_private_folder, repeat};
use crate::telemetry::{Metrics, Traces};
use crate::{admin, console};

/// With the time to load them, other replicas' changes arrive within a second.
const SETTINGS_POLL_INTERVAL: Duration = Duration::from_millis(250);
const CERTIFICATE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a commit may take, and with the default delay shorter than Kubernetes waits by default.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

const CLOSE_LIMIT: Duration = Duration::from_secs(10);

pub struct Server {
    address: SocketAddr,
    gateway: Arc<Gateway>,
    drain_delay: Duration,
    stop_working: CancellationToken,
    stop_logging: CancellationToken,
    serving: JoinHandle<()>,
    working: JoinHandle<((), ())>,
    logging: JoinHandle<()>,
}

impl Server {
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        // First, so that a second gateway on the same address leaves the data folder alone.
        let socket = TcpListener::bind(options.listen).await;
        let socket = socket
            .with_context(|| format!("cannot listen on {}; pick another address with --listen", options.listen))?;
        let certificate = options.tls_certificate.clone().zip(options.tls_key.clone());
        let certificate = certificate.map(|files| Certificate::open(files.into())).transpose()?;
        let data_dir = &options.database.data_dir;
        create_private_folder(data_dir).with_context(|| format!("cannot create {}", data_dir.display()))?;
        let (address, sealer) = (socket.local_addr()?, Arc::new(options.sealer()?));
        let (policy, store) = (Arc::new(options.policy(address)), options.database.open().await?);
        let (vault, client) = (Vault::open(store.clone(), sealer.clone()).await?, HttpClient::new(policy.clone())?);
        let key = SessionKey::open(&vault, sealer.clone()).await?;
        let door = Door {
            authenticator: Authenticator::new(
                key,
                client.clone(),
                options.token_lifetime,
                options.admin_token()?.as_deref(),
            ),
            proxies: TrustedProxies(options.trusted_proxies.clone()),
            rates: Rates::new(options.requests_per_second),
            traces: options.otlp_endpoint.as_deref().map(Traces::exporting_to).transpose()?.unwrap_or_default(),
            database_grace: options.database_grace,
        };
        let settings = SettingsStore::open(store.clone(), sealer, policy).await?;

        let ([stop_working, stop_logging], metrics) =
            ([(); 2].map(|()| CancellationToken::new()), Arc::<Metrics>::default());
        let (log, log_writer) =
            Log::new(Ledger::open(store.clone(), &vault).await?, metrics.clone(), stop_logging.clone());
        let warehouse =
            Warehouse::new(&options.local_root()).context("cannot create the folder of the local catalogs")?;
        let outbound = Arc::new(Outbound { client, keyring: Keyring::new(vault.clone()).into(), vault });
        let metadata = MetadataCache::new(u64::from(options.cache_mib) << 20);
        let snapshots =
            Arc::new(Snapshots::new(settings, remote::Shared { outbound, store, warehouse, metadata, metrics }));
        let ownership =
            Ownership::open(snapshots.clone(), log.ledger.clone()).await.context("cannot read the registry")?;
        let gateway = Arc::new(Gateway::new(snapshots.clone(), ownership.clone(), log.clone(), door));

        let (minters, writes) = (gateway.minters.clone(), gateway.writes.clone());
        let feeds = Arc::new(Feeds { log, snapshots, ownership: ownership.clone(), minters, writes });
        let work = join(
            ownership.run(options.survey_interval, stop_working.clone()),
            feeds.run(options.audit_retention, stop_working.clone()),
        );
        let tls = certificate.as_ref().map(Certificate::acceptor).transpose()?;
        tokio::spawn(stop_working.clone().run_until_cancelled_owned(follow_changes(gateway.clone(), certificate)));
        let listener = Arc::new(Listener { gateway: gateway.clone(), router: router(&gateway), tls });
        let (serving, working, logging) =
            (tokio::spawn(listener.serve(socket)), tokio::spawn(work), tokio::spawn(log_writer));
        Ok(Self {
            address,
            gateway,
            drain_delay: options.drain_delay(),
            stop_working,
            stop_logging,
            serving,
            working,
            logging,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends callers elsewhere, stops accepting, lets requests and writes in flight finish, and writes their records.
    pub async fn stop(self) {
        self.gateway.draining.cancel();
        tokio::time::sleep(self.drain_delay).await;
        self.gateway.stopping.cancel();
        let drained = tokio::time::timeout(DRAIN_LIMIT, async {
            let _ = self.serving.await;
            self.gateway.writes.close();
            self.gateway.writes.wait().await;
            // Only now, because a write may have been waiting for a move.
            self.stop_working.cancel();
            let _ = self.working.await;
        });
        if drained.await.is_err() {
            tracing::warn!("requests were still running after {DRAIN_LIMIT:?}");
        }
        self.stop_working.cancel();
        self.stop_logging.cancel();
        let closing = async {
            let _ = self.logging.await;
            self.gateway.store().close().await;
        };
        if join(tokio::time::timeout(CLOSE_LIMIT, closing), self.gateway.door.traces.flush()).await.0.is_err() {
            tracing::error!("the database does not answer, so the last audit records may not be stored");
        }
    }
}

fn router(gateway: &Arc<Gateway>) -> Router {
    let no_route = async |State(gateway), request: Request| {
        gateway::handle(gateway, request.extensions().get().copied(), request).await
    };
    let complete = |routes: Router<_>| {
        routes.method_not_allowed_fallback(wrong_method).fallback(no_route).with_state(gateway.clone())
    };
    let api = admin::router().merge(health::router()).merge(gateway::issuer::router());
    complete(api.clone().merge(console::router(gateway.clone(), complete(api))))
}

async fn wrong_method(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    let error = ApiError::wrong_method(&request.method, request.uri.path());
    match gateway.begin(&request).await {
        Ok(trail) => gateway.refuse(trail, &request.headers, error).await,
        Err(error) => Trail::unrecorded(error),
    }
}

async fn follow_changes(gateway: Arc<Gateway>, certificate: Option<Arc<Certificate>>) {
    let of_certificate = async {
        let Some(certificate) = certificate else { return };
        repeat("read the TLS certificate", CERTIFICATE_POLL_INTERVAL, || certificate.clone().reload()).await;
    };
    tokio::join!(repeat("read the settings", SETTINGS_POLL_INTERVAL, || gateway.settings().refresh()), of_certificate);
}
