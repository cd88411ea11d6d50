//! The CloudEvents that a record stands for. No I/O.

use serde_json::{Value, json};

use crate::audit::{Outcome, Record, TableNote};
use crate::federation::Place;
use crate::ownership::{CHANGE_OPERATION, PlacesOnRecord};
use crate::protocol::Operation;
use crate::settings::{EventKind, Webhook};

pub(super) struct Event {
    /// The same whenever it is sent.
    pub(super) id: String,
    /// The table's id, or else its place. Events with one subject are delivered in order.
    pub(super) subject: String,
    pub(super) json: Value,
}

/// The table's id and its place. A write that is under way may know only the latter.
pub(super) fn subjects(table: TableNote<'_>) -> impl Iterator<Item = String> {
    table.id.map(|id| id.to_string()).into_iter().chain(table.place.map(Place::escaped))
}

/// `position` is the entry with which the request entered the log, and orders the events of a table.
pub(super) fn events_of(record: &Record, position: i64, webhook: &Webhook, log: &str) -> Vec<Event> {
    let is_in_scope = |table: TableNote<'_>| {
        let lies_in = |remote: &String, place: &Place| {
            *place.remote == **remote && place.namespace.starts_with(&webhook.namespace)
        };
        webhook.remote.as_ref().is_none_or(|remote| table.place.is_some_and(|place| lies_in(remote, place)))
    };
    let is_of_several = record.catalog_operation() == Some(Operation::CommitTransaction);
    let mut events = Vec::new();
    for (index, table) in record.tables().enumerate().take(if is_of_several { usize::MAX } else { 1 }) {
        let is_wanted = if is_of_several { is_in_scope(table) } else { record.tables().any(is_in_scope) };
        let Some(subject) = subjects(table).next().filter(|_| is_wanted) else { continue };
        for kind in kinds(record).into_iter().filter(|kind| webhook.events.is_empty() || webhook.events.contains(kind))
        {
            let name = json!(kind).as_str().unwrap_or_default().to_owned();
            let id = format!("{}-{index}-{name}", record.request_id);
            let json = json!({
                "specversion": "1.0",
                "id": id,
                "source": format!("urn:floegate:{log}"),
                "type": format!("floegate.table.{name}"),
                "subject": subject,
                "time": record.time,
                "sequence": format!("{position:020}"),
                "datacontenttype": "application/json",
                "data": data(record, table, kind),
            });
            events.push(Event { id, subject: subject.clone(), json });
        }
    }
    events
}

fn kinds(record: &Record) -> Vec<EventKind> {
    if let Some(change) = &record.change {
        let [before, after] = [&change.before, &change.after].map(PlacesOnRecord::read);
        // A rename and a drop have events of their own.
        let is_write = record.operation.as_deref() == Some(CHANGE_OPERATION)
            && record.principal.is_some()
            && before.owner.is_some();
        let has_conflict = after.conflicts.iter().any(|conflict| !before.conflicts.contains(conflict));
        let kinds =
            [(EventKind::OwnerChanged, before.owner != after.owner && !is_write), (EventKind::Conflict, has_conflict)];
        return kinds
            .into_iter()
            .filter(|(_, applies)| *applies && record.outcome == Outcome::Ok)
            .map(|(kind, _)| kind)
            .collect();
    }
    let kind = match (record.catalog_operation(), record.outcome) {
        _ if record.repeats.is_some() => None,
        (Some(Operation::UpdateTable | Operation::CommitTransaction), Outcome::Failed)
            if record.status == Some(409) =>
        {
            Some(EventKind::CommitConflicted)
        }
        // A staged table has no versions, and exists only once it is committed.
        (Some(Operation::CreateTable), Outcome::Ok) if record.versions.is_none() => None,
        (
            Some(
                Operation::UpdateTable
                | Operation::CommitTransaction
                | Operation::CreateTable
                | Operation::RegisterTable,
            ),
            Outcome::Ok,
        ) => Some(EventKind::Committed),
        (Some(Operation::RenameTable), Outcome::Ok) => Some(EventKind::Renamed),
        (Some(Operation::DropTable | Operation::UnregisterTable), Outcome::Ok) => Some(EventKind::Dropped),
        (Some(operation), Outcome::Unknown)
            if operation.path().contains("/tables")
                || record.table_id.is_some()
                || operation == Operation::RegisterTable =>
        {
            Some(EventKind::Unclear)
        }
        _ => None,
    };
    kind.into_iter().collect()
}

fn data(record: &Record, table: TableNote<'_>, kind: EventKind) -> Value {
    let mut data = json!({
        "request-id": record.request_id,
        "operation": record.operation,
        "principal": record.principal,
        "table-id": table.id,
        "place": table.place,
    });
    if let Some(change) = &record.change {
        (data["owner-before"], data["owner"]) = (change.before["owner"].clone(), change.after["owner"].clone());
        data["conflicts"] = change.after["conflicts"].clone();
        return data;
    }
    (data["catalog"], data["namespace"], data["table"]) =
        (json!(record.catalog), json!(table.namespace), json!(table.name));
    data["versions"] = json!(table.versions);
    if kind == EventKind::Renamed {
        data["to"] = json!(record.also.first());
    }
    data
}
