//! Whether a commit shows in a table's metadata. No I/O.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::audit::Versions;
use crate::protocol::{Object, normal_location};

const MAX_BRANCH_CHARS: usize = 1024;

/// The requirements and updates of one table's commit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Commit {
    requirements: Vec<Value>,
    updates: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SnapshotHead {
    pub(super) snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    manifest_list: Option<String>,
    #[serde(default)]
    pub(super) timestamp_ms: i64,
}

pub(super) struct Metadata {
    fields: Object,
    pub(super) snapshots: HashMap<i64, SnapshotHead>,
    refs: Value,
}

/// Schemas, specs and sort orders: the list, the id in each, the id of the current one, and the field of the update.
struct Family(&'static str, &'static str, &'static str, &'static str);

const SCHEMAS: Family = Family("schemas", "schema-id", "current-schema-id", "schema");
const SPECS: Family = Family("partition-specs", "spec-id", "default-spec-id", "spec");
const ORDERS: Family = Family("sort-orders", "order-id", "default-sort-order-id", "sort-order");

/// Requirements on one number: the type, its field, and the metadata's.
const NUMBERS_REQUIRED: &[(&str, &str, &str)] = &[
    ("assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id"),
    ("assert-current-schema-id", "current-schema-id", "current-schema-id"),
    ("assert-default-spec-id", "default-spec-id", "default-spec-id"),
    ("assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id"),
];

impl Metadata {
    pub(super) fn new(fields: Object) -> Self {
        let snapshots: Vec<SnapshotHead> = fields.get("snapshots").ok().flatten().unwrap_or_default();
        let snapshots = snapshots.into_iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect();
        let mut metadata = Self { fields, snapshots, refs: Value::Null };
        metadata.refs = Some(metadata.field("refs")).filter(Value::is_object).unwrap_or_else(|| json!({}));
        // Old tables have no refs.
        let current = metadata.field("current-snapshot-id");
        if metadata.refs["main"].is_null() && current.as_i64().is_some_and(|id| id != -1) {
            metadata.refs["main"] = json!({"snapshot-id": current, "type": "branch"});
        }
        metadata
    }

    pub(super) fn field(&self, key: &str) -> Value {
        self.fields.get(key).ok().flatten().unwrap_or_default()
    }

    pub(super) fn heads(&self) -> BTreeMap<&String, &Value> {
        self.refs.as_object().into_iter().flatten().map(|(name, reference)| (name, &reference["snapshot-id"])).collect()
    }

    /// The same id with another manifest list is another commit: Java keeps the id when it rebases.
    fn has_snapshot(&self, sent: &Value) -> bool {
        let stored = sent["snapshot-id"].as_i64().and_then(|id| self.snapshots.get(&id));
        let lists = stored.and_then(|stored| stored.manifest_list.as_deref()).zip(sent["manifest-list"].as_str());
        lists.is_some_and(|(stored, sent)| normal_location(stored) == normal_location(sent))
    }

    fn descends(&self, head: Option<i64>, ancestor: Option<i64>) -> bool {
        let line = std::iter::successors(head, |id| self.snapshots.get(id)?.parent_snapshot_id);
        line.take(self.snapshots.len() + 1).any(|id| Some(id) == ancestor)
    }

    fn item(&self, list: &str, key: &str, id: &Value) -> Option<Value> {
        items(&self.field(list)).find(|item| item[key] == *id).cloned()
    }
}

impl Commit {
    /// What cannot be read has no effect that could be seen.
    pub(super) fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn actions<'a>(&'a self, action: &'a str) -> impl DoubleEndedIterator<Item = &'a Value> {
        self.updates.iter().filter(move |update| update["action"] == action)
    }

    fn requirement(&self, kind: &str) -> Option<&Value> {
        self.requirements.iter().find(|requirement| requirement["type"] == kind)
    }

