//! Creating tables and committing to them: check the requirements, write a new file, swap the pointer.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use serde_json::json;
use uuid::Uuid;

use super::entries::{Identifier, Kind, Swap};
use super::metadata::{check_format, commit_conflict, parse_table, refusal, serialize, unsupported_format};
use super::{LocalCatalog, metadata_reply, no_content};
use crate::protocol::{ApiError, Object, Reply, Result};

/// A commit that loses the swap is applied again on the winner, as long as its requirements still hold.
pub(super) const COMMIT_ATTEMPTS: usize = 16;

const FILES_AT_ONCE: usize = 16;

impl LocalCatalog {
    pub(super) async fn create_table(&self, identifier: &Identifier, request: &Object) -> Result<Reply> {
        self.load_namespace(&identifier.namespace).await?;
        self.entries().refuse_if_occupied(Kind::Table, identifier).await?;

        let id = Uuid::new_v4();
        let mut properties: HashMap<String, String> = request.get("properties")?.unwrap_or_default();
        let format = match properties.remove("format-version").as_deref() {
            None | Some("2") => FormatVersion::V2,
            Some("3") => FormatVersion::V3,
            Some(_) => return Err(unsupported_format()),
        };
        let builder = TableMetadataBuilder::new(
            request.require("schema")?,
            request.get::<UnboundPartitionSpec>("partition-spec")?.unwrap_or_default(),
            request.get("write-order")?.unwrap_or_else(SortOrder::unsorted_order),
            self.location_for(request, id)?,
            format,
            properties,
        );
        let metadata = builder.and_then(|builder| builder.assign_uuid(id).build()).map_err(refusal)?.metadata;
        if request.get("stage-create")? == Some(true) {
            self.warehouse.prepare(metadata.location()).await?;
            return Ok(metadata_reply(None, serialize(&metadata)?));
        }
        self.create_entry(Kind::Table, identifier, metadata.location(), serialize(&metadata)?).await
    }

    /// The location that a create request asks for, or a new folder.
    pub(super) fn location_for(&self, request: &Object, id: Uuid) -> Result<String> {
        match request.get::<String>("location")? {
            Some(location) => self.warehouse.confine(&location).map(|_| location),
            None => Ok(self.warehouse.default_location(&self.remote, id)),
        }
    }

    pub(super) async fn create_entry(
        &self,
        kind: Kind,
        identifier: &Identifier,
        folder: &str,
        json: Bytes,
    ) -> Result<Reply> {
        let swap = self.write_next(kind, identifier, None, folder, &json).await?;
        let location = swap.location.clone();
        if !self.swap_or_discard(&[swap]).await? {
            return Err(self.entries().occupied(kind, identifier).await);
        }
        Ok(metadata_reply(Some(&location), json))
    }

