//! The record of every request: collected while it runs, chained and signed, and read back by filter.

mod append;
mod blocks;
mod chain;
mod checkpoint;
mod columns;
mod filter;
mod inbox;
mod index;
mod ledger;
mod log;
mod notes;
mod open;
mod record;
mod retention;
mod scan;
mod traffic;
mod trail;
mod usage;
mod verify;

pub use chain::{Verdict, Verifier};
pub use checkpoint::Checkpoint;
pub use columns::{COLUMNS, Cell, CsvWriter, Kind as ColumnKind};
pub use filter::{Filter, Topic};
pub use ledger::{Ledger, View};
pub use log::Log;
pub use notes::{CredentialNote, LoginNote, SettingChange, Touched, Vending, Versions};
pub use record::{Outcome, Record, TableNote};
pub use scan::{Entry, Order, Transcript};
pub use traffic::Traffic;
pub use trail::{RemoteCalls, Trail};
pub use usage::Usage;
