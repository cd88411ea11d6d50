//! `floegate remote`, with its checks, and `floegate map`.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Task};
use super::output::{Column, items, print, print_item, print_items, print_lines, print_markdown, text};
use super::puts::{RemoteFields, levels};
use super::resources::Action;
use crate::settings::check_name;

#[derive(clap::Subcommand)]
pub(super) enum RemoteTask {
    #[command(flatten)]
    Resource(Action<RemoteFields>),
    /// Log in, list, load a table and read a file, and say what to fix. Fails if a step does
    Check {
        name: String,
        /// The table to load, as the remote names it [default: the first that is found]
        #[arg(long, value_name = "NAMESPACE.TABLE")]
        table: Option<String>,
        /// Also create a scratch table in this namespace, commit to it and drop it
        #[arg(long, value_name = "NAMESPACE")]
        write: Option<String>,
        /// Where to read the file, if the remote names a store that the gateway's settings do not
        #[arg(long, value_name = "URL")]
        storage_endpoint: Option<String>,
    },
    /// List its earlier checks
    Checks { name: String },
}

impl Task for RemoteTask {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let path = |name: &str, end| check_name(name).map(|()| format!("/admin/v1/remotes/{name}/{end}"));
        match self {
            Self::Resource(action) => action.run(api, as_json).await,
            Self::Check { name, table, write, storage_endpoint } => {
                let table = table.as_deref().map(|dotted| dotted.rsplit_once('.').unwrap_or(("", dotted)));
                let namespace = table.map(|(namespace, _)| namespace).or(write.as_deref());
                anyhow::ensure!(namespace != Some(""), "--table takes NAMESPACE.TABLE, and --write a namespace");
                anyhow::ensure!(
                    write.is_none() || write.as_deref() == namespace,
                    "--table must be in the namespace of --write"
                );
                let asked = json!({
                    "namespace": levels(namespace.unwrap_or_default()),
                    "table": table.map(|(_, name)| name),
                    "write": write.is_some(),
                    "storage-endpoint": storage_endpoint,
                });
                let check = api.without_deadline().call(Method::POST, &path(&name, "check")?, &asked).await?;
                if as_json { print_item(&check, true) } else { print_lines(check_lines(&check)) }?;
                anyhow::ensure!(
                    check["result"] != "failed",
                    "the check of '{name}' failed at: {}",
                    failed_steps(&check)
                );
                Ok(())
            }
            Self::Checks { name } => {
                const COLUMNS: &[Column] = &[
                    ("TIME", time_of),
                    ("BY", |check| text(&check["principal"])),
                    ("RESULT", |check| text(&check["result"])),
                    ("FAILED-AT", failed_steps),
                ];
                Ok(print_items(items(&api.get(&path(&name, "checks")?, &[]).await?["items"]), COLUMNS, as_json)?)
            }
        }
    }
}

fn time_of(check: &Value) -> String {
    text(&check["time"])
        .parse::<jiff::Timestamp>()
        .map(|time| time.strftime("%F %R UTC").to_string())
        .unwrap_or_default()
}

fn failed_steps(check: &Value) -> String {
    let failed = items(&check["steps"]).into_iter().filter(|step| step["result"] == "failed");
    failed
        .map(|step| format!("{} {}", text(&step["login"]), text(&step["step"])).trim().to_owned())
        .collect::<Vec<_>>()
        .join(", ")
}

fn check_lines(check: &Value) -> Vec<String> {
    let entry = |result: &str, what: &Value, about: &Value| {
        let advice = [("Likely cause", "cause"), ("Fix", "fix")].into_iter();
        let advice = advice.filter_map(|(label, field)| Some(format!("{:11}{label}: {}", "", about[field].as_str()?)));
        [format!("  {result:9}{}: {}", text(what), text(&about["detail"]))]
            .into_iter()
            .chain(advice)
            .collect::<Vec<_>>()
    };
    let heading = format!("Check of '{}': {}", text(&check["remote"]), text(&check["result"]));
    let (mut lines, warnings) = (vec![heading], items(&check["warnings"]));
    for steps in items(&check["steps"]).chunk_by(|left, right| left["login"] == right["login"]) {
        lines.extend(steps[0]["login"].as_str().map(|login| format!("With the {login} login")));
        lines.extend(steps.iter().flat_map(|step| entry(&text(&step["result"]), &step["step"], step)));
    }
    lines.extend((!warnings.is_empty()).then(|| "Its settings".to_owned()));
    lines.extend(warnings.iter().flat_map(|warning| entry("warning", &warning["topic"], warning)));
    lines
}

#[derive(clap::Args)]
pub(super) struct Map {
    #[arg(long, default_value = "table")]
    format: MapFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MapFormat {
    Table,
    Markdown,
    Json,
}

const MAP_COLUMNS: &[Column] = &[
    ("REMOTE", |row| text(&row["name"])),
    ("KIND", |row| text(&row["kind"])),
    ("READ", |row| text(&row["read"])),
    ("WRITE", |row| text(&row["write"])),
    ("LOGIN", |row| match (row["reader"].as_str(), row["writer"].as_str()) {
        (Some(reader), Some(writer)) if reader != writer => format!("{reader}, {writer} to write"),
        (reader, writer) => reader.or(writer).unwrap_or("none").to_owned(),
    }),
    ("IDENTITY", |row| text(&row["identity"])),
    ("VENDING", |row| text(&row["vending"])),
    ("FRESHNESS", |row| text(&row["freshness"])),
    ("CONTACT", |row| text(&row["contact"])),
    ("LAST-CHECK", |row| match &row["last-check"] {
        Value::Null => "never".to_owned(),
        check => format!(
            "{}, {}{}",
            text(&check["result"]),
            time_of(check),
            if row["check-outdated"] == true { ", changed since" } else { "" }
        ),
    }),
];

impl Task for Map {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let map = api.get("/admin/v1/map", &[]).await?;
        Ok(match if as_json { MapFormat::Json } else { self.format } {
            MapFormat::Table if map["remotes"] == json!([]) => {
                print("There is no remote yet; see `floegate apply --help`.")
            }
            MapFormat::Table => print_items(items(&map["remotes"]), MAP_COLUMNS, false),
            MapFormat::Markdown => print_markdown(&items(&map["remotes"]), MAP_COLUMNS),
            MapFormat::Json => print(format!("{map:#}")),
        }?)
    }
}
