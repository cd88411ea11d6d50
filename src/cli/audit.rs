//! `floegate audit`.

use std::io::Write;
use std::path::PathBuf;

use serde_json::Value;

use super::api::{Api, Connection};
use super::output::{Column, items, joined, place, print, print_item, print_items, printable, scope, text};
use super::puts::levels;
use super::verify::Verify;

const COLUMNS: &[Column] = &[
    ("TIME", |record| seconds(&record["time"])),
    ("PRINCIPAL", |record| {
        text(&record["principal"]) + &record["actor"].as_str().map(|actor| format!(" by {actor}")).unwrap_or_default()
    }),
    ("OPERATION", |record| text(&record["operation"])),
    ("ON", |record| match name_used(record) {
        _ if record["catalog"].is_null() && record["place"].is_object() => place(&record["place"]),
        named => named + &text(&record["change"]["resource"]),
    }),
    ("REMOTE", |record| text(&record["remote"])),
    ("STATUS", |record| text(&record["status"])),
    ("OUTCOME", |record| text(&record["outcome"])),
    ("REQUEST-ID", |record| text(&record["request-id"])),
];

const REACH_COLUMNS: &[Column] = &[
    ("GRANTEE", |row| text(&row["grantee"])),
    ("ROLE", |row| row["role"].as_str().unwrap_or("none").to_owned()),
    ("AS", name_used),
    ("GRANT", |row| text(&row["grant"])),
    ("DENIED-BY", |row| text(&row["denied-by"])),
    ("IMPERSONATORS", |row| joined(&row["impersonators"], ", ")),
    ("FROM", |row| seconds(&row["from"])),
    ("UNTIL", |row| seconds(&row["until"])),
];

const USAGE_COLUMNS: &[Column] = &[
    ("TABLE", |row| place(&row["place"])),
    ("PRINCIPAL", |row| text(&row["principal"])),
    ("READS", |row| text(&row["reads"])),
    ("WRITES", |row| text(&row["writes"])),
    ("CREDENTIALS", |row| text(&row["credentials"])),
    ("DENIED", |row| text(&row["denied"])),
    ("LAST", |row| seconds(&row["last"])),
    ("NAMES", |row| joined(&row["names"], ", ")),
    ("ENGINES", |row| joined(&row["engines"], "; ")),
];

/// As `--table` takes it.
fn name_used(item: &Value) -> String {
    let (all, catalog) = (scope(item), text(&item["catalog"]));
    all.strip_prefix(&format!("{catalog}.")).map_or(all.clone(), |rest| format!("{catalog}:{rest}"))
}

fn seconds(time: &Value) -> String {
    time.as_str().map(|time| time.chars().take(19).chain(['Z']).collect()).unwrap_or_default()
}

