//! `floegate engine-config`: the settings of docs/engines.md, filled in for one catalog.

use std::fmt::Write;

use anyhow::ensure;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::api::{Api, Task};
use super::output::{items, print, print_item, text};
use crate::settings::{Address, check_name, unknown_name};
use crate::store::variable;

const SECRET_VARIABLE: &str = "FLOEGATE_CLIENT_SECRET";
const SECRET_BLANK: &str = "$CLIENT_SECRET";

#[derive(clap::Args)]
#[command(after_help = "The client's secret is taken from FLOEGATE_CLIENT_SECRET, or else left as $CLIENT_SECRET.")]
pub(super) struct EngineConfig {
    engine: Engine,
    /// A catalog, or a remote's own
    catalog: String,
    /// The client that the engine logs in as [default: left as $CLIENT_ID]
    #[arg(long)]
    client: Option<String>,
    /// What the engine calls the catalog [default: its name, with _ for . and -]
    #[arg(long)]
    name: Option<String>,
    /// Where the engine reaches the gateway [default: its --public-url, or else --url]
    #[arg(long, value_name = "URL", value_parser = |text: &str| Address::try_from(text.to_owned()))]
    gateway: Option<Address>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    Spark,
    Trino,
    Pyiceberg,
    Duckdb,
}

struct Target {
    name: String,
    gateway: String,
    catalog: String,
    client: String,
    secret: String,
    /// The map's rows of the catalog's remotes. Empty for a caller who may not see them.
    remotes: Vec<Value>,
}

impl Task for EngineConfig {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let engine = self.engine;
        let target = self.target(api).await?;
        let (file, config) = match engine {
            Engine::Spark => ("spark-defaults.conf".to_owned(), target.spark()),
            Engine::Trino => (format!("etc/catalog/{}.properties", target.name), target.trino()),
            Engine::Pyiceberg => ("~/.pyiceberg.yaml".to_owned(), target.pyiceberg()?),
            Engine::Duckdb => ("a session with the extensions httpfs, avro and iceberg".to_owned(), target.duckdb()),
        };
        if as_json {
            return Ok(print_item(&json!({"for": file, "config": config}), true)?);
        }
        eprintln!("For {file}:");
        print(config.trim_end())?;
        if target.secret == SECRET_BLANK {
            eprintln!("Fill in the client's secret, or give --client and set {SECRET_VARIABLE}.");
        }
        if matches!(engine, Engine::Trino) {
            target.notes_for_trino().iter().for_each(|note| eprintln!("{note}"));
        }
        for remote in target.remotes.iter().filter(|remote| remote["vending"] == "none" && !is_local(remote)) {
            eprintln!(
                "The remote '{}' vends nothing, so add the engine's own storage keys; see docs/engines.md.",
                text(&remote["name"])
            );
        }
        Ok(())
    }
}

impl EngineConfig {
    async fn target(self, api: &Api) -> anyhow::Result<Target> {
        let (me, catalog) = (api.get("/admin/v1/me", &[]).await?, self.catalog);
        let map = if me["audit"] == true { api.get("/admin/v1/map", &[]).await? } else { Value::Null };
        let (catalogs, mut remotes, usable) = (items(&map["catalogs"]), items(&map["remotes"]), items(&me["catalogs"]));
        let known = catalogs.iter().chain(&remotes).map(|each| &each["name"]).chain(&usable).filter_map(Value::as_str);
        ensure!(known.clone().any(|name| name == catalog), "{}", unknown_name("catalog", &catalog, known));
        let mounts: Vec<_> =
            catalogs.iter().filter(|each| each["name"] == catalog).flat_map(|each| items(&each["mounts"])).collect();
        remotes
            .retain(|remote| remote["name"] == catalog || mounts.iter().any(|mount| mount["remote"] == remote["name"]));

        if let Some(client) = &self.client {
            check_name(client)?;
            if me["admin"] == true {
                api.get(&format!("/admin/v1/clients/{client}"), &[]).await?;
            }
        }
        let as_identifier = || {
            let name = catalog.to_lowercase().replace(['.', '-'], "_");
            if name.starts_with(|first: char| first.is_ascii_digit()) { format!("c_{name}") } else { name }
        };
        let name = self.name.unwrap_or_else(as_identifier);
        let is_identifier = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        ensure!(is_identifier, "--name must start with a lower-case letter, and hold only those, digits and _");
        let secret =
            self.client.as_ref().and_then(|_| variable(SECRET_VARIABLE)).unwrap_or_else(|| SECRET_BLANK.to_owned());
        let gateway =
            self.gateway.as_ref().map(Address::base).or(me["public-url"].as_str()).unwrap_or(&api.base).to_owned();
        Ok(Target {
            name,
            gateway,
            catalog,
            client: self.client.unwrap_or_else(|| "$CLIENT_ID".to_owned()),
            secret,
            remotes,
        })
    }
}

