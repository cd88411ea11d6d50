//! A record as a flat row, for spreadsheets and SQL.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Serialize;

use super::Record;
use crate::protocol::Namespace;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// May come from a caller or a remote.
    Text,
    /// Made by the gateway, such as an id or an address.
    Code,
    Number,
    /// A number with more digits than a spreadsheet keeps.
    SnapshotId,
    Time,
}

pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(i64),
    Time(Timestamp),
}

type Column = (&'static str, Kind, for<'a> fn(&'a Record) -> Option<Cell<'a>>);

fn text(value: Option<&str>) -> Option<Cell<'_>> {
    value.map(|text| Cell::Text(text.into()))
}

fn shown(value: Option<impl ToString>) -> Option<Cell<'static>> {
    value.map(|value| Cell::Text(value.to_string().into()))
}

/// JSON, or a string as itself.
fn json(value: &impl Serialize) -> Option<Cell<'static>> {
    let json = serde_json::to_string(value).ok().filter(|json| !matches!(&**json, "null" | "[]"))?;
    Some(Cell::Text(if json.starts_with('"') { serde_json::from_str::<String>(&json).ok()? } else { json }.into()))
}

/// Levels are joined by dots, and quoted as in SQL where that would be ambiguous.
fn dotted(namespace: &Namespace) -> Cell<'static> {
    let level = |level: &str| {
        if level.contains(['.', '"']) { format!("\"{}\"", level.replace('"', "\"\"")) } else { level.to_owned() }
    };
    Cell::Text(namespace.iter().map(|name| level(name)).collect::<Vec<_>>().join(".").into())
}

/// The schema of exported tables, so columns are only ever added, at the end.
pub const COLUMNS: &[Column] = &[
    ("sequence", Kind::Number, |record| Some(Cell::Number(record.sequence))),
    ("time", Kind::Time, |record| Some(Cell::Time(record.time))),
    ("request_id", Kind::Code, |record| shown(Some(record.request_id))),
    ("principal", Kind::Text, |record| text(record.principal.as_deref())),
    ("actor", Kind::Text, |record| text(record.actor.as_deref())),
    ("principal_groups", Kind::Text, |record| json(record.groups.as_ref()?)),
    ("attempted_as", Kind::Text, |record| text(record.attempted_as.as_deref())),
    ("source", Kind::Code, |record| shown(record.source)),
    ("engine", Kind::Text, |record| text(record.engine.as_deref())),
    ("operation", Kind::Text, |record| text(record.operation.as_deref())),
    ("path", Kind::Code, |record| text(record.path.as_deref())),
    ("catalog_name", Kind::Text, |record| text(record.catalog.as_deref())),
    ("namespace", Kind::Text, |record| record.namespace.as_ref().map(dotted)),
    ("table_name", Kind::Text, |record| text(record.table.as_deref())),
    ("table_id", Kind::Code, |record| shown(record.table_id)),
    ("remote", Kind::Text, |record| {
        text(record.place.as_ref().map(|place| &*place.remote).or(record.remote.as_deref()))
    }),
    ("remote_namespace", Kind::Text, |record| Some(dotted(&record.place.as_ref()?.namespace))),
    ("remote_table", Kind::Text, |record| text(record.place.as_ref()?.name.as_deref())),
    ("grant_name", Kind::Text, |record| text(record.grant.as_deref())),
    ("login", Kind::Text, |record| text(Some(&record.login.as_ref()?.name))),
    ("login_type", Kind::Text, |record| json(&record.login.as_ref()?.flow)),
    ("login_client_id", Kind::Text, |record| text(record.login.as_ref()?.client_id.as_deref())),
    ("login_user", Kind::Text, |record| text(record.login.as_ref()?.user.as_deref())),
    ("login_role", Kind::Text, |record| text(record.login.as_ref()?.role.as_deref())),
    ("remote_request_id", Kind::Text, |record| text(record.remote_request_id.as_deref())),
    ("branch", Kind::Text, |record| text(record.versions.as_ref()?.branch.as_deref())),
    ("snapshot_before", Kind::SnapshotId, |record| record.versions.as_ref()?.snapshot_before.map(Cell::Number)),
    ("snapshot_after", Kind::SnapshotId, |record| record.versions.as_ref()?.snapshot_after.map(Cell::Number)),
    ("metadata_before", Kind::Text, |record| text(record.versions.as_ref()?.metadata_before.as_deref())),
    ("metadata_after", Kind::Text, |record| text(record.versions.as_ref()?.metadata_after.as_deref())),
    ("credential_by", Kind::Text, |record| json(&record.credential.as_ref()?.by)),
    ("credential_access", Kind::Text, |record| shown(Some(record.credential.as_ref()?.access))),
    ("credential_scope", Kind::Text, |record| json(&record.credential.as_ref()?.scope)),
    ("credential_expires_at", Kind::Time, |record| record.credential.as_ref()?.expires_at.map(Cell::Time)),
    ("credential_fingerprint", Kind::Text, |record| text(Some(&record.credential.as_ref()?.fingerprint))),
    ("no_credential", Kind::Text, |record| text(record.no_credential.as_deref())),
    ("status", Kind::Number, |record| Some(Cell::Number(record.status?.into()))),
    ("outcome", Kind::Code, |record| text(Some(record.outcome.as_str()))),
    ("error", Kind::Text, |record| text(record.error.as_deref())),
    ("repeats", Kind::Code, |record| shown(record.repeats)),
    ("gateway_micros", Kind::Number, |record| Some(Cell::Number(record.gateway_micros))),
    ("remote_micros", Kind::Number, |record| Some(Cell::Number(record.remote_micros))),
    ("also", Kind::Text, |record| Some(&record.also).filter(|also| !also.is_empty()).and_then(json)),
    ("change", Kind::Text, |record| json(record.change.as_ref()?)),
    ("hash", Kind::Code, |record| text(record.hash.as_deref())),
];