    pub(super) fn creates(&self) -> bool {
        self.requirement("assert-create").is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    pub(super) fn adds_snapshot(&self) -> bool {
        self.actions("add-snapshot").next().is_some()
    }

    pub(super) fn asserted_uuid(&self) -> Option<String> {
        Some(self.requirement("assert-table-uuid")?["uuid"].as_str()?.to_ascii_lowercase())
    }

    pub(super) fn assigned_uuid(&self) -> Option<String> {
        Some(self.actions("assign-uuid").next_back()?["uuid"].as_str()?.to_ascii_lowercase())
    }

    pub(super) fn new_location(&self) -> Option<String> {
        self.actions("set-location").next_back()?["location"].as_str().map(normal_location)
    }

    /// The snapshots between which it moves `main`, or else another branch or tag, or the one that it only adds.
    pub(super) fn versions(&self) -> Option<Versions> {
        let moves = || self.actions("set-snapshot-ref").chain(self.actions("remove-snapshot-ref"));
        let Some(moved) = moves().rfind(|update| update["ref-name"] == "main").or_else(|| moves().next_back()) else {
            let staged = &self.actions("add-snapshot").next_back()?["snapshot"];
            let [snapshot_before, snapshot_after] =
                ["parent-snapshot-id", "snapshot-id"].map(|key| staged[key].as_i64());
            return Some(Versions {
                branch: Some(String::new()),
                snapshot_before,
                snapshot_after,
                ..Versions::default()
            });
        };
        let asserts_it =
            |required: &&Value| required["type"] == "assert-ref-snapshot-id" && required["ref"] == moved["ref-name"];
        let before = match self.requirements.iter().find(asserts_it) {
            Some(required) => required["snapshot-id"].as_i64(),
            None => {
                self.actions("add-snapshot").next().and_then(|added| added["snapshot"]["parent-snapshot-id"].as_i64())
            }
        };
        let branch = moved["ref-name"].as_str().filter(|name| *name != "main");
        Some(Versions {
            branch: branch.map(|name| name.chars().take(MAX_BRANCH_CHARS).collect()),
            snapshot_before: before.filter(|id| *id != -1),
            snapshot_after: moved["snapshot-id"].as_i64(),
            ..Versions::default()
        })
    }

    pub(super) fn has_a_snapshot_in(&self, table: &Metadata) -> bool {
        self.actions("add-snapshot").any(|update| table.has_snapshot(&update["snapshot"]))
    }

    /// Whether the table has moved past what the commit requires, so that it would be refused if it arrived now.
    pub(super) fn is_overtaken(&self, table: &Metadata) -> bool {
        self.requirements.iter().any(|required| match required["type"].as_str().unwrap_or_default() {
            "assert-create" => true,
            "assert-ref-snapshot-id" => {
                let id = |value: &Value| value["snapshot-id"].as_i64().filter(|id| *id != -1);
                required["ref"].as_str().is_some_and(|name| id(&table.refs[name]) != id(required))
            }
            kind => NUMBERS_REQUIRED.iter().filter(|(known, ..)| *known == kind).any(|(_, field, stored)| {
                required[field]
                    .as_i64()
                    .zip(table.field(stored).as_i64())
                    .is_some_and(|(required, stored)| required != stored)
            }),
        })
    }

    /// Whether the effect of every update shows. That of an unknown action never does.
    pub(super) fn shows_in(&self, table: &Metadata) -> bool {
        // Of several updates of one thing, only the last can show.
        let mut verdicts = BTreeMap::new();
        for (index, update) in self.updates.iter().enumerate() {
            verdicts.extend(self.verdicts(index, update, table));
        }
        verdicts.values().all(|shows| *shows)
    }

    /// Each thing that the update changes, and whether it is as the update leaves it.
    fn verdicts(&self, index: usize, update: &Value, table: &Metadata) -> Vec<(String, bool)> {
        let action = update["action"].as_str().unwrap_or_default();
        let one = |thing: &str, shows: bool| vec![(thing.to_owned(), shows)];
        let added = |family: &Family| {
            one(&index.to_string(), items(&table.field(family.0)).any(|item| same_definition(item, &update[family.3])))
        };
        let listed = |list: &str, key: &str, id: &Value, expected: Option<&Value>| {
            (format!("{list} {id}"), table.item(list, key, id).as_ref().map(normal) == expected.map(normal))
        };
        let put = |list, key, field: &str| vec![listed(list, key, &update[field][key], Some(&update[field]))];
        let removed = |list, key, field: &str| items(&update[field]).map(|id| listed(list, key, id, None)).collect();
        match action {
            "assign-uuid" => {
                one(action, table.field("table-uuid").as_str().map(str::to_ascii_lowercase) == self.assigned_uuid())
            }
            "upgrade-format-version" => {
                one(action, table.field("format-version").as_u64() >= update["format-version"].as_u64())
            }
            "set-location" => {
                let [stored, sent] = [&table.field("location"), &update["location"]]
                    .map(|location| location.as_str().map(normal_location));
                one(action, stored == sent)
            }
            "add-schema" => added(&SCHEMAS),
            "add-spec" => added(&SPECS),
            "add-sort-order" => added(&ORDERS),
            "set-current-schema" => one(action, self.is_current(index, &SCHEMAS, &update["schema-id"], table)),
            "set-default-spec" => one(action, self.is_current(index, &SPECS, &update["spec-id"], table)),
            "set-default-sort-order" => one(action, self.is_current(index, &ORDERS, &update["sort-order-id"], table)),
            "remove-schemas" => removed(SCHEMAS.0, SCHEMAS.1, "schema-ids"),
            "remove-partition-specs" => removed(SPECS.0, SPECS.1, "spec-ids"),
            "add-snapshot" => {
                one(&format!("snapshot {}", update["snapshot"]["snapshot-id"]), table.has_snapshot(&update["snapshot"]))
            }
            "remove-snapshots" => {
                let is_gone = |id: &Value| id.as_i64().is_some_and(|id| !table.snapshots.contains_key(&id));
                items(&update["snapshot-ids"]).map(|id| (format!("snapshot {id}"), is_gone(id))).collect()
            }
            "set-snapshot-ref" | "remove-snapshot-ref" => {
                one(&format!("ref {}", update["ref-name"]), self.ref_shows(update, table))
            }
            "set-properties" | "remove-properties" => {
                let properties = table.field("properties");
                let set = update["updates"].as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
                let unset = items(&update["removals"]).filter_map(Value::as_str).map(|key| (key, &Value::Null));
                set.chain(unset).map(|(key, value)| (format!("property {key}"), properties[key] == *value)).collect()
            }
            "set-statistics" => put("statistics", "snapshot-id", "statistics"),
            "set-partition-statistics" => put("partition-statistics", "snapshot-id", "partition-statistics"),
            "add-encryption-key" => put("encryption-keys", "key-id", "encryption-key"),
            "remove-statistics" => removed("statistics", "snapshot-id", "snapshot-id"),
            "remove-partition-statistics" => removed("partition-statistics", "snapshot-id", "snapshot-id"),
            "remove-encryption-key" => removed("encryption-keys", "key-id", "key-id"),
            _ => one(&index.to_string(), false),
        }
    }

    /// The id -1 means the one that the commit added last.
    fn is_current(&self, index: usize, family: &Family, id: &Value, table: &Metadata) -> bool {
        let current = table.field(family.2);
        if *id != -1 {
            return current == *id;
        }
        let added = self.updates[..index].iter().rev().find_map(|update| update.get(family.3));
        added
            .zip(table.item(family.0, family.1, &current))
            .is_some_and(|(added, current)| same_definition(&current, added))
    }

    /// Later commits may have built on a snapshot that this one added.
    fn ref_shows(&self, update: &Value, table: &Metadata) -> bool {
        let stored = &table.refs[update["ref-name"].as_str().unwrap_or_default()];
        if update["action"] == "remove-snapshot-ref" {
            return stored.is_null();
        }
        let id = &update["snapshot-id"];
        let is_new = self.actions("add-snapshot").any(|added| added["snapshot"]["snapshot-id"] == *id);
        let settings = ["type", "max-ref-age-ms", "max-snapshot-age-ms", "min-snapshots-to-keep"];
        (stored["snapshot-id"] == *id || is_new && table.descends(stored["snapshot-id"].as_i64(), id.as_i64()))
            && settings.iter().all(|setting| update[setting].is_null() || update[setting] == stored[setting])
    }
}

/// The items of an array, or a single value as the only one.
fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    match value {
        Value::Array(items) => items.iter(),
        Value::Null => [].iter(),
        single => std::slice::from_ref(single).iter(),
    }
}

/// The catalog picks the id of a schema, spec or order, and those of a spec's fields if they are left out.
fn same_definition(stored: &Value, sent: &Value) -> bool {
    let definition = |value: &Value| {
        let mut fields = value["fields"].clone();
        for field in fields.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            field.remove("field-id");
        }
        normal(&json!({"fields": fields, "identifiers": value["identifier-field-ids"]}))
    };
    definition(stored) == definition(sent)
}

/// Without what catalogs write as they please: nulls, empty lists and maps, and spaces in a type.
fn normal(value: &Value) -> Value {
    let is_kept = |value: &Value| !(value.is_null() || *value == json!([]) || *value == json!({}));
    match value {
        Value::Array(items) => items.iter().map(normal).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(_, value)| is_kept(value)).map(|(key, value)| (key.clone(), normal(value))).collect()
        }
        Value::String(text) if text.starts_with("decimal(") => text.replace(' ', "").into(),
        other => other.clone(),
    }
}
