//! `floegate apply`, and its inverse, `floegate export`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::bail;
use http::Method;
use indexmap::IndexMap;
use serde_json::Value;

use super::api::{Api, Refused, Task};
use super::manifest::Manifest;
use super::output::{flatten, items, print, print_item, print_lines, printable, text};
use crate::settings::{MOST_PROBLEMS, Resource, for_each_resource};

#[derive(clap::Args)]
pub(super) struct Apply {
    /// A file, a folder of them, or - for standard input. Repeatable
    #[arg(long, short, required = true)]
    file: Vec<PathBuf>,
    /// Only print what would change
    #[arg(long)]
    dry_run: bool,
    /// Also delete every resource that the files do not name
    #[arg(long)]
    prune: bool,
    /// Print the secrets that are generated for new clients and webhooks, also if the output is no terminal
    #[arg(long)]
    show_secrets: bool,
}

impl Task for Apply {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let mut applied = self.send(api, Manifest::read(&self.file)?).await?;
        // Output that is no terminal is most likely a job's log.
        let shows_secrets = self.show_secrets || std::io::stdout().is_terminal();
        for change in applied["changes"].as_array_mut().into_iter().flatten().filter(|_| !shows_secrets) {
            if let Some(secret) = change.get_mut("secret") {
                *secret = Value::Null;
            }
        }
        if as_json {
            return Ok(print_item(&applied, true)?);
        }
        let changes = items(&applied["changes"]);
        let count = |side: &str| changes.iter().filter(|change| change[side].is_null()).count();
        let (created, deleted) = (count("before"), count("after"));
        let counts = format!(
            "{created} created, {} changed, {deleted} deleted, {} unchanged",
            changes.len() - created - deleted,
            applied["unchanged"]
        );
        let summary =
            if self.dry_run { format!("Dry run, so nothing was changed. It would be: {counts}") } else { counts };
        Ok(print_lines(changes.iter().flat_map(diff_lines).chain([summary]))?)
    }
}

impl Apply {
    async fn send(&self, api: &Api, mut manifest: Manifest) -> anyhow::Result<Value> {
        // Without one of the files, every reference to what it holds would be a problem too.
        if manifest.faults.is_empty() {
            let path = format!("/admin/v1/apply?prune={}&dry-run={}", self.prune, self.dry_run || manifest.has_flaws());
            match api
                .without_deadline()
                .call(Method::POST, &path, &Value::Object(std::mem::take(&mut manifest.bundle)))
                .await
            {
                Ok(applied) if !manifest.has_flaws() => return Ok(applied),
                Ok(_) => {}
                Err(error) => {
                    let listed =
                        error.downcast_ref::<Refused>().and_then(|refused| refused.body.get("problems")).cloned();
                    manifest.take_in(serde_json::from_value(listed.ok_or(error)?)?);
                }
            }
        }
        let lines = manifest.located_problems();
        for line in &lines {
            eprintln!("{}", printable(line));
        }
        let more =
            if lines.len() >= MOST_PROBLEMS || !manifest.faults.is_empty() { ", and there may be more" } else { "" };
        bail!("{} problem{}{more}; nothing was changed", lines.len(), if lines.len() == 1 { "" } else { "s" })
    }
}

fn fields_of(document: &Value) -> BTreeMap<String, String> {
    let mut rows = Vec::new();
    flatten("", document, &mut rows);
    rows.into_iter()
        .filter_map(|row| <[String; 2]>::try_from(row).ok().map(Into::into))
        .filter(|(path, _): &(String, String)| !["", "name"].contains(&path.as_str()))
        .collect()
}

fn diff_lines(change: &Value) -> Vec<String> {
    let (resource, [before, after]) =
        (text(&change["resource"]), ["before", "after"].map(|side| fields_of(&change[side])));
    if change["after"].is_null() {
        return vec![format!("- {resource}")];
    }
    let mut lines = vec![format!("{} {resource}", if change["before"].is_null() { '+' } else { '~' })];
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(path), after.get(path));
        let line = |sign, value| match path.strip_suffix(".sealed").filter(|_| value == "true") {
            Some(secret) => format!("    {sign} {secret}: (a secret)"),
            None => format!("    {sign} {path}: {value}"),
        };
        lines.extend(
            [('-', old), ('+', new)]
                .into_iter()
                .filter(|_| old != new)
                .filter_map(|(sign, value)| Some(line(sign, value?))),
        );
    }
    lines.extend((change["replaces-secret"] == true).then(|| "    ~ a secret is replaced".to_owned()));
    lines.extend(change.get("secret").map(|secret| match (secret.as_str(), resource.strip_prefix("clients/")) {
        (Some(secret), _) => format!("    Its secret, which is not shown again: {secret}"),
        (None, Some(client)) => {
            format!("    Its secret is not shown here; get one with: floegate client rotate {client} --overlap 0s")
        }
        (None, None) => "    Its secret is not shown here; give one, as in secret: {env: NAME}".to_owned(),
    }));
    lines
}

#[derive(clap::Args)]
pub(super) struct Export {
    #[arg(long, default_value = "yaml")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl Task for Export {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let mut bundle = api.get("/admin/v1/export", &[]).await?;
        let in_order = for_each_resource!(R => bundle.get_mut(R::PLURAL).map(|section| (R::PLURAL, section.take())));
        let sections: IndexMap<_, _> = in_order.into_iter().flatten().collect();
        let file = if as_json || self.format == Format::Json {
            serde_json::to_string_pretty(&sections)?
        } else {
            serde_saphyr::to_string(&sections)?
        };
        Ok(print(file.strip_suffix('\n').unwrap_or(&file))?)
    }
}