pub struct CsvWriter(csv::Writer<Vec<u8>>);

impl Default for CsvWriter {
    fn default() -> Self {
        Self(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new()))
    }
}

impl CsvWriter {
    /// With a byte-order mark, without which Excel does not read UTF-8.
    pub fn heading() -> Vec<u8> {
        format!("\u{feff}{}\r\n", COLUMNS.iter().map(|(name, ..)| *name).collect::<Vec<_>>().join(",")).into()
    }

    pub fn row(&mut self, record: &Record) {
        for (_, kind, cell) in COLUMNS {
            let cell = match (cell(record), kind) {
                (None, _) => "".into(),
                (Some(Cell::Text(text)), kind) => defused(text, *kind),
                (Some(Cell::Number(id)), Kind::SnapshotId) => format!("'{id}").into(),
                (Some(Cell::Number(number)), _) => number.to_string().into(),
                (Some(Cell::Time(time)), _) => format!("{time:.6}").into(),
            };
            self.0.write_field(cell.as_bytes()).expect("memory can be written");
        }
        self.0.write_record(None::<&[u8]>).expect("every row has all columns");
    }

    pub fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("memory can be written")
    }
}

/// Puts an apostrophe wherever a spreadsheet could begin a formula, a number or a date. Some split a line at
/// semicolons and tabs too, whatever its quotes say.
fn defused(text: Cow<'_, str>, kind: Kind) -> Cow<'_, str> {
    const SEPARATORS: [char; 4] = [';', '\t', '\r', '\n'];
    let is_plain =
        |part: &str| part.is_empty() || part.starts_with(|first: char| first.is_alphabetic() || "[{".contains(first));
    let begins_plainly = kind == Kind::Code || is_plain(&text);
    if begins_plainly && !text.contains(SEPARATORS) {
        return text;
    }
    let mut cell = String::new();
    for (index, part) in text.split_inclusive(SEPARATORS).enumerate() {
        let is_safe = if index == 0 { begins_plainly } else { is_plain(part.trim_start_matches(' ')) };
        cell.extend([if is_safe { "" } else { "'" }, part]);
    }
    cell.into()
}
