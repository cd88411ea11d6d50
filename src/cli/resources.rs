//! `list`, `get`, `put` and `delete`, the same for every resource.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Task};
use super::output::{Column, print, print_item, print_items};
use crate::protocol::MAX_REQUEST_BYTES;
use crate::settings::{Resource, check_name, parse_document};

/// The flags of one resource's `put`, and its columns in a list.
pub(super) trait Fields: clap::Args {
    type Resource: Resource;
    const COLUMNS: &[Column];

    /// The fields that the flags set; null for each that they leave alone.
    fn document(&self) -> anyhow::Result<Value>;
}

#[derive(clap::Subcommand)]
pub(super) enum Action<F: Fields> {
    /// List all
    List,
    /// Show one
    Get { name: String },
    /// Create one, or replace it whole
    Put {
        name: String,
        /// A JSON document as the admin API takes it, or - for standard input; flags override its fields
        #[arg(long, short)]
        file: Option<PathBuf>,
        #[command(flatten)]
        fields: F,
    },
    /// Delete one that nothing refers to
    Delete { name: String },
}

impl<F: Fields> Task for Action<F> {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let all = format!("/admin/v1/{}", F::Resource::PLURAL);
        let one = |name: &str| check_name(name).map(|()| format!("{all}/{name}"));
        match self {
            Self::List => print_items(api.list(&all, &[], usize::MAX).await?, F::COLUMNS, as_json)?,
            Self::Get { name } => print_item(&api.get(&one(&name)?, &[]).await?, as_json)?,
            Self::Put { name, file, fields } => {
                let mut document = file.as_deref().map_or_else(|| Ok(json!({})), read_document)?;
                for (key, value) in
                    fields.document()?.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
                {
                    document[key] = value.clone();
                }
                print_saved(&api.call(Method::PUT, &one(&name)?, &document).await?, as_json)?;
            }
            Self::Delete { name } => {
                api.call(Method::DELETE, &one(&name)?, &Value::Null).await?;
                print(if as_json {
                    json!({ "deleted": name }).to_string()
                } else {
                    format!("Deleted the {} '{name}'", F::Resource::SINGULAR)
                })?;
            }
        }
        Ok(())
    }
}

pub(super) fn print_saved(saved: &Value, as_json: bool) -> std::io::Result<()> {
    print_item(saved, as_json)?;
    if let Some(field) = ["client-secret", "secret"].iter().find(|field| !as_json && saved[field].is_string()) {
        eprintln!("Keep the {field} now: it is not shown again.");
    }
    Ok(())
}

/// `-` is standard input.
pub(super) fn read_input(file: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes);
    let result = if file == Path::new("-") {
        read(&mut std::io::stdin())
    } else {
        std::fs::File::open(file).and_then(|mut opened| read(&mut opened))
    };
    result.with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(
        bytes.len() <= MAX_REQUEST_BYTES,
        "{} is over the limit of {} MiB",
        file.display(),
        MAX_REQUEST_BYTES >> 20
    );
    Ok(bytes)
}

fn read_document(file: &Path) -> anyhow::Result<Value> {
    parse_document(&read_input(file)?).with_context(|| file.display().to_string())
}
