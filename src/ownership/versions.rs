//! What a write's record says of its tables: which they are, and their snapshots and metadata before and after.

use serde::Deserialize;

use super::admission::Decision;
use super::attempts::Purpose;
use super::effects::Commit;
use crate::audit::{Record, Versions};
use crate::remote::Answer;

/// All that is known before the write is sent.
pub(super) fn note_plan(record: &mut Record, decision: &Decision) {
    record.remote = Some(decision.remote.name.clone());
    let mut tables = record.tables_mut();
    match &decision.purpose {
        Purpose::Commit(changes) => {
            for ((place, id, versions), change) in tables.zip(changes) {
                (*place, *id) = (Some(change.place.clone()), change.table.as_ref().map(|table| table.id));
                *versions = Commit::parse(&change.json).versions().map(Box::new);
            }
        }
        Purpose::Remove { table } | Purpose::Rename { table, .. } => {
            if let Some((place, id, versions)) = tables.next() {
                (*place, *id) = (Some(table.place.clone()), Some(table.id));
                *versions = decision.shown.as_ref().map(|shown| {
                    let (snapshot_before, metadata_before) =
                        (current_snapshot(&shown.metadata()), shown.metadata_location());
                    Versions { snapshot_before, metadata_before, ..Versions::default() }.into()
                });
            }
            tables.for_each(|(_, id, _)| *id = Some(table.id));
        }
        Purpose::Create(_) | Purpose::Register { .. } | Purpose::Other => {}
    }
}

/// Only the write's own reply is used, since a load may show a later commit.
pub(super) fn note_reply(record: &mut Record, purpose: &Purpose, reply: &Answer) {
    #[derive(Deserialize)]
    struct Logged {
        #[serde(rename = "metadata-file")]
        file: String,
    }
    let Some(location) =
        reply.metadata_location().filter(|_| !matches!(purpose, Purpose::Remove { .. } | Purpose::Other))
    else {
        return;
    };
    let (metadata, names_snapshots) = (reply.metadata(), record.versions.is_some());
    let versions = record.versions.get_or_insert_default();
    versions.metadata_after = Some(location);
    let is_change = matches!(purpose, Purpose::Commit(changes) if changes.iter().all(|change| change.table.is_some()));
    if is_change {
        let last = metadata.items("metadata-log").ok().and_then(|mut log| log.pop());
        versions.metadata_before =
            last.and_then(|last| serde_json::from_slice(&last).ok()).map(|last: Logged| last.file);
    }
    if !names_snapshots {
        versions.snapshot_after = current_snapshot(&metadata);
        versions.snapshot_before = versions.snapshot_after.filter(|_| is_change);
    }
}

fn current_snapshot(metadata: &crate::protocol::Object) -> Option<i64> {
    metadata.get("current-snapshot-id").ok()?.filter(|id| *id != -1)
}
