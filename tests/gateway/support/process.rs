//! The real binary, as a command and as a gateway that can be killed.

use std::process::{Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::gateway::{ADMIN_TOKEN, SECRET_KEY};
use super::{Caller, Gateway, new_database};

pub fn floegate(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_floegate"));
    command.args(arguments.split(' ')).env_clear().kill_on_drop(true);
    command
}

pub async fn against(gateway: &Gateway, arguments: &str) -> Output {
    let mut command = floegate(arguments);
    command.env("FLOEGATE_URL", &gateway.admin.base).env("FLOEGATE_ADMIN_TOKEN", gateway.admin.token());
    command.current_dir(gateway.folder()).output().await.unwrap()
}

#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(output: &Output, text: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(text), "{said}");
}

pub async fn terminate(mut child: Child) {
    let signal = Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id().unwrap())]).status().await;
    assert!(signal.unwrap().success() && child.wait().await.unwrap().success());
}

/// The address that its log names.
pub async fn address_of(child: &mut Child) -> String {
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    loop {
        let line: Value = serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
        if let Some(address) = line["address"].as_str() {
            tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
            return format!("http://{address}");
        }
    }
}

/// A data folder and a database, which outlive the processes that serve them.
pub struct Installation {
    pub folder: TempDir,
    pub database: Option<String>,
}

pub struct Process {
    pub child: Child,
    pub admin: Caller,
}

impl Installation {
    pub async fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: new_database().await }
    }

    /// How many gateways such a database is meant for.
    pub fn replicas(&self) -> usize {
        if self.database.is_some() { 3 } else { 1 }
    }

    /// `FLOEGATE_BIN` names another build. The shell makes a limit on the size of files an error, as a full disk is.
    pub async fn launch(&self) -> Process {
        let program = std::env::var("FLOEGATE_BIN").unwrap_or(env!("CARGO_BIN_EXE_floegate").to_owned());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", &program]);
        command.args(["serve", "--listen=127.0.0.1:0", "--survey-interval=0s", "--token-lifetime=24h", "--data-dir"]);
        command.arg(self.folder.path()).env_clear();
        command.envs([
            ("FLOEGATE_ADMIN_TOKEN", ADMIN_TOKEN),
            ("FLOEGATE_SECRET_KEY", SECRET_KEY),
            ("FLOEGATE_DRAIN_DELAY", "3s"),
        ]);
        command.envs(self.database.iter().map(|url| ("FLOEGATE_DATABASE_URL", url)));
        let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Process { admin: Caller::anonymous(&address_of(&mut child).await).bearing(ADMIN_TOKEN), child }
    }
}
