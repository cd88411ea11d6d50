//! An Iceberg table that the log is copied to.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cloud, Context, Kind, Remote, Resource, Settings, Span, kept_in};
use crate::protocol::{ApiError, Name, Namespace, Result};

/// Keeps an Iceberg table with one row for each request. The gateway creates it, and nobody else may write to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Export {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    /// One of kind `local`, or one with S3 `storage` and a `writer` that is the gateway's own.
    pub remote: String,
    #[schema(value_type = Vec<String>)]
    pub namespace: Namespace,
    #[schema(value_type = String)]
    pub table: Name,
    /// Between commits. By default 10m.
    #[serde(default = "default_interval")]
    pub interval: Span,
    /// How long a query may go on reading a replaced snapshot. By default 6h.
    #[serde(default = "default_keep_snapshots")]
    pub keep_snapshots: Span,
}

fn default_interval() -> Span {
    Span::seconds(600)
}

fn default_keep_snapshots() -> Span {
    Span::seconds(6 * 3600)
}

impl Resource for Export {
    kept_in!(exports, "export");
    const READS_LOG: bool = true;

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        let remote = context.settings.require::<Remote>(&self.remote)?;
        let can_write = remote.writer.as_ref().is_some_and(|login| !login.acts_as_caller())
            && remote.storage.iter().any(|storage| storage.cloud == Cloud::S3);
        if remote.kind != Kind::Local && !can_write {
            return Err(ApiError::bad_request(format!(
                "The gateway writes the table's files itself, so the remote '{}' must be local, or have S3 storage and a \
                 writer that does not act as the caller",
                self.remote
            )));
        }
        if self.namespace.is_empty() {
            return Err(ApiError::bad_request("namespace needs at least one level"));
        }
        let is_rival = |other: &&Self| {
            other.name != self.name
                && (&other.remote, &other.namespace, &other.table) == (&self.remote, &self.namespace, &self.table)
        };
        if let Some(other) = context.settings.all::<Self>().find(is_rival) {
            return Err(ApiError::already_exists(format!("The export '{}' writes that table", other.name)));
        }
        self.interval.check_within("interval", Duration::from_millis(100), Duration::from_hours(24))?;
        self.keep_snapshots.check_within("keep-snapshots", Duration::ZERO, Duration::from_hours(30 * 24)).map(|()| None)
    }

    fn users(_name: &str, _settings: &Settings) -> Vec<String> {
        Vec::new()
    }
}
