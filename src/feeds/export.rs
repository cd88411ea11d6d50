//! Keeping an Iceberg table with one row for each request.
//!
//! The table's own files say how far it has come, and a round is one commit that requires the snapshot that it read.
//! So a crash, a lost reply or a second runner can neither double a row nor leave one out. The last files are written
//! again when they are small, or when a later entry has come to stand for a request that they hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use http::StatusCode;
use iceberg::io::{FileIO, FileIOBuilder, S3_DISABLE_CONFIG_LOAD, S3_DISABLE_EC2_METADATA};
use iceberg::spec::{FormatVersion, SnapshotRef, TableMetadata};
use iceberg_storage_opendal::OpenDalStorageFactory;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::files::{Contents, TableFiles};
use super::rows::{self, Extent, MICROS_IN_FILE, ROWS_IN_FILE};
use super::{Feeds, Progress};
use crate::audit::{Checkpoint, Filter, Ledger, Order, View};
use crate::federation::Place;
use crate::ownership::{Author, Served};
use crate::protocol::{Call, Identity, Operation, Result};
use crate::remote::{Answer, Authority, Remote};
use crate::settings::{Cloud, Export};
use crate::snapshot::Snapshot;
use crate::store::{millis, now_millis};
use crate::vending::Folder;

const PRINCIPAL_PREFIX: &str = "export:";
/// The table property that says which log it holds.
const LOG_PROPERTY: &str = "floegate.log";
/// In the summary of each snapshot that the gateway makes.
const CHECKPOINT_KEY: &str = "floegate.checkpoint";
const ENTRIES_IN_ROUND: i64 = 1 << 20;
/// Longer than a write is being settled.
const REPLACED_WITHIN: Duration = Duration::from_hours(1);
const RETRY_INTERVAL: Duration = Duration::from_mins(1);

struct Round<'a> {
    feeds: &'a Feeds,
    export: &'a Export,
    snapshot: &'a Snapshot,
    principal: Arc<str>,
    place: Place,
}

/// What the entries after the table's last row hold.
struct News {
    rows: u64,
    /// When the first request arrived that may have a row already, in microseconds since 1970.
    concludes_since: i64,
}

impl Feeds {
    pub(super) async fn export(&self, name: &str, export: &Export) {
        loop {
            let (snapshot, principal) = (self.snapshots.current(), format!("{PRINCIPAL_PREFIX}{}", export.name).into());
            let place = Place {
                remote: export.remote.as_str().into(),
                namespace: export.namespace.clone(),
                name: Some(export.table.clone()),
            };
            let round = Round { feeds: self, export, snapshot: &snapshot, principal, place }.run().await;
            if let Ok(progress) = Progress::of(self.store(), name).await {
                let reached = round.as_ref().map_or((progress.through, progress.needs), |(reached, _)| *reached);
                let _ = progress.update(self.store(), reached, round.as_ref().err()).await;
            }
            match round {
                Ok((_, true)) => {}
                Ok((_, false)) => sleep(export.interval.0).await,
                Err(_) => sleep(export.interval.0.min(RETRY_INTERVAL)).await,
            }
        }
    }
}

