//! The queue of records and the one task that writes it. One disk sync serves everything that is waiting.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::append::Appender;
use super::{Ledger, Record, Trail, View};
use crate::protocol::{ApiError, Result};
use crate::telemetry::Metrics;

/// Records that wait to be written, plus requests in flight, each of which holds its place from the start.
const QUEUE_ENTRIES: usize = 16_384;
/// Leaves half of the promised 100 ms for the write itself.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
/// For entries that a job or a replica that has died left in the inbox.
const INBOX_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// How long a request waits for a place in the queue, or for its record to reach the disk.
const MAX_WAIT: Duration = Duration::from_secs(4);

pub(super) enum Entry {
    Record(Box<Record>),
    /// Told once all records before it are on disk. Dropped if that fails.
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Log {
    pub ledger: Ledger,
    /// Whether the last write worked.
    written: watch::Receiver<bool>,
    queue: mpsc::Sender<Entry>,
    hurry: Arc<Notify>,
    metrics: Arc<Metrics>,
}

impl Log {
    /// Also gives the task that writes the log. After `stop` it writes what is queued and ends.
    pub fn new(ledger: Ledger, metrics: Arc<Metrics>, stop: CancellationToken) -> (Self, impl Future<Output = ()>) {
        let (queue, entries) = mpsc::channel(QUEUE_ENTRIES);
        let hurry = Arc::new(Notify::new());
        let (wrote, written) = watch::channel(true);
        let writer = Writer { appender: Appender::new(ledger.clone()), entries, hurry: hurry.clone(), wrote, stop };
        (Self { ledger, written, queue, hurry, metrics }, writer.run())
    }

    /// The log with every request that this replica has answered. One that cannot be written can still be read.
    pub async fn view(&self) -> sqlx::Result<View> {
        let _ = timeout(if self.is_writable() { MAX_WAIT } else { 2 * RETRY_INTERVAL }, self.flush()).await;
        self.ledger.view().await
    }

    pub fn is_writable(&self) -> bool {
        *self.written.borrow()
    }

    /// Ends when this replica has written more, or after `patience`, since another replica may have.
    pub async fn next_write(&self, patience: Duration) {
        let mut written = self.written.clone();
        written.mark_unchanged();
        let _ = timeout(patience, written.changed()).await;
    }

    /// Records that wait to be written, and requests in flight.
    pub fn backlog(&self) -> usize {
        QUEUE_ENTRIES - self.queue.capacity()
    }

    /// Starts the record of a request. A full queue makes the request wait, so that no record is ever dropped.
    pub async fn begin(&self) -> Result<Trail> {
        let place = match self.queue.clone().try_reserve_owned() {
            Ok(place) => place,
            Err(full) => {
                self.hurry.notify_one();
                let place = timeout(MAX_WAIT, full.into_inner().reserve_owned()).await;
                place.ok().and_then(Result::ok).ok_or_else(unwritable)?
            }
        };
        Ok(Trail::new(place, self.metrics.clone()))
    }

    /// Makes the request's record durable as it stands, before its reply hands out a credential.
    pub async fn record_now(&self, trail: &mut Trail) -> Result<()> {
        let queued = timeout(MAX_WAIT, self.queue.send(Entry::Record(trail.intent().into()))).await;
        queued.ok().and_then(Result::ok).ok_or_else(unwritable)?;
        self.flush().await
    }

    /// Waits until every record so far is on disk.
    pub async fn flush(&self) -> Result<()> {
        let (written, confirmation) = oneshot::channel();
        let wait = async {
            self.queue.send(Entry::Flush(written)).await.ok()?;
            self.hurry.notify_one();
            confirmation.await.ok()
        };
        timeout(MAX_WAIT, wait).await.ok().flatten().ok_or_else(unwritable)
    }
}

fn unwritable() -> ApiError {
    ApiError::try_again(
        "The gateway cannot write its audit log, so the request was not carried out; check its database and disk",
    )
}

struct Writer {
    appender: Appender,
    wrote: watch::Sender<bool>,
    entries: mpsc::Receiver<Entry>,
    hurry: Arc<Notify>,
    stop: CancellationToken,
}

impl Writer {
    async fn run(mut self) {
        let mut pending = Vec::new();
        loop {
            tokio::select! {
                _ = self.entries.recv_many(&mut pending, QUEUE_ENTRIES) => {}
                () = sleep(INBOX_INTERVAL) => {}
                () = self.stop.cancelled() => {}
            }
            if pending.iter().all(|entry| matches!(entry, Entry::Record(_))) {
                tokio::select! {
                    () = sleep(FLUSH_INTERVAL) => {}
                    () = self.hurry.notified() => {}
                    () = self.stop.cancelled() => {}
                }
            }
            let last_round = self.stop.is_cancelled();
            if !self.entries.is_empty() {
                self.entries.recv_many(&mut pending, QUEUE_ENTRIES).await;
            }
            self.write(&mut pending).await;
            if last_round {
                return;
            }
        }
    }

    /// Tries until it succeeds, while the queue fills and holds requests back. Only a shutdown ends that.
    async fn write(&mut self, pending: &mut Vec<Entry>) {
        let (mut records, mut waiting) = (Vec::with_capacity(pending.len()), Vec::new());
        for entry in pending.drain(..) {
            match entry {
                Entry::Record(record) => records.push(record),
                Entry::Flush(written) => waiting.push(written),
            }
        }
        let is_needed =
            !records.is_empty() || matches!(timeout(MAX_WAIT, self.appender.ledger.has_inbox()).await, Ok(Ok(true)));
        while is_needed && let Err(cause) = self.appender.append(&mut records).await {
            waiting.clear();
            if self.stop.is_cancelled() {
                // The process's own log is the last place left.
                for record in &records {
                    tracing::error!(%cause, record = %serde_json::json!(record), "an audit record could not be stored");
                }
                return;
            }
            if self.wrote.send_replace(false) {
                tracing::error!(%cause, records = records.len(), "cannot write the audit log; trying again");
            }
            sleep(RETRY_INTERVAL).await;
        }
        if is_needed {
            self.wrote.send_replace(true);
        }
        for written in waiting {
            let _ = written.send(());
        }
    }
}
