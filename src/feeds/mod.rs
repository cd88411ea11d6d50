//! What follows the log: webhooks, exports to Iceberg tables, and retention, which waits for both.

mod events;
mod export;
pub mod files;
mod progress;
mod rows;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
pub(crate) use progress::{Progress, follow_change};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::audit::Log;
use crate::ownership::Ownership;
use crate::settings::{Export, Resource, Webhook};
use crate::snapshot::Snapshots;
use crate::store::{Store, repeat};
use crate::vending::Minters;

const SETTINGS_INTERVAL: Duration = Duration::from_millis(100);
/// Long enough to merge many batches at once, and short enough that a search has few to go through.
const INDEX_INTERVAL: Duration = Duration::from_secs(2);
const CHECKPOINT_INTERVAL: Duration = Duration::from_mins(10);
const RETENTION_INTERVAL: Duration = Duration::from_hours(1);

pub(crate) struct Feeds {
    pub log: Log,
    pub snapshots: Arc<Snapshots>,
    pub ownership: Arc<Ownership>,
    pub minters: Arc<Minters>,
    /// For writes that a shutdown must wait for.
    pub writes: TaskTracker,
}

impl Feeds {
    fn store(&self) -> &Store {
        &self.snapshots.shared.store
    }

    /// Ends soon after `stop`. Without `retention` nothing is ever deleted.
    pub async fn run(self: Arc<Self>, retention: Option<Duration>, stop: CancellationToken) {
        let upkeep = async {
            tokio::join!(
                repeat("index the audit log", INDEX_INTERVAL, || self.log.ledger.merge_index()),
                repeat("read the audit log's checkpoint", CHECKPOINT_INTERVAL, || self.publish_checkpoint()),
            )
        };
        let expiring = async {
            let Some(retention) = retention else { return };
            let interval = RETENTION_INTERVAL.min(retention / 4);
            let expire = || async {
                // At once too, since the process may not live for an interval.
                let _ = self.expire(retention).await;
                repeat("delete old audit entries", interval, || self.expire(retention)).await;
            };
            self.store().lead("retention", &stop, expire).await;
        };
        tokio::join!(stop.run_until_cancelled(upkeep), expiring, self.supervise(&stop));
    }

    /// Wherever the process's own log is shipped to then holds the audit log to account.
    async fn publish_checkpoint(&self) -> sqlx::Result<()> {
        let view = self.log.ledger.view().await?;
        tracing::info!(sequence = view.last, checkpoint = view.checkpoint, "the audit log's checkpoint");
        Ok(())
    }

    async fn expire(&self, retention: Duration) -> anyhow::Result<()> {
        let needed = Progress::all(self.store()).await?.iter().map(|feed| feed.needs).min();
        self.log.ledger.expire(Timestamp::now().checked_sub(retention)?, needed.unwrap_or(i64::MAX)).await
    }

    /// Keeps one task for each version of each webhook and export.
    async fn supervise(self: &Arc<Self>, stop: &CancellationToken) {
        let (tasks, mut running, mut revision) = (TaskTracker::new(), HashMap::new(), None);
        while !stop.is_cancelled() {
            let settings = self.snapshots.settings.current();
            if revision.replace(settings.revision) != Some(settings.revision) {
                let mut before = std::mem::take(&mut running);
                let mut keep = |name: String, version: i64, feed: Feed| {
                    let guard = before.remove(&(name.clone(), version)).unwrap_or_else(|| {
                        let stop = stop.child_token();
                        tasks.spawn(self.clone().lead(name.clone(), feed, stop.clone()));
                        stop.drop_guard()
                    });
                    running.insert((name, version), guard);
                };
                for (name, stored) in settings.webhooks.iter() {
                    keep(format!("{}/{name}", Webhook::PLURAL), stored.version, Feed::Webhook(stored.value.clone()));
                }
                for (name, stored) in settings.exports.iter() {
                    keep(format!("{}/{name}", Export::PLURAL), stored.version, Feed::Export(stored.value.clone()));
                }
            }
            stop.run_until_cancelled(sleep(SETTINGS_INTERVAL)).await;
        }
        tasks.close();
        tasks.wait().await;
    }

    async fn lead(self: Arc<Self>, name: String, feed: Feed, stop: CancellationToken) {
        match &feed {
            Feed::Webhook(webhook) => self.store().lead(&name, &stop, || self.deliver(&name, webhook)).await,
            Feed::Export(export) => self.store().lead(&name, &stop, || Box::pin(self.export(&name, export))).await,
        }
    }
}

enum Feed {
    Webhook(Webhook),
    Export(Export),
}
