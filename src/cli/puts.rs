//! The flags and columns of each resource. No flag takes a secret, because others can read a command line.

use anyhow::Context;
use serde_json::{Value, json};

use super::output::{Column, joined, scope, text};
use super::resources::Fields;
use crate::settings::{Catalog, Client, Export, Grant, Issuer, Remote, Webhook};

const NAME: Column = ("NAME", |item| text(&item["name"]));

#[derive(clap::Args)]
pub(super) struct RemoteFields {
    /// Such as rest, polaris, unity, horizon, glue or local
    #[arg(long)]
    kind: Option<String>,
    /// The catalog URI that an engine would use
    #[arg(long)]
    uri: Option<String>,
    /// The warehouse that an engine would name
    #[arg(long)]
    warehouse: Option<String>,
    /// The catalog needs no login. Any other login goes in --file
    #[arg(long)]
    no_login: bool,
    /// Whom to ask about this remote
    #[arg(long)]
    contact: Option<String>,
}

impl Fields for RemoteFields {
    type Resource = Remote;
    const COLUMNS: &[Column] = &[
        NAME,
        ("KIND", |item| text(&item["kind"])),
        ("URI", |item| text(&item["uri"])),
        ("WAREHOUSE", |item| text(&item["warehouse"])),
        ("READER", |item| text(&item["reader"]["type"])),
        ("WRITER", |item| text(&item["writer"]["type"])),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        let writer = self.no_login.then(|| json!({"type": "none"}));
        Ok(
            json!({"kind": self.kind, "uri": self.uri, "warehouse": self.warehouse, "writer": writer, "contact": self.contact}),
        )
    }
}

#[derive(clap::Args)]
pub(super) struct CatalogFields {
    /// As in `sales=finance:sales_prod`, `all=finance` or `=finance` for the root; dots separate levels. Repeatable
    #[arg(long, value_name = "PATH=REMOTE[:NAMESPACE]")]
    mount: Vec<String>,
}

impl Fields for CatalogFields {
    type Resource = Catalog;
    const COLUMNS: &[Column] = &[
        NAME,
        ("MOUNTS", |item| {
            let describe = |mount: &Value| {
                let target = format!("{}:{}", text(&mount["remote"]), joined(&mount["namespace"], "."));
                format!("{}={}", joined(&mount["path"], "."), target.trim_end_matches(':'))
            };
            item["mounts"].as_array().into_iter().flatten().map(describe).collect::<Vec<_>>().join("  ")
        }),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        let parse = |mount: &String| {
            let (path, target) =
                mount.split_once('=').with_context(|| format!("--mount {mount}: expected PATH=REMOTE[:NAMESPACE]"))?;
            let (remote, namespace) = target.split_once(':').unwrap_or((target, ""));
            Ok(json!({"path": levels(path), "remote": remote, "namespace": levels(namespace)}))
        };
        let mounts = self.mount.iter().map(parse).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(json!({"mounts": unless_empty(&mounts)}))
    }
}

#[derive(clap::Args)]
pub(super) struct IssuerFields {
    /// The provider's URL, exactly as in the `iss` of its tokens
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// What a token's `aud` must hold. Repeatable
    #[arg(long)]
    audience: Vec<String>,
    /// The claim that lists a user's groups [default: groups]
    #[arg(long)]
    groups_claim: Option<String>,
    /// The claim by which grants name a user [default: sub]
    #[arg(long)]
    subject_claim: Option<String>,
}

impl Fields for IssuerFields {
    type Resource = Issuer;
    const COLUMNS: &[Column] =
        &[NAME, ("ISSUER", |item| text(&item["issuer"])), ("AUDIENCES", |item| joined(&item["audiences"], ", "))];

    fn document(&self) -> anyhow::Result<Value> {
        Ok(json!({
            "issuer": self.issuer,
            "audiences": unless_empty(&self.audience),
            "groups-claim": self.groups_claim,
            "subject-claim": self.subject_claim,
        }))
    }
}

#[derive(clap::Args)]
pub(super) struct ClientFields {
    /// A group, which grants name as group:clients/<GROUP>. Repeatable
    #[arg(long)]
    group: Vec<String>,
    /// It may get a token for any user that it names, as Trino's session=USER does
    #[arg(long)]
    may_impersonate: bool,
    /// The issuer whose subjects those users are
    #[arg(long, value_name = "ISSUER")]
    users_of: Option<String>,
}

