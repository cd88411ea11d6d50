//! The records that changes of the registry leave: a table got or lost a place, an owner or a conflict.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::table::Part;
use super::{Table, TableReport};
use crate::audit::{Record, SettingChange, Touched};
use crate::federation::Place;

pub const CHANGE_OPERATION: &str = "changeTable";

/// What such a record says of a table, before or after.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PlacesOnRecord {
    pub owner: Option<Place>,
    pub mirrors: Vec<Place>,
    pub seen_at: Vec<Place>,
    pub conflicts: Vec<Value>,
}

impl PlacesOnRecord {
    pub fn read(report: &Value) -> Self {
        Self::deserialize(report).unwrap_or_default()
    }

    pub fn of(table: &Table) -> Self {
        Self::read(&json!(TableReport::from(table)))
    }

    /// The owner and the places that lead to it.
    pub fn joined(&self) -> impl Iterator<Item = &Place> + Clone {
        self.owner.iter().chain(&self.mirrors)
    }

    pub fn all(&self) -> impl Iterator<Item = &Place> + Clone {
        self.joined().chain(&self.seen_at)
    }
}

/// The steps of a move and the lag of a mirror are not worth a record.
pub(super) fn is_notable(before: &Table, after: &Table) -> bool {
    fn parts(table: &Table) -> BTreeMap<&Place, Part> {
        table.places.iter().map(|entry| (&entry.place, entry.part)).collect()
    }
    let has_new_conflict = || {
        let known = Table { moving: None, ..before.clone() }.conflicts();
        after.conflicts().iter().any(|conflict| !known.contains(conflict))
    };
    parts(before) != parts(after) || has_new_conflict()
}

/// Every place that the table has or had goes on the record, so that a search for any of its names finds it.
pub(super) fn describe(record: &mut Record, before: &Table, after: &Table) {
    let mut places: Vec<&Place> = Vec::new();
    for place in after.owner().into_iter().chain(after.places()).chain(before.places()) {
        places.extend((!places.contains(&place)).then_some(place));
    }
    let touched =
        |place: &&Place| Some(Touched::new(place.namespace.clone(), place.name.clone()?, Some((*place).clone())));
    record.also = places
        .iter()
        .skip(1)
        .filter_map(touched)
        .map(|touched| Touched { table_id: Some(after.id), ..touched })
        .collect();
    record.place = places.first().copied().cloned();
    (record.remote, record.table_id) = (places.first().map(|place| place.remote.clone()), Some(after.id));
    let [old, new] = [before, after].map(|table| json!(TableReport::from(table)));
    record.change = Some(SettingChange { resource: format!("tables/{}", after.id), before: old, after: new }.into());
}
