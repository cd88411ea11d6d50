//! `floegate login`, `logout` and `whoami`. A login is kept for one gateway's address, and is sent to no other.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::api::{Api, Connection, TOKEN_VARIABLE, Task};
use super::output::{items, joined, print, print_item, printable, scratch_beside, text};
use crate::auth::{Doorway, Tokens};
use crate::outbound::HttpClient;
use crate::settings::unknown_name;
use crate::store::{create_private_folder, digest_text, variable};

#[derive(clap::Args)]
pub(super) struct Login {
    /// Needed if the gateway has several
    #[arg(long)]
    issuer: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    doorway: Doorway,
    tokens: Tokens,
}

fn file_for(gateway: &Url) -> anyhow::Result<PathBuf> {
    let folder = etcetera::choose_base_strategy()?.config_dir().join("floegate");
    Ok(folder.join(format!("login-{}.json", &digest_text(gateway.as_str().trim_end_matches('/'))[..16])))
}

impl Kept {
    fn read(file: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
        read().ok().with_context(|| format!("cannot read {}; run `floegate login` again", file.display()))
    }

    fn write(&self, file: &Path) -> anyhow::Result<()> {
        file.parent().map(create_private_folder).transpose()?;
        let mut scratch = scratch_beside(file)?;
        scratch.write_all(json!(self).to_string().as_bytes())?;
        scratch.persist(file).map(drop).with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The token of the login that is kept for a gateway, renewed if need be.
pub(super) async fn current_token(gateway: &Url) -> anyhow::Result<Option<String>> {
    let Some(file) = file_for(gateway).ok().filter(|file| file.exists()) else { return Ok(None) };
    // A refresh token may work only once, and commands may run side by side.
    let turn = File::create(file.with_extension("lock"))?;
    turn.lock()?;
    let mut kept = Kept::read(&file)?;
    if kept.tokens.need_renewal() {
        let http = HttpClient::for_cli(kept.doorway.hosts())?;
        let renewed = async { kept.doorway.open(&http).await?.renew(kept.tokens.clone()).await }.await;
        kept.tokens =
            renewed.context("the login cannot be renewed; run `floegate login` or `floegate logout`. The issuer")?;
        kept.write(&file)?;
    }
    Ok(Some(kept.tokens.bearer))
}

impl Login {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (doorway, url) = (self.doorway().await?, &self.connection.url);
        let (file, http) = (file_for(url)?, HttpClient::for_cli(doorway.hosts())?);
        let show = |page: &str, code: &str| {
            eprintln!("Open {}\nand enter or confirm the code {}", printable(page), printable(code));
        };
        let tokens = async { doorway.open(&http).await?.by_device(show).await }.await;
        let tokens = tokens.with_context(|| format!("the issuer {}", doorway.issuer.as_str()))?;
        let me = Api::new(url.as_str(), &tokens.bearer)?.get("/admin/v1/me", &[]).await;
        let me = me.context("the issuer gave a token, but the gateway does not take it")?;
        Kept { doorway, tokens }.write(&file)?;
        if variable(TOKEN_VARIABLE).is_some() {
            eprintln!("{TOKEN_VARIABLE} is set, and commands use that first.");
        }
        Ok(print(if self.connection.json {
            format!("{me:#}")
        } else {
            printable(&format!("Logged in as {}", text(&me["principal"])))
        })?)
    }

    async fn doorway(&self) -> anyhow::Result<Doorway> {
        let mut issuers = items(&self.connection.anonymous()?.get("/console/logins", &[]).await?["items"]);
        issuers.retain(|issuer| issuer["cli"].is_object());
        let names: Vec<_> = issuers.iter().filter_map(|issuer| issuer["name"].as_str()).collect();
        let chosen = match (&self.issuer, names.as_slice()) {
            (_, []) => bail!(
                r#"no issuer of the gateway is set up for this; an admin adds "cli": {{"client-id": ...}} to one"#
            ),
            (None, [_]) => 0,
            (None, _) => bail!("give --issuer, as one of: {}", names.join(", ")),
            (Some(asked), _) => names
                .iter()
                .position(|name| name == asked)
                .with_context(|| unknown_name("issuer", asked, names.iter().copied()))?,
        };
        Ok(serde_json::from_value(issuers[chosen]["cli"].take())?)
    }
}

pub(super) fn log_out(connection: &Connection) -> anyhow::Result<()> {
    let was_logged_in = match std::fs::remove_file(file_for(&connection.url)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        removed => removed.map(|()| true)?,
    };
    Ok(print(match was_logged_in {
        _ if connection.json => json!({ "logged-out": was_logged_in }).to_string(),
        true => format!("Logged out of {}", connection.url),
        false => format!("Nobody was logged in at {}", connection.url),
    })?)
}

#[derive(clap::Args)]
pub(super) struct Whoami;

impl Task for Whoami {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()> {
        let mut me = api.get("/admin/v1/me", &[]).await?;
        if let Some(fields) = me.as_object_mut().filter(|_| !as_json) {
            fields.remove("public-url");
            fields
                .values_mut()
                .filter(|value| value.is_array())
                .for_each(|list| *list = Value::from(joined(list, ", ")));
            fields.retain(|_, value| !text(value).is_empty());
        }
        Ok(print_item(&me, as_json)?)
    }
}