impl Round<'_> {
    /// Gives the entry that the table has reached, the one after which it may need entries again, and whether more
    /// are waiting.
    async fn run(&self) -> anyhow::Result<((i64, i64), bool)> {
        let table = self.open().await?;
        let mut files = Vec::new();
        if let Some(current) = table.metadata.current_snapshot() {
            for entry in table.entries_of(current).await?.1.into_iter().filter(|entry| entry.is_alive()) {
                files.push((Extent::of(entry.data_file(), table.metadata.current_schema())?, entry));
            }
        }
        files.sort_by_key(|(extent, _)| *extent.entries.end());
        let view = self.feeds.log.view().await?;
        let through = files.last().map_or(0, |(extent, _)| *extent.entries.end());
        let mut snapshots: Vec<_> = table.metadata.snapshots().collect();
        snapshots.sort_by_key(|snapshot| -snapshot.sequence_number());
        let taken = snapshots
            .iter()
            .find_map(|snapshot| Checkpoint::parse(snapshot.summary().additional_properties.get(CHECKPOINT_KEY)?));
        let continues = if let Some(taken) = &taken { view.continues(taken).await? } else { true };
        ensure!(
            continues && through <= view.last,
            "the table has entries that the log has lost, by a restore or otherwise; keep it, and name a new one"
        );
        let kept_from = view.first();
        let next = kept_from.max(through + 1);
        let last = view.last.min(next + ENTRIES_IN_ROUND);
        let Some(news) = news(&view, next, last).await? else {
            return Ok((reached(files.iter().map(|(extent, _)| extent)), false));
        };

        let (mut from, mut rows, mut contents) = (next, news.rows, Contents::default());
        while let Some((extent, entry)) = files.pop_if(|(extent, _)| {
            let is_small = extent.rows <= 2 * rows && extent.rows + rows <= ROWS_IN_FILE;
            let is_of_today = Timestamp::now().as_microsecond() - extent.times.start() < MICROS_IN_FILE;
            let overlaps = *extent.entries.end() >= from;
            overlaps
                || *extent.entries.start() >= kept_from
                    && (is_small && is_of_today || *extent.times.end() >= news.concludes_since)
        }) {
            (from, rows) = (from.min(*extent.entries.start()), rows + extent.rows);
            contents.removed.push(entry);
        }
        ensure!(view.is_linked(from..=last).await?, "the log does not verify between entries {from} and {last}");
        contents.added = rows::write(&table, &view, from..=last).await?;
        ensure!(
            self.feeds.log.ledger.view().await?.first() <= from,
            "retention has deleted entries that were being written"
        );
        let schema = table.metadata.current_schema();
        let mut extents =
            contents.added.iter().map(|file| Extent::of(file, schema)).collect::<anyhow::Result<Vec<_>>>()?;
        for (extent, entry) in files {
            extents.push(extent);
            contents.kept.push(entry);
        }
        self.commit(&table, contents, &view).await?;
        Ok((reached(extents.iter()), last < view.last))
    }

    async fn commit(&self, table: &TableFiles, contents: Contents, view: &View) -> anyhow::Result<()> {
        let mut written: Vec<_> = contents.added.iter().map(|file| file.file_path().to_owned()).collect();
        let (mut commit, manifests) =
            table.snapshot(contents, BTreeMap::from([(CHECKPOINT_KEY, view.checkpoint.clone())])).await?;
        written.extend(manifests);
        let expired = self.expired(&table.metadata);
        if let (Some(updates), false) = (commit["updates"].as_array_mut(), expired.is_empty()) {
            let ids: Vec<_> = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect();
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": ids}));
        }
        let (unused, result) = match self.write(Operation::UpdateTable, &commit).await {
            Ok(_) => (files_only_of(table, &expired).await, Ok(())),
            Err(error) if error.status.is_client_error() => (written, Err(error)),
            Err(error) => (Vec::new(), Err(error)),
        };
        for location in unused {
            // A file that stays is merely unused.
            let _ = table.io.delete(location).await;
        }
        result.context("cannot commit")
    }

    /// The snapshots that were replaced long enough ago. Once anyone else has made a snapshot, a branch or a tag, its
    /// upkeep is theirs, since that may use the same files.
    fn expired(&self, table: &TableMetadata) -> Vec<SnapshotRef> {
        let mut snapshots: Vec<_> = table.snapshots().cloned().collect();
        snapshots.sort_by_key(|snapshot| snapshot.sequence_number());
        let has_other_refs = json!(table)["refs"].as_object().is_some_and(|refs| refs.len() > 1);
        let is_line = snapshots.windows(2).all(|pair| pair[1].parent_snapshot_id() == Some(pair[0].snapshot_id()))
            && snapshots.last().map(|last| last.snapshot_id()) == table.current_snapshot_id();
        if has_other_refs
            || !is_line
            || snapshots.iter().any(|snapshot| !snapshot.summary().additional_properties.contains_key(CHECKPOINT_KEY))
        {
            return Vec::new();
        }
        let cutoff = now_millis() - millis(self.export.keep_snapshots.0);
        snapshots.windows(2).take_while(|pair| pair[1].timestamp_ms() <= cutoff).map(|pair| pair[0].clone()).collect()
    }

    async fn open(&self) -> anyhow::Result<TableFiles> {
        let served = match self.load().await {
            Err(error) if error.is_missing_table() => {
                self.create().await.context("cannot create the table")?;
                self.load().await
            }
            other => other,
        };
        let Served { answer, remote, .. } = served.context("cannot load the table")?;
        let metadata =
            answer.body.as_ref().and_then(|body| body.raw("metadata")).context("the table has no metadata")?;
        let metadata: TableMetadata = serde_json::from_slice(metadata).context("cannot read the table's metadata")?;
        ensure!(
            metadata.properties().get(LOG_PROPERTY).map(String::as_str) == Some(self.feeds.log.ledger.id()),
            "{} is not an export of this log; name a table that does not exist yet",
            self.place
        );
        ensure!(
            metadata.format_version() == FormatVersion::V2 && metadata.default_partition_spec().is_unpartitioned(),
            "the table must stay unpartitioned and of format version 2"
        );
        let io = self.file_io(self.snapshot.remote(&remote)?, &answer.identity.unwrap_or_default()).await?;
        Ok(TableFiles { io, metadata })
    }

    async fn load(&self) -> Result<Served> {
        let call = |_: &Remote, place: &Place| Ok(Call::for_purpose("export", place.route(Operation::LoadTable)));
        let served = self.feeds.ownership.read(self.snapshot, &self.place, &Authority::GATEWAY, call).await?;
        Ok(served.expect("no grant denies the gateway"))
    }

    async fn create(&self) -> Result<()> {
        match self
            .write(Operation::CreateNamespace, &json!({"namespace": self.place.namespace, "properties": {}}))
            .await
        {
            // The gateway's login may be allowed to create tables only.
            Err(error) if !matches!(error.status, StatusCode::CONFLICT | StatusCode::FORBIDDEN) => return Err(error),
            _ => {}
        }
        let properties = json!({
            LOG_PROPERTY: self.feeds.log.ledger.id(),
            "format-version": "2",
            "write.metadata.delete-after-commit.enabled": "true",
            "write.metadata.previous-versions-max": "10",
        });
        let table = json!({"name": self.place.name, "schema": rows::schema(), "properties": properties});
        self.write(Operation::CreateTable, &table).await.map(drop)
    }

    /// The location comes from the remote, so it is held to the roots that the operator named.
    async fn file_io(&self, remote: &Remote, table: &Identity) -> anyhow::Result<FileIO> {
        if table.locations().all(|location| remote.reaches_locally(location) == Some(true)) {
            return Ok(FileIO::new_with_fs());
        }
        let folders = Folder::parse_all(table.locations()).map_err(anyhow::Error::msg)?;
        ensure!(folders.iter().all(|folder| folder.is_in(Cloud::S3)), "the table's location is not in S3");
        let minter =
            self.feeds.minters.covering(remote, &folders, &self.snapshot.settings).map_err(anyhow::Error::msg)?;
        let builder = FileIOBuilder::new(Arc::new(OpenDalStorageFactory::S3 { customized_credential_load: None }));
        let builder = builder.with_props(minter.writer_settings(&self.principal, &folders).await?);
        Ok(builder.with_props([S3_DISABLE_CONFIG_LOAD, S3_DISABLE_EC2_METADATA].map(|key| (key, true))).build())
    }

    async fn write(&self, operation: Operation, body: &Value) -> Result<Answer> {
        let place = if operation == Operation::CreateNamespace { self.place.named(None) } else { self.place.clone() };
        let call = Call::with_json(place.route(operation), body);
        let Feeds { log, writes, ownership, .. } = self.feeds;
        let author = Author { principal: &self.principal, authority: &Authority::GATEWAY, log, tasks: writes };
        ownership.write_own(author, self.snapshot, place, call).await
    }
}