impl Fields for ClientFields {
    type Resource = Client;
    const COLUMNS: &[Column] = &[
        NAME,
        ("GROUPS", |item| joined(&item["groups"], ", ")),
        ("MAY-IMPERSONATE", |item| text(&item["may-impersonate"])),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        Ok(
            json!({"groups": unless_empty(&self.group), "may-impersonate": self.may_impersonate.then_some(true), "users-of": self.users_of}),
        )
    }
}

#[derive(clap::Args)]
pub(super) struct GrantFields {
    /// Such as client:etl, user:corp/dana or group:corp/finance
    #[arg(long)]
    grantee: Option<String>,
    /// read, write or manage in a catalog; audit or admin without one
    #[arg(long)]
    role: Option<String>,
    /// The catalog, or a remote's own
    #[arg(long)]
    catalog: Option<String>,
    /// Only this namespace and all under it; dots separate levels
    #[arg(long)]
    namespace: Option<String>,
    /// Only this table, view or function
    #[arg(long)]
    table: Option<String>,
    /// Block the role and those above it
    #[arg(long)]
    deny: bool,
}

impl Fields for GrantFields {
    type Resource = Grant;
    const COLUMNS: &[Column] = &[
        NAME,
        ("GRANTEE", |item| text(&item["grantee"])),
        ("EFFECT", |item| text(&item["effect"])),
        ("ROLE", |item| text(&item["role"])),
        ("ON", scope),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        // An unset shell variable must not widen a grant to the whole catalog.
        anyhow::ensure!(
            self.namespace.as_deref() != Some(""),
            "--namespace is empty; leave it out to name the whole catalog"
        );
        Ok(json!({
            "grantee": self.grantee,
            "role": self.role,
            "catalog": self.catalog,
            "namespace": self.namespace.as_deref().map(levels),
            "table": self.table,
            "effect": self.deny.then_some("deny"),
        }))
    }
}

#[derive(clap::Args)]
pub(super) struct WebhookFields {
    /// The receiver's URL
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// committed, commit-conflicted, renamed, dropped, unclear, owner-changed or conflict [default: all]. Repeatable
    #[arg(long)]
    event: Vec<String>,
    /// Only tables at this remote
    #[arg(long)]
    remote: Option<String>,
    /// Only tables in or under this namespace of the remote; dots separate levels
    #[arg(long)]
    namespace: Option<String>,
}

impl Fields for WebhookFields {
    type Resource = Webhook;
    const COLUMNS: &[Column] = &[
        NAME,
        ("URL", |item| text(&item["url"])),
        ("EVENTS", |item| joined(&item["events"], ", ")),
        ("REMOTE", |item| text(&item["remote"])),
        ("NAMESPACE", scope),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        let namespace = self.namespace.as_deref().map(levels);
        Ok(json!({"url": self.to, "events": unless_empty(&self.event), "remote": self.remote, "namespace": namespace}))
    }
}

#[derive(clap::Args)]
pub(super) struct ExportFields {
    /// A local remote, or one with S3 storage
    #[arg(long)]
    remote: Option<String>,
    /// Dots separate levels
    #[arg(long)]
    namespace: Option<String>,
    /// A table that does not exist yet
    #[arg(long)]
    table: Option<String>,
    /// Between commits [default: 10m]
    #[arg(long)]
    interval: Option<String>,
}

impl Fields for ExportFields {
    type Resource = Export;
    const COLUMNS: &[Column] = &[
        NAME,
        ("REMOTE", |item| text(&item["remote"])),
        ("TABLE", scope),
        ("INTERVAL", |item| text(&item["interval"])),
    ];

    fn document(&self) -> anyhow::Result<Value> {
        let namespace = self.namespace.as_deref().map(levels);
        Ok(json!({"remote": self.remote, "namespace": namespace, "table": self.table, "interval": self.interval}))
    }
}

pub(super) fn levels(dotted: &str) -> Vec<&str> {
    if dotted.is_empty() { Vec::new() } else { dotted.split('.').collect() }
}

fn unless_empty<T>(items: &[T]) -> Option<&[T]> {
    Some(items).filter(|items| !items.is_empty())
}