fn is_local(remote: &Value) -> bool {
    remote["kind"] == "local"
}

/// In Java's format.
fn properties<'a>(prefix: &str, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut file = String::new();
    for (key, value) in settings {
        file.extend([prefix, key, "="]);
        for unit in value.encode_utf16() {
            match u8::try_from(unit).ok().filter(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\') {
                Some(byte) => file.push(byte.into()),
                None => drop(write!(file, "\\u{unit:04x}")),
            }
        }
        file.push('\n');
    }
    file
}

impl Target {
    fn credential(&self) -> String {
        format!("{}:{}", self.client, self.secret)
    }

    fn token_endpoint(&self) -> String {
        format!("{}/v1/oauth/tokens", self.gateway)
    }

    /// What Iceberg's own clients take, in Java and in Python.
    fn rest_settings(&self) -> [(&'static str, String); 5] {
        [
            ("type", "rest".to_owned()),
            ("uri", self.gateway.clone()),
            ("warehouse", self.catalog.clone()),
            ("credential", self.credential()),
            ("oauth2-server-uri", self.token_endpoint()),
        ]
    }

    fn spark(&self) -> String {
        let (catalog, settings) = (format!("spark.sql.catalog.{}", self.name), self.rest_settings());
        let extensions = ("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions");
        let settings = settings.iter().map(|(key, value)| (*key, value.as_str())).chain([("cache-enabled", "false")]);
        properties("", [extensions, (&catalog, "org.apache.iceberg.spark.SparkCatalog")])
            + &properties(&format!("{catalog}."), settings)
    }

    fn trino(&self) -> String {
        let credential = self.credential();
        let mut settings = vec![
            ("connector.name", "iceberg"),
            ("iceberg.catalog.type", "rest"),
            ("iceberg.rest-catalog.uri", &self.gateway),
            ("iceberg.rest-catalog.warehouse", &self.catalog),
            ("iceberg.rest-catalog.security", "OAUTH2"),
            ("iceberg.rest-catalog.oauth2.credential", &credential),
            ("parquet.writer.delta-length-byte-array-encoding-enabled", "false"),
        ];
        if self.is_all_local() {
            settings.extend([("fs.local.enabled", "true"), ("local.location", "/")]);
        } else {
            let first = |field: &str| self.remotes.iter().find_map(|remote| remote[field].as_str());
            settings.extend([("fs.s3.enabled", "true"), ("iceberg.rest-catalog.vended-credentials-enabled", "true")]);
            settings.extend(first("s3-region").map(|region| ("s3.region", region)));
            settings.extend(
                first("s3-endpoint")
                    .into_iter()
                    .flat_map(|url| [("s3.endpoint", url), ("s3.path-style-access", "true")]),
            );
        }
        properties("", settings)
    }

    fn is_all_local(&self) -> bool {
        !self.remotes.is_empty() && self.remotes.iter().all(is_local)
    }

    /// One catalog of Trino has one way to storage.
    fn notes_for_trino(&self) -> Vec<String> {
        let first_store =
            self.remotes.iter().find(|remote| remote["s3-endpoint"].is_string()).map(|remote| &remote["s3-endpoint"]);
        let is_at_other_store = |remote: &Value| {
            remote["vending"] != "relayed" && first_store.is_some_and(|store| *store != remote["s3-endpoint"])
        };
        let apart = self
            .remotes
            .iter()
            .filter(|remote| !self.is_all_local() && (is_local(remote) || is_at_other_store(remote)));
        let notes = apart.map(|remote| {
            format!(
                "Trino needs a catalog of its own for the storage of one remote: floegate engine-config trino {}",
                text(&remote["name"])
            )
        });
        let is_store_unknown =
            self.remotes.is_empty() || self.remotes.iter().any(|remote| remote["vending"] == "relayed");
        let of_store = "Add s3.region, and s3.endpoint for a store other than Amazon's, if they are not there.";
        notes.chain(is_store_unknown.then(|| of_store.to_owned())).collect()
    }

    fn pyiceberg(&self) -> anyhow::Result<String> {
        let catalogs = IndexMap::from([(&self.name, IndexMap::from(self.rest_settings()))]);
        Ok(serde_saphyr::to_string(&IndexMap::from([("catalog", catalogs)]))?)
    }

    fn duckdb(&self) -> String {
        let [catalog, gateway, tokens, client, secret] =
            [&self.catalog, &self.gateway, &self.token_endpoint(), &self.client, &self.secret]
                .map(|text| text.replace('\'', "''"));
        format!(
            "ATTACH '{catalog}' AS \"{}\" (
    TYPE iceberg, ENDPOINT '{gateway}',
    AUTHORIZATION_TYPE 'oauth2', OAUTH2_SERVER_URI '{tokens}',
    CLIENT_ID '{client}', CLIENT_SECRET '{secret}'
);",
            self.name
        )
    }
}