/// The last entry in these files, and the one after which they may yet be written again.
fn reached<'a>(files: impl Iterator<Item = &'a Extent> + Clone) -> (i64, i64) {
    let through = files.clone().map(|file| *file.entries.end()).max().unwrap_or(0);
    let recent = (Timestamp::now() - REPLACED_WITHIN).as_microsecond();
    let replaceable = files.filter(|file| *file.times.end() > recent);
    (through, replaceable.map(|file| file.entries.start() - 1).min().unwrap_or(through))
}

/// `None` if the entries are only those that exports and retention leave, which must not set off a round.
async fn news(view: &View, first: i64, last: i64) -> Result<Option<News>> {
    let filter = Filter::default();
    let mut scan = view.scan(&filter, first..=last, Order::OldestFirst).await?;
    let (mut news, mut is_news) = (News { rows: 0, concludes_since: i64::MAX }, last < view.last);
    while let Some(entries) = scan.next().await? {
        for record in entries.iter().map(|entry| &entry.record) {
            let is_own = record.principal.as_ref().is_some_and(|principal| principal.starts_with(PRINCIPAL_PREFIX));
            is_news |= !is_own && record.operation.as_deref() != Some(Ledger::EXPIRY);
            if record.has_intent() {
                news.concludes_since = news.concludes_since.min(record.began().as_microsecond());
            }
            news.rows += 1;
        }
    }
    Ok(is_news.then_some(news))
}

/// What only these snapshots, and earlier ones, used.
async fn files_only_of(table: &TableFiles, expired: &[SnapshotRef]) -> Vec<String> {
    let mut unused = Vec::new();
    for snapshot in expired {
        let Ok((manifests, entries)) = table.entries_of(snapshot).await else { continue };
        let removed = entries.iter().filter(|entry| !entry.is_alive()).map(|entry| entry.file_path().to_owned());
        unused.extend(removed.chain(manifests).chain([snapshot.manifest_list().to_owned()]));
    }
    let folder = table.metadata.location();
    unused.retain(|location| crate::protocol::folder_holds(folder, location) && !location.contains("/../"));
    unused
}
