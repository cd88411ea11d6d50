//! A table as admins see it: its state, what needs their attention, and the command that resolves it.

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Table;
use super::table::{Condition, Entry, Part};
use crate::federation::Place;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = Table)]
pub struct TableReport {
    /// Stays the same across renames and moves.
    #[schema(value_type = String, format = "uuid")]
    id: Uuid,
    uuid: String,
    location: String,
    /// The one place that takes the table's commits.
    owner: Option<Place>,
    /// The places whose names lead to the owner.
    mirrors: Vec<Place>,
    /// The places that merely show the table.
    seen_at: Vec<Place>,
    state: State,
    /// All three kinds, in more detail.
    places: Vec<Entry>,
    conflicts: Vec<Conflict>,
}

/// An `unclaimed` table is owned where it takes its first commit; a `contested` one has several places and no owner.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = TableState)]
enum State {
    Unclaimed,
    Contested,
    Owned,
    Moving,
    Orphaned,
    Diverged,
    Dropped,
}

#[derive(PartialEq, Serialize, ToSchema)]
pub(super) struct Conflict {
    problem: String,
    command: String,
}

impl From<&Table> for TableReport {
    fn from(table: &Table) -> Self {
        let state = match table.owner() {
            _ if table.moving.is_some() => State::Moving,
            Some(_) if table.in_condition(Condition::Diverged).next().is_some() => State::Diverged,
            Some(_) => State::Owned,
            None if table.is_orphaned() => State::Orphaned,
            None if table.places.is_empty() => State::Dropped,
            None if table.places.len() == 1 => State::Unclaimed,
            None => State::Contested,
        };
        Self {
            id: table.id,
            uuid: table.uuid.clone(),
            location: table.location.clone(),
            owner: table.owner().cloned(),
            mirrors: table.mirrors().map(|entry| entry.place.clone()).collect(),
            seen_at: table.playing(Part::Seen).cloned().collect(),
            state,
            places: table.places.clone(),
            conflicts: table.conflicts(),
        }
    }
}

fn listed<'a>(places: impl Iterator<Item = &'a Place>) -> String {
    places.map(Place::to_string).collect::<Vec<_>>().join(" and ")
}

impl Table {
    fn in_condition(&self, condition: Condition) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(move |entry| entry.condition == Some(condition)).map(|entry| &entry.place)
    }

    /// The command that makes `owner` the owner, and all other places but `except` its mirrors.
    fn set_owner_command(&self, owner: &Place, except: Option<&Place>) -> String {
        let others = self.places().filter(|place| *place != owner && Some(*place) != except);
        let command = format!("floegate table set-owner {} {}", self.id, owner.argument());
        let mirrors: String = others.map(|place| [" --mirror ", &place.argument()].concat()).collect();
        command + if mirrors.is_empty() { " --no-mirrors" } else { &mirrors }
    }

    /// Why `place` takes no commit, and what an admin can do about it.
    pub(super) fn why_not_owned(&self, place: &Place) -> String {
        let others = listed(self.playing(Part::Seen).filter(|other| *other != place));
        match self.owner() {
            Some(owner) => format!(
                "{place} shows a table that {owner} owns, and commits to both would corrupt it. An admin can make it a mirror: {}",
                self.set_owner_command(owner, None)
            ),
            None if self.is_orphaned() => {
                let Conflict { problem, command } = self.orphaned();
                format!("{problem}: {command}")
            }
            None => format!(
                "{place} shows the same table as {others}, and commits to more than one would corrupt it. An admin must name its owner, as in: {}",
                self.set_owner_command(place, None)
            ),
        }
    }

    fn orphaned(&self) -> Conflict {
        let problem = "The table is orphaned: its owner dropped or replaced it";
        match self
            .playing(Part::Seen)
            .next()
            .or(self.mirrors().find(|entry| entry.is_at_remote()).map(|entry| &entry.place))
        {
            Some(heir) => Conflict {
                problem: format!(
                    "{problem}. An admin can free its names with `floegate table forget {}`, or if the files are still there, name a new owner",
                    self.id
                ),
                command: self.set_owner_command(heir, None),
            },
            None => Conflict {
                problem: format!("{problem}. An admin can free its names"),
                command: format!("floegate table forget {}", self.id),
            },
        }
    }

    pub(super) fn conflicts(&self) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        let mut add = |problem: String, command: String| conflicts.push(Conflict { problem, command });
        let seen = self.playing(Part::Seen);
        match (self.owner(), seen.clone().next()) {
            (None, _) if self.is_orphaned() => return vec![self.orphaned()],
            (Some(owner), Some(_)) if self.moving.is_none() => {
                add(
                    format!("{owner} owns the table, and {} shows it too without being a mirror", listed(seen)),
                    self.set_owner_command(owner, None),
                );
            }
            (None, Some(first)) if self.places.len() > 1 => {
                add(
                    format!(
                        "{} show the same table, and none is its owner. Name the one that has its latest commit",
                        listed(seen)
                    ),
                    self.set_owner_command(first, None),
                );
            }
            _ => {}
        }
        if let Some(owner) = self.owner() {
            for place in self.in_condition(Condition::Diverged) {
                let problem = format!(
                    "{place} has commits that the owner {owner} lacks. Stop whoever writes there, repeat their work at the owner, and then accept the mirror as it is"
                );
                add(problem, self.set_owner_command(owner, None));
            }
            for place in self.in_condition(Condition::Replaced) {
                let problem = format!(
                    "The remote has another table at {place}, which is hidden because that name leads to {owner}. Remove it there, or give up the name"
                );
                add(problem, self.set_owner_command(owner, Some(place)));
            }
        }
        for outer in self.lies_within.iter().filter(|_| !self.places.is_empty()) {
            let problem = format!(
                "Its location is or lies in that of the table {outer}, whose cleanup would delete its files. Rewrite one of them elsewhere, and survey again"
            );
            add(problem, "floegate table survey".to_owned());
        }
        conflicts
    }
}
