//! Wiring: opens the database, starts the listener and the background jobs, and stops them in order.

mod health;
mod listener;
mod options;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use options::{ADMIN_TOKEN_FILE, DEFAULT_DATA_FOLDER, Options};

use crate::admin;
use crate::audit::{Ledger, Log, Trail};
use crate::auth::{Authenticator, SessionKey};
use crate::feeds::Feeds;
use crate::gateway::TrustedProxies;
use crate::gateway::{self, Gateway};
use crate::local::Warehouse;
use crate::outbound::{HttpClient, Keyring, Outbound};
use crate::ownership::Ownership;
use crate::protocol::ApiError;
use crate::remote::{self, MetadataCache};
use crate::settings::SettingsStore;
use crate::snapshot::Snapshots;
use crate::store::repeat;
use crate::store::{Vault, create_private_folder};
use crate::vending::Minters;
use futures_util::future::join;
use http::request::Parts;

/// With the time to load them, other replicas' changes arrive within a second.
const SETTINGS_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than a commit may take, and shorter than Kubernetes waits by default.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

pub struct Server {
    address: SocketAddr,
    gateway: Arc<Gateway>,
    stop_serving: CancellationToken,
    stop_working: CancellationToken,
    stop_logging: CancellationToken,
    serving: JoinHandle<()>,
    working: JoinHandle<((), ())>,
    logging: JoinHandle<()>,
}

impl Server {
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        // First, so that a second gateway on the same address leaves the data folder alone.
        let listener = TcpListener::bind(options.listen).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {}; pick another address with --listen", options.listen))?;
        create_private_folder(&options.data_dir)
            .with_context(|| format!("cannot create {}", options.data_dir.display()))?;
        let sealer = Arc::new(options.sealer()?);
        let policy = Arc::new(options.policy(listener.local_addr()?));
        let store = options.open_store().await?;

        let (vault, client) = (Vault::open(store.clone(), sealer.clone()).await?, HttpClient::new(policy.clone())?);
        let key = SessionKey::open(&vault, sealer.clone()).await?;
        let authenticator =
            Authenticator::new(key, client.clone(), options.token_lifetime, options.admin_token()?.as_deref());
        let settings = SettingsStore::open(store.clone(), sealer, policy).await?;
        let [stop_serving, stop_working, stop_logging] = [(); 3].map(|()| CancellationToken::new());
        let (log, log_writer) = Log::new(Ledger::open(store.clone(), &vault).await?, stop_logging.clone());
        let warehouse =
            Warehouse::new(&options.local_root()).context("cannot create the folder of the local catalogs")?;
        let outbound = Arc::new(Outbound { client, keyring: Keyring::new(vault.clone()), vault });
        let shared = remote::Shared { outbound, store, warehouse, metadata: MetadataCache::default() };
        let snapshots = Arc::new(Snapshots::new(settings, shared));
        let ownership = Ownership::open(snapshots.clone()).await.context("cannot read the registry")?;
        let (minters, proxies) = (
            Arc::new(Minters::new(snapshots.shared.outbound.clone())),
            TrustedProxies(options.trusted_proxies.clone()),
        );
        let gateway = Arc::new(Gateway::new(
            snapshots.clone(),
            ownership.clone(),
            authenticator,
            log.clone(),
            minters.clone(),
            proxies,
        ));
        let feeds =
            Arc::new(Feeds { log, snapshots, ownership: ownership.clone(), minters, writes: gateway.writes.clone() });
        let work = join(
            ownership.run(options.survey_interval, stop_working.clone()),
            feeds.run(options.audit_retention, stop_working.clone()),
        );

        let follower = gateway.clone();
        tokio::spawn(stop_serving.clone().run_until_cancelled_owned(async move {
            repeat("read the settings", SETTINGS_POLL_INTERVAL, || follower.settings().refresh()).await;
        }));
        Ok(Self {
            address: listener.local_addr()?,
            serving: tokio::spawn(listener::serve(listener, router(gateway.clone()), stop_serving.clone())),
            working: tokio::spawn(work),
            logging: tokio::spawn(log_writer),
            gateway,
            stop_serving,
            stop_working,
            stop_logging,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, lets requests and writes in flight finish, and then writes their records.
    pub async fn stop(self) {
        self.stop_serving.cancel();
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
        let _ = self.logging.await;
        self.gateway.store().close().await;
    }
}

fn router(gateway: Arc<Gateway>) -> Router {
    (admin::router().merge(health::router()).merge(gateway::issuer::router()))
        .method_not_allowed_fallback(wrong_method)
        .fallback(gateway::handle)
        .with_state(gateway)
}

async fn wrong_method(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    let error = ApiError::wrong_method(&request.method, request.uri.path());
    match gateway.begin(&request).await {
        Ok(trail) => gateway.refuse(trail, &request.headers, error).await,
        Err(error) => Trail::unrecorded(error),
    }
}
