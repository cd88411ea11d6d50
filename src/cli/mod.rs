//! The command line: `serve`, `demo`, and a client of the admin API.

mod access;
mod api;
mod apply;
mod audit;
mod checks;
mod database;
mod demo;
mod engines;
mod login;
mod manifest;
mod outline;
mod output;
mod puts;
mod ready;
mod resources;
mod samples;
mod serve;
mod tables;
mod verify;

use std::process::ExitCode;

use api::{Connected, Connection, Single};
use clap::{CommandFactory, Parser, Subcommand};
use puts::{CatalogFields, ExportFields, GrantFields, IssuerFields, WebhookFields};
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
    /// Ask whether the gateway is ready, as a probe does
    Ready(ready::Ready),
    /// Log in as yourself, at an issuer, with a browser on any device
    Login(login::Login),
    /// Forget that login
    Logout(Connection),
    /// Say who the gateway takes you for, and what you may use
    Whoami(Single<login::Whoami>),
    /// Make the settings equal to YAML or JSON files, all or nothing
    Apply(Single<apply::Apply>),
    /// Print the settings as a file for apply, without secrets
    Export(Single<apply::Export>),
    /// Print the federation matrix, with one row for each remote
    Map(Single<checks::Map>),
    /// Print the settings with which an engine uses a catalog
    EngineConfig(Single<engines::EngineConfig>),
    /// Manage and check the catalogs behind the gateway
    Remote(Connected<checks::RemoteTask>),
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
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Through a buffer, since the generator panics at a closed pipe.
fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "floegate", &mut script);
    Ok(output::print(String::from_utf8(script)?.trim_end())?)
}

pub async fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(command) => command.run(async |_, _| Ok(())).await,
        Command::Demo(command) => demo::run(command).await,
        Command::Ready(command) => command.run().await,
        Command::Login(command) => command.run().await,
        Command::Logout(connection) => login::log_out(&connection),
        Command::Whoami(command) => command.run().await,
        Command::Apply(command) => command.run().await,
        Command::Export(command) => command.run().await,
        Command::Map(command) => command.run().await,
        Command::EngineConfig(command) => command.run().await,
        Command::Completions { shell } => print_completions(shell),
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
