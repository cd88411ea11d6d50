//! Changing the owner of a table, or of all tables in a namespace, while engines go on using them. No file is copied.

mod namespace;
mod plan;
mod table;
mod transfer;

pub use plan::MovePlan;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::jobs::Run;
use super::{Ownership, Work};
use crate::federation::Place;
use crate::protocol::{ApiError, Result};
use crate::snapshot::Snapshot;

const PURPOSE: &str = "move";
/// Tables whose writers are held, or that are being checked.
const TABLES_AT_ONCE: usize = 8;

/// Both places name a table, or both a namespace.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct MoveRequest {
    from: Place,
    to: Place,
    /// Drop the entry, without its files, at a source that has no `unregister`.
    #[serde(default)]
    drop_source: bool,
    /// Only check, and answer with the plan.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Move {
    from: Place,
    to: Place,
    drop_source: bool,
    /// What an admin should know, as the plan says it.
    notes: Vec<String>,
    tables: u64,
    moved: u64,
    /// The longest that any table's writers waited.
    longest_hold_ms: u64,
    /// The catalogs whose mounts now lead to the new namespace.
    switched_catalogs: Vec<String>,
}

impl MoveRequest {
    pub fn checked(self, snapshot: &Snapshot) -> Result<Move> {
        let [from, to] = [&self.from, &self.to].map(|place| snapshot.canonical(place));
        snapshot.remote(&from.remote).and(snapshot.remote(&to.remote))?;
        let is_nested = from.name.is_none() && (from.holds(&to) || to.holds(&from));
        let problem = match () {
            () if from.namespace.is_empty() || to.namespace.is_empty() => "from and to each need a namespace",
            () if from.name.is_some() != to.name.is_some() => {
                "from and to must both name a table, or both only a namespace"
            }
            () if from == to || is_nested => "from and to are the same place, or one lies in the other",
            () => {
                let (notes, tables, moved, longest_hold_ms, switched_catalogs) = Default::default();
                return Ok(Move {
                    from,
                    to,
                    drop_source: self.drop_source,
                    notes,
                    tables,
                    moved,
                    longest_hold_ms,
                    switched_catalogs,
                });
            }
        };
        Err(ApiError::bad_request(problem))
    }
}

struct Mover<'a> {
    ownership: &'a Ownership,
    run: &'a Run<Move>,
    order: Move,
    slots: Semaphore,
}

impl Work for Move {
    const KIND: &str = "move";

    async fn run(ownership: &Ownership, run: &Run<Self>) -> Result<()> {
        let order = run.job().work.clone();
        let mover = Mover { ownership, run, order, slots: Semaphore::new(TABLES_AT_ONCE) };
        mover.resume().await?;
        if mover.order.from.name.is_none() {
            return mover.move_namespace().await;
        }
        run.job().work.tables = 1;
        mover.move_table(&mover.order.from, &mover.order.to).await
    }
}

impl Mover<'_> {
    fn note(&self, notes: impl IntoIterator<Item = String>) {
        let known = &mut self.run.job().work.notes;
        for note in notes {
            if !known.contains(&note) {
                known.push(note);
            }
        }
    }
}

fn refusal(problem: impl std::fmt::Display) -> ApiError {
    ApiError::conflict("MoveException", problem)
}
