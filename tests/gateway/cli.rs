//! The real binary.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::pair::Pair;
use crate::support::process::{address_of, against, assert_fails, floegate, printed, terminate};
use crate::support::samples::listed;
use crate::support::{Caller, Gateway, dead_address, new_database};

/// Starts `serve` or `demo`, and gives its address as its first log line tells it.
async fn launch(command: &str, folder: &Path) -> (Child, String) {
    let mut command = floegate(&format!("{command} --listen 127.0.0.1:0"));
    let mut child =
        command.env("FLOEGATE_DATA_DIR", folder).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let address = address_of(&mut child).await;
    (child, address)
}

#[tokio::test]
async fn a_conflict_names_the_command_that_resolves_it_and_a_table_moves() {
    let Pair { gateway, a, b, .. } = &Pair::with_orders().await;
    b.point("sales.it's a.b", a.pointer("sales.orders"));
    let conflicts = printed(against(gateway, "table survey --calls-per-second 1000").await);
    let command = conflicts.lines().find_map(|line| line.strip_prefix("  floegate ")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {command}"), env!("CARGO_BIN_EXE_floegate")]);
    printed(
        shell
            .env("FLOEGATE_URL", &gateway.admin.base)
            .env("FLOEGATE_ADMIN_TOKEN", gateway.admin.token())
            .output()
            .await
            .unwrap(),
    );
    assert_eq!(printed(against(gateway, "table conflicts").await), "No table needs an admin.\n");

    assert!(
        printed(against(gateway, "table move a:sales.orders b:sales.orders").await).ends_with("Moved 1 of 1 tables\n")
    );
    assert!(printed(against(gateway, "table show lake:sales.orders").await).contains("owner     b:sales.orders"));
    assert_fails(&against(gateway, "table move b:sales.orders a:sales.orders").await, "repeat with --yes");
    assert_fails(&against(gateway, "table move b:sales a:sales").await, "--namespace");
    let explained = printed(against(gateway, "access explain client:engine lake sales orders").await);
    assert!(
        explained.contains("manage  yes      The grant 'engine-2' gives client:engine the role manage on lake"),
        "{explained}"
    );
}

#[tokio::test]
async fn the_commands_manage_every_resource() {
    let gateway = Gateway::start().await;
    let document =
        json!({"kind": "rest", "uri": "https://finance.invalid", "writer": {"type": "bearer", "token": "hidden"}});
    std::fs::write(gateway.folder().join("finance.json"), format!("\u{feff}{document:#}\r\n")).unwrap();
    for command in [
        "remote put home --kind local",
        "remote put finance -f finance.json --warehouse books",
        "catalog put lake --mount =home --mount sales.eu=finance:prod.eu",
        "client put etl --group jobs --group night",
        "grant put etl-rw --grantee client:etl --role write --catalog lake --namespace sales.eu",
    ] {
        assert!(!printed(against(&gateway, command).await).contains("hidden"));
    }
    for (command, table) in [
        ("catalog list", "NAME  MOUNTS\nlake  =home  sales.eu=finance:prod.eu\n"),
        ("grant list", "NAME    GRANTEE     EFFECT  ROLE   ON\netl-rw  client:etl  allow   write  lake.sales.eu\n"),
    ] {
        assert_eq!(printed(against(&gateway, command).await), table);
    }
    let json = async |command| serde_json::from_str::<Value>(&printed(against(&gateway, command).await)).unwrap();
    assert_eq!(json("remote get finance --json").await["warehouse"], "books");
    assert_eq!(json("client list --json").await["items"][0]["groups"], json!(["jobs", "night"]));
    assert_eq!(
        json("audit --operation putRemote --limit 1 --json").await["items"][0]["change"]["resource"],
        "remotes/finance"
    );
    gateway.log_in("new", json("client put new --json").await["client-secret"].as_str().unwrap()).await.is(200);

    assert_fails(&against(&gateway, "remote delete home").await, "still used by catalog 'lake'");
    assert_fails(&against(&gateway, "grant put g --grantee client:etl --role writ").await, "did you mean 'write'?");
    assert_fails(&against(&gateway, "remote put r -f absent.json").await, "cannot read absent.json");
    assert_eq!(printed(against(&gateway, "grant delete etl-rw").await), "Deleted the grant 'etl-rw'\n");
}

#[tokio::test]
async fn a_name_cannot_drive_the_terminal() {
    let gateway = Gateway::start().await;
    gateway.put("clients/etl", json!({"groups": ["\u{1b}[2J\nforged"]})).await;
    assert!(printed(against(&gateway, "client list").await).contains(r"\u{1b}[2J\nforged"));
}

#[tokio::test]
async fn serve_makes_private_secrets_which_the_cli_finds_and_stops_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let (server, url) = launch("serve", &data).await;
    printed(
        floegate(&format!("remote put home --kind local --url {url}"))
            .env("FLOEGATE_DATA_DIR", &data)
            .output()
            .await
            .unwrap(),
    );
    for (path, mode) in [("", 0o700), ("admin-token", 0o600), ("secret-key", 0o600)] {
        assert_eq!(data.join(path).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    terminate(server).await;
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let (folder, (_held, nowhere)) = (tempfile::tempdir().unwrap(), dead_address());
    let database = new_database().await.unwrap_or_else(|| nowhere.replace("http", "postgres"));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (arguments, text) in [
        (format!("serve --listen 127.0.0.1:0 --database-url {database}"), "PostgreSQL needs FLOEGATE_SECRET_KEY"),
        (format!("serve --listen {}", taken.local_addr().unwrap()), "pick another address with --listen"),
        ("demo --listen 0.0.0.0:0".to_owned(), "loopback only"),
        (format!("remote list --url {nowhere}"), "no admin token"),
    ] {
        assert_fails(&floegate(&arguments).current_dir(&folder).output().await.unwrap(), text);
    }
}

#[tokio::test]
async fn the_demo_starts_twice_on_one_folder_with_the_same_rows_and_secret() {
    let folder = tempfile::tempdir().unwrap();
    let mut seen = Vec::new();
    for _ in 0..2 {
        let (mut demo, url) = launch("demo", folder.path()).await;
        let mut lines = BufReader::new(demo.stdout.as_mut().unwrap()).lines();
        let secret = loop {
            if let Some((_, rest)) = lines.next_line().await.unwrap().unwrap().split_once("credential=\"demo:") {
                break rest.trim_end_matches("\")").to_owned();
            }
        };
        let form = [("grant_type", "client_credentials"), ("client_id", "demo"), ("client_secret", &secret)];
        let anonymous = Caller::anonymous(&url);
        let engine = anonymous.bearing(anonymous.token_request(&form).await.is(200)["access_token"].as_str().unwrap());
        assert_eq!(listed(&engine.get("/v1/demo/namespaces").await.is(200)), ["crm", "sales"]);
        let orders = engine.get("/v1/demo/namespaces/sales/tables/orders").await.is(200);
        assert_eq!(orders["metadata"]["snapshots"].as_array().unwrap().len(), 1);
        seen.push((secret, orders));
        terminate(demo).await;
    }
    assert_eq!(seen[0], seen[1]);
}

#[tokio::test]
async fn an_engines_settings_fit_the_catalog_and_keep_a_secret_as_text() {
    let Pair { gateway, .. } = &Pair::start().await;
    gateway.put("remotes/my-home", json!({"kind": "local"})).await;
    let with_secret = async |engine: &str| {
        let mut command = floegate(&format!("engine-config {engine} lake --client engine"));
        command.envs([("FLOEGATE_URL", &*gateway.admin.base), ("FLOEGATE_ADMIN_TOKEN", gateway.admin.token())]);
        printed(command.env("FLOEGATE_CLIENT_SECRET", "it's\\ #é\nx=1").output().await.unwrap())
    };
    assert!(
        with_secret("spark")
            .await
            .contains("spark.sql.catalog.lake.credential=engine:it's\\u005c #\\u00e9\\u000ax=1\n")
    );
    assert!(with_secret("duckdb").await.contains("CLIENT_SECRET 'it''s\\ #é\nx=1'\n"));
    let python: Value = serde_saphyr::from_str(&with_secret("pyiceberg").await).unwrap();
    assert_eq!(python["catalog"]["lake"]["credential"], "engine:it's\\ #é\nx=1");
    let (remote, local) = (with_secret("trino").await, printed(against(gateway, "engine-config trino my-home").await));
    assert!(remote.contains("vended-credentials-enabled=true") && !remote.contains("fs.local"), "{remote}");
    assert!(
        local.contains("credential=$CLIENT_ID:$CLIENT_SECRET") && local.contains("fs.local") && !local.contains("s3"),
        "{local}"
    );
    assert_fails(&against(gateway, "engine-config spark lak").await, "did you mean 'lake'");
    assert_fails(&against(gateway, "engine-config spark lake --client nobody").await, "no client 'nobody'");
}

#[tokio::test]
async fn bash_completes_a_command_and_a_probe_needs_no_token() {
    let script = printed(floegate("completions bash").output().await.unwrap());
    let completing = format!(
        "{script}\nCOMP_WORDS=(floegate remote chec); COMP_CWORD=2; _floegate floegate chec remote; echo ${{COMPREPLY[*]}}"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), completing).unwrap();
    assert_eq!(
        printed(Command::new("bash").arg(folder.path().join("script")).output().await.unwrap()),
        "check checks\n"
    );

    let (gateway, (_socket, dead)) = (Gateway::start().await, dead_address());
    printed(floegate(&format!("ready --url {}", gateway.admin.base)).output().await.unwrap());
    assert_fails(
        &floegate(&format!("ready --wait 1s --url {dead}")).output().await.unwrap(),
        "no answer from a gateway",
    );
}
