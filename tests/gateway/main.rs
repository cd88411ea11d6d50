//! The gateway tested over HTTP, with a module for each promise.
//!
//! The tests use SQLite. With `FLOEGATE_TEST_POSTGRES` set to a server's URL, each makes a database there instead.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod accountable;
mod admin;
mod checks;
mod cli;
mod closed;
mod commits;
mod console;
mod contained;
mod credentials;
mod faults;
mod fresh;
mod gitops;
mod grants;
mod impersonation;
mod issuers;
mod kinds;
mod listings;
mod local;
mod login;
mod minting;
mod moves;
mod observed;
mod operations;
mod ownership;
mod remote_logins;
mod replicas;
mod settling;
mod shield;
mod signing;
mod support;
mod tls;
mod transparent;
