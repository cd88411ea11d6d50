//! Floegate: one Iceberg REST endpoint in front of many catalogs.
//!
//! Each module uses only those listed before it. `docs/architecture.md` follows a request through them.

// Proving that a move's future is `Send` goes through every call below it.
#![recursion_limit = "256"]

pub mod protocol;

pub mod store;

mod settings;

mod outbound;

mod federation;

mod telemetry;

mod audit;

mod auth;

mod local;

mod remote;

mod snapshot;

mod ownership;

pub mod vending;

pub mod feeds;

mod gateway;

mod check;

pub mod admin;

mod console;

pub mod server;

pub mod cli;
