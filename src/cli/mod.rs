//! The command line: `serve`, `demo`, and a client of the admin API.

mod access;
mod api;
mod audit;
mod database;
mod demo;
mod output;
mod puts;
mod resources;
mod samples;
mod serve;
mod tables;
mod verify;

use std::process::ExitCode;

use api::Connected;
use clap::{Parser, Subcommand};
use puts::{CatalogFields, ExportFields, GrantFields, IssuerFields, RemoteFields, WebhookFields};
use resources::Action;

/// One Iceberg REST endpoint in front of many catalogs.
#[derive(Parser)]
#[command(name = "floegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(serve::Serve),
    /// Run the gateway with two local catalogs and sample tables
    Demo(serve::Serve),
    /// Manage the catalogs behind the gateway
    Remote(Connected<Action<RemoteFields>>),
    /// Manage what engines name as their warehouse
    Catalog(Connected<Action<CatalogFields>>),
    /// Manage the identity providers whose tokens the gateway takes
    Issuer(Connected<Action<IssuerFields>>),
    /// Manage the programs that log in with an id and a secret
    Client(Connected<access::ClientTask>),
    /// Manage who may do what
    Grant(Connected<Action<GrantFields>>),
    /// Find out why something is allowed or refused
    Access(Connected<access::AccessTask>),
    /// Manage the keys with which the gateway signs for remotes
    Key(Connected<access::KeyTask>),
    /// See who owns tables, resolve conflicts, and move tables between remotes
    Table(Connected<tables::TableTask>),
    /// Search, export and verify the request log
    Audit(Box<audit::Audit>),
    /// Back up and restore the database, or carry it over from SQLite to PostgreSQL
    #[command(subcommand)]
    Database(database::DatabaseTask),
    /// Manage where events about tables are sent
    Webhook(Connected<Action<WebhookFields>>),
    /// Manage the Iceberg tables that the request log is copied to
    AuditTable(Connected<Action<ExportFields>>),
}

pub async fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(command) => command.run(async |_, _| Ok(())).await,
        Command::Demo(command) => demo::run(command).await,
        Command::Remote(command) => command.run().await,
        Command::Catalog(command) => command.run().await,
        Command::Issuer(command) => command.run().await,
        Command::Access(command) => command.run().await,
        Command::Key(command) => command.run().await,
        Command::Client(command) => command.run().await,
        Command::Grant(command) => command.run().await,
        Command::Table(command) => command.run().await,
        Command::Audit(command) => command.run().await,
        Command::Database(command) => command.run().await,
        Command::Webhook(command) => command.run().await,
        Command::AuditTable(command) => command.run().await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