#[derive(clap::Args)]
pub(super) struct Audit {
    #[command(subcommand)]
    task: Option<AuditTask>,
    #[command(flatten)]
    filters: Filters,
    /// The most records to show
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Show records as they come, until Ctrl-C
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum AuditTask {
    /// Write the log, oldest first. JSON Lines without a filter has every entry, and can be verified
    Export {
        #[arg(long, default_value = "jsonl", value_parser = ["jsonl", "csv"])]
        format: String,
        /// Begin after the entry with this sequence number
        #[arg(long, value_name = "SEQUENCE")]
        after: Option<u64>,
        /// Go on with new entries, until Ctrl-C
        #[arg(long, short)]
        follow: bool,
        /// A file, which appears only if the export is whole [default: standard output]
        #[arg(long, short, conflicts_with = "follow")]
        output: Option<PathBuf>,
    },
    /// Check the gateway's log, or an export without a gateway, and name the first bad entry
    Verify(Verify),
    /// Print a signed checkpoint, to keep where the gateway's operators cannot change it
    Checkpoint,
    /// Show the log's extent, and how far webhooks and exports have come
    Status,
    /// Say who could reach the table that the filters name: now, --at a time, or --since one
    Reach {
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
    },
    /// Count the requests of each principal for each table
    Usage,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// The X-Request-Id of a reply
    #[arg(long, global = true)]
    request_id: Option<String>,
    /// Such as client:etl
    #[arg(long, global = true)]
    principal: Option<String>,
    /// The client that impersonated the principal
    #[arg(long, global = true)]
    actor: Option<String>,
    /// An operationId, such as updateTable
    #[arg(long, global = true)]
    operation: Option<String>,
    /// The namespace and table are then as this catalog has them
    #[arg(long, global = true)]
    catalog: Option<String>,
    /// Without a catalog, the namespace and table are then as this remote has them
    #[arg(long, global = true)]
    remote: Option<String>,
    /// Dots separate levels
    #[arg(long, global = true)]
    namespace: Option<String>,
    /// A name, which finds the table under its other names too, or CATALOG:NAMESPACE.TABLE
    #[arg(long, global = true)]
    table: Option<String>,
    /// A table's id, as `floegate table show` gives it
    #[arg(long, global = true)]
    table_id: Option<String>,
    /// ok, denied, failed or unknown
    #[arg(long, global = true)]
    outcome: Option<String>,
    /// The earliest time, such as 2027-03-01 or 2027-03-01T09:30:00+01:00
    #[arg(long, global = true, value_name = "TIME")]
    since: Option<String>,
    /// Only before this time
    #[arg(long, global = true, value_name = "TIME")]
    until: Option<String>,
}

impl Filters {
    fn query(mut self) -> anyhow::Result<Vec<(&'static str, String)>> {
        let whole = self
            .table
            .as_deref()
            .filter(|_| self.namespace.is_none() && self.catalog.is_none() && self.remote.is_none());
        if let Some((catalog, (namespace, table))) = whole
            .and_then(|name| name.split_once(':'))
            .and_then(|(catalog, rest)| Some((catalog, rest.rsplit_once('.')?)))
        {
            (self.catalog, self.namespace, self.table) =
                (Some(catalog.into()), Some(namespace.into()), Some(table.into()));
        }
        anyhow::ensure!(
            self.namespace.is_some() || !self.table.as_ref().is_some_and(|name| name.contains('.')),
            "a dot in --table could be part of the name or not; write CATALOG:NAMESPACE.TABLE, or give --namespace"
        );
        let filters = [
            ("request-id", self.request_id),
            ("principal", self.principal),
            ("actor", self.actor),
            ("operation", self.operation),
            ("catalog", self.catalog),
            ("remote", self.remote),
            ("namespace", self.namespace.map(|dotted| levels(&dotted).join("\x1f"))),
            ("table", self.table),
            ("table-id", self.table_id),
            ("outcome", self.outcome),
            ("since", self.since),
            ("until", self.until),
        ];
        Ok(filters.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

impl Audit {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (filters, as_json) = (self.filters.query()?, self.connection.json);
        let mut query: Vec<_> = filters.iter().map(|(key, value)| (*key, value.as_str())).collect();
        if let Some(AuditTask::Verify(verify)) = self.task {
            anyhow::ensure!(query.is_empty(), "verify takes no filter; --after checks the later entries only");
            return verify.run(&self.connection).await;
        }
        let api = self.connection.open().await?.without_deadline();
        let report = async |name, query: &[(&str, &str)], columns| {
            let rows = api.get(&format!("/admin/v1/audit/{name}"), query).await?;
            anyhow::Ok(print_items(items(&rows["items"]), columns, as_json)?)
        };
        match &self.task {
            None if self.follow => follow(&api, query, as_json).await,
            None | Some(AuditTask::Verify(_)) => {
                Ok(print_items(api.list("/admin/v1/audit", &query, self.limit).await?, COLUMNS, as_json)?)
            }
            Some(AuditTask::Export { format, after, follow, output }) => {
                let (after, follow) = (after.map(|after| after.to_string()), follow.to_string());
                query.extend(
                    [("format", &**format), ("follow", &follow)]
                        .into_iter()
                        .chain(after.as_deref().map(|after| ("after", after))),
                );
                export(&api, &query, output.as_deref()).await
            }
            Some(AuditTask::Checkpoint) => {
                Ok(print(text(&api.get("/admin/v1/audit/status", &query).await?["checkpoint"]))?)
            }
            Some(AuditTask::Status) => Ok(print_item(&api.get("/admin/v1/audit/status", &query).await?, as_json)?),
            Some(AuditTask::Reach { at }) => {
                query.extend(at.as_deref().map(|at| ("at", at)));
                report("reach", &query, REACH_COLUMNS).await
            }
            Some(AuditTask::Usage) => report("usage", &query, USAGE_COLUMNS).await,
        }
    }
}

async fn export(api: &Api, query: &[(&str, &str)], output: Option<&std::path::Path>) -> anyhow::Result<()> {
    let Some(output) = output else {
        return api.stream("/admin/v1/audit/export", query, |chunk| Ok(std::io::stdout().write_all(chunk)?)).await;
    };
    let mut file = super::output::scratch_beside(output)?;
    api.stream("/admin/v1/audit/export", query, |chunk| Ok(file.write_all(chunk)?)).await?;
    Ok(file.persist(output)?.sync_all()?)
}

async fn follow(api: &Api, mut query: Vec<(&str, &str)>, as_json: bool) -> anyhow::Result<()> {
    query.push(("follow", "true"));
    let show = |line: &[u8]| {
        let record: Value = serde_json::from_slice(line)?;
        let cells = || {
            COLUMNS
                .iter()
                .map(|(_, cell)| Some(cell(&record)).filter(|cell| !cell.is_empty()).unwrap_or_else(|| "-".to_owned()))
        };
        if record["stage"] != "intent" {
            print(if as_json { record.to_string() } else { printable(&cells().collect::<Vec<_>>().join("  ")) })?;
        }
        Ok(())
    };
    api.stream_lines("/admin/v1/audit/export", &query, show).await
}
