//! `floegate database`, which works on the database itself and needs no running gateway.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::output::print;
use crate::server::Database;
use crate::store::{Store, create_private_folder};

#[derive(clap::Subcommand)]
pub(super) enum DatabaseTask {
    /// Copy the database, SQLite or PostgreSQL, into one file while gateways go on serving
    Backup {
        /// Must not exist yet
        file: PathBuf,
        #[command(flatten)]
        database: Database,
    },
    /// Fill a new database, SQLite or PostgreSQL, from such a file
    Restore {
        file: PathBuf,
        #[command(flatten)]
        database: Database,
    },
}

impl DatabaseTask {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let done = match &self {
            Self::Backup { file, database } => {
                format!(
                    "Copied {} rows from {} to {}",
                    back_up(database, file).await?,
                    database.describe(),
                    file.display()
                )
            }
            Self::Restore { file, database } => {
                format!("Restored {} rows into {}", restore(file, database).await?, database.describe())
            }
        };
        Ok(print(format!("{done}. The secret key and the files of local catalogs are not among them."))?)
    }
}

async fn back_up(database: &Database, file: &Path) -> anyhow::Result<u64> {
    let own_file = database.sqlite_file();
    ensure!(
        database.database_url.is_some() || own_file.exists(),
        "there is no {}; set --data-dir or --database-url",
        own_file.display()
    );
    ensure!(!file.exists(), "{} exists already", file.display());
    let scratch = super::output::scratch_beside(file)?;
    let count = copy(database.open().await?, Store::sqlite(scratch.path()).await?).await?;
    scratch.persist_noclobber(file)?.sync_all()?;
    Ok(count)
}

async fn restore(file: &Path, database: &Database) -> anyhow::Result<u64> {
    ensure!(file.is_file(), "there is no file {}", file.display());
    // Opening migrates, and the file must stay one that its own release can restore.
    let scratch = tempfile::tempdir()?;
    for suffix in ["", "-wal"] {
        let part = PathBuf::from(format!("{}{suffix}", file.display()));
        if part.exists() {
            std::io::copy(&mut File::open(&part)?, &mut File::create(scratch.path().join(format!("backup{suffix}")))?)?;
        }
    }
    let backup = Store::sqlite(&scratch.path().join("backup"))
        .await
        .with_context(|| format!("{} is not a backup that this release can open", file.display()))?;
    if database.database_url.is_none() {
        create_private_folder(&database.data_dir)?;
    }
    copy(backup, database.open().await?).await
}

async fn copy(from: Store, to: Store) -> anyhow::Result<u64> {
    let count = from.copy_to(&to).await;
    tokio::join!(from.close(), to.close());
    count
}