    pub(super) async fn write_next<'a>(
        &self,
        kind: Kind,
        identifier: &'a Identifier,
        expected: Option<String>,
        folder: &str,
        json: &Bytes,
    ) -> Result<Swap<'a>> {
        let location = self.warehouse.write(folder, expected.as_deref(), json.clone()).await?;
        Ok(Swap { kind, identifier, expected, location, home: self.warehouse.confine(folder)? })
    }

    /// After an error the files stay, because the swap may have happened.
    pub(super) async fn swap_or_discard(&self, swaps: &[Swap<'_>]) -> Result<bool> {
        let swapped = self.entries().swap_all(swaps).await?;
        for swap in swaps.iter().filter(|swap| !swapped && swap.expected.as_ref() != Some(&swap.location)) {
            self.warehouse.delete_file(&swap.location).await;
        }
        Ok(swapped)
    }

    pub(super) async fn commit_table(&self, identifier: Identifier, change: Object) -> Result<Reply> {
        let (location, json) = self.commit(&BTreeMap::from([(identifier, change)])).await?.unwrap_or_default();
        Ok(metadata_reply(Some(&location), json))
    }

    pub(super) async fn commit_transaction(&self, request: &Object) -> Result<Reply> {
        // In order of name, so that two transactions never wait for each other's rows.
        let mut changes = BTreeMap::new();
        for change in request.items("table-changes")? {
            let change = Object::parse(&change)?;
            let identifier: Identifier = change.require("identifier")?;
            if changes.insert(identifier.clone(), change).is_some() {
                return Err(ApiError::bad_request(format!("The transaction changes {identifier} twice")));
            }
        }
        self.commit(&changes).await.map(|_| no_content())
    }

    /// Commits all changes or none. Gives the new location and metadata of the last.
    async fn commit(&self, changes: &BTreeMap<Identifier, Object>) -> Result<Option<(String, Bytes)>> {
        for _ in 0..COMMIT_ATTEMPTS {
            let mut outcomes = Vec::new();
            for (identifier, change) in changes {
                outcomes.push((identifier, self.apply(identifier, change).await?));
            }
            let mut writes = Vec::new();
            for (identifier, applied) in &outcomes {
                writes.push(self.swap_for(identifier, applied));
            }
            // Each file is synced, and a disk takes many syncs at once nearly as fast as one.
            let swaps: Vec<_> = stream::iter(writes).buffered(FILES_AT_ONCE).try_collect().await?;
            let last = swaps
                .last()
                .zip(outcomes.last())
                .map(|(swap, (_, applied))| (swap.location.clone(), applied.json.clone()));
            if self.swap_or_discard(&swaps).await? {
                return Ok(last);
            }
        }
        Err(commit_conflict("Cannot commit: the table keeps changing"))
    }

    async fn swap_for<'a>(&self, identifier: &'a Identifier, applied: &Applied) -> Result<Swap<'a>> {
        let (kind, expected, home) = (Kind::Table, applied.base.clone(), applied.folder.clone());
        match expected.clone().filter(|_| !applied.is_changed) {
            Some(location) => Ok(Swap { kind, identifier, expected, location, home }),
            None => self.write_next(kind, identifier, expected, &home, &applied.json).await,
        }
    }

    async fn apply(&self, identifier: &Identifier, change: &Object) -> Result<Applied> {
        let requirements: Vec<TableRequirement> = change.require("requirements")?;
        let updates: Vec<TableUpdate> = change.require("updates")?;
        let base = self.entries().find(Kind::Table, identifier).await?;
        let (before, stored) = if let Some(location) = &base {
            let stored = self.warehouse.read(location).await?;
            let before = parse_table(&stored)?;
            requirements.iter().try_for_each(|requirement| check(requirement, &before))?;
            (before, Some(stored))
        } else if requirements.contains(&TableRequirement::NotExist) {
            self.entries().refuse_if_occupied(Kind::Table, identifier).await?;
            (self.blank_table(&updates)?, None)
        } else {
            return Err(Kind::Table.missing(identifier));
        };
        updates.iter().try_for_each(|update| refuse_stale(update, &before))?;

        let builder = before.into_builder(base.clone());
        let built = updates.into_iter().try_fold(builder, |builder, update| update.apply(builder));
        let built = built.and_then(TableMetadataBuilder::build).map_err(refusal)?;
        let folder = self.warehouse.confine(built.metadata.location())?;
        Ok(match stored.filter(|_| built.changes.is_empty()) {
            Some(json) => Applied { base, folder, json, is_changed: false },
            None => Applied { base, folder, json: serialize(&built.metadata)?, is_changed: true },
        })
    }

    /// What the updates of a staged create apply to. It is spelled out as JSON, because the crate's builder would
    /// renumber the fields, and the engine has written files with its own numbers already.
    fn blank_table(&self, updates: &[TableUpdate]) -> Result<TableMetadata> {
        let (mut id, mut format, mut schema, mut spec, mut order) = (None, None, None, None, None);
        for update in updates {
            match update {
                TableUpdate::AssignUuid { uuid } => id = id.or(Some(*uuid)),
                TableUpdate::UpgradeFormatVersion { format_version } => format = format.or(Some(*format_version)),
                TableUpdate::AddSchema { schema: added } => schema = schema.or(Some(added)),
                TableUpdate::AddSpec { spec: added } => spec = spec.or(Some(added)),
                TableUpdate::AddSortOrder { sort_order } => order = order.or(Some(sort_order)),
                _ => {}
            }
        }
        let schema =
            schema.ok_or_else(|| ApiError::bad_request("A commit that creates a table needs an add-schema update"))?;
        let spec = spec.cloned().unwrap_or_default().bind(schema.clone()).map_err(refusal)?;
        let order = order.cloned().unwrap_or_else(SortOrder::unsorted_order);
        let id = id.unwrap_or_else(Uuid::new_v4);
        let blank = json!({
            "format-version": check_format(format.unwrap_or(FormatVersion::V2))?,
            "table-uuid": id,
            "location": self.warehouse.default_location(&self.remote, id),
            "last-updated-ms": 0,
            "last-sequence-number": 0,
            "next-row-id": 0,
            "last-column-id": schema.highest_field_id(),
            "current-schema-id": schema.schema_id(),
            "schemas": [schema],
            "last-partition-id": spec.highest_field_id().unwrap_or(999),
            "default-spec-id": spec.spec_id(),
            "partition-specs": [spec],
            "default-sort-order-id": order.order_id,
            "sort-orders": [order],
        });
        parse_table(blank.to_string().as_bytes())
    }
}

struct Applied {
    /// The location of the metadata that the change was applied to; `None` for a new table.
    base: Option<String>,
    folder: String,
    json: Bytes,
    is_changed: bool,
}

/// Says what failed in Java's words, which some clients match.
fn check(requirement: &TableRequirement, table: &TableMetadata) -> Result<()> {
    let Err(failure) = requirement.check(Some(table)) else { return Ok(()) };
    let what = match requirement {
        TableRequirement::NotExist => "table already exists",
        TableRequirement::UuidMatch { .. } => "UUID does not match",
        TableRequirement::LastAssignedFieldIdMatch { .. } => "last assigned field id changed",
        TableRequirement::CurrentSchemaIdMatch { .. } => "current schema changed",
        TableRequirement::LastAssignedPartitionIdMatch { .. } => "last assigned partition id changed",
        TableRequirement::DefaultSpecIdMatch { .. } => "default partition spec changed",
        TableRequirement::DefaultSortOrderIdMatch { .. } => "default sort order changed",
        TableRequirement::RefSnapshotIdMatch { .. } => return Err(refusal(failure)),
    };
    Err(commit_conflict(format!("Requirement failed: {what}")))
}

/// A snapshot numbered against an older table, as happens when another branch moved. The crate calls that invalid,
/// but it is a conflict, which the engine resolves by trying again.
fn refuse_stale(update: &TableUpdate, table: &TableMetadata) -> Result<()> {
    let TableUpdate::AddSnapshot { snapshot } = update else { return Ok(()) };
    // A replace starts a new history, and keeps its number when it tries again.
    let least = table.last_sequence_number() + i64::from(snapshot.parent_snapshot_id().is_some());
    let is_behind = snapshot.sequence_number() < least && table.last_sequence_number() > 0
        || snapshot.first_row_id().is_some_and(|first| first < table.next_row_id());
    if is_behind {
        return Err(commit_conflict(format!(
            "Cannot add snapshot {}: the table has newer ones",
            snapshot.snapshot_id()
        )));
    }
    Ok(())
}
