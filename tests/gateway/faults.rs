//! Writers commit through two names of one table while replies are dropped, delayed and corrupted, requests are
//! resent, the gateway is killed (on PostgreSQL, one of three replicas), and the table moves back and forth. Then the catalogs' history is checked.
//!
//! `FLOEGATE_FAULT_COMMITS` and `FLOEGATE_FAULT_SEED` give a longer or another run, and `FLOEGATE_BIN` another build.
//! The seed fixes the faults and their order, though not how tasks interleave.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use floegate::protocol::Operation;
use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::support::pair::{AT_A, AT_B, place};
use crate::support::process::{Installation, Process};
use crate::support::samples::append;
use crate::support::{ADMIN_TOKEN, Caller, Catalog, Received, Script, Storage};

const WRITERS: u64 = 4;
const LEAST_MOVES: usize = 4;
const LEAST_KILLS: usize = 2;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[derive(Default)]
struct Tally(Mutex<BTreeMap<String, usize>>);

impl Tally {
    fn add(&self, what: impl Into<String>) {
        *self.0.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    fn of(&self, what: &str) -> usize {
        self.0.lock().unwrap().get(what).copied().unwrap_or_default()
    }
}

/// Breaks one call in twenty, and more of those that only a move makes.
fn misbehave(catalog: &Catalog, request: &Received, random: &Mutex<fastrand::Rng>, tally: &Tally) -> Script {
    let operation = Catalog::operation_of(request);
    let odds = if operation.writes() && operation != Operation::UpdateTable { 16 } else { 160 };
    let (fault, millis) = {
        let mut random = random.lock().unwrap();
        (random.u32(..odds), random.u64(..300))
    };
    let (name, script) = match (fault, operation) {
        (0, _) => ("request dropped", Script::hang_up()),
        (1, Operation::UpdateTable) => {
            let (catalog, request) = (catalog.clone(), request.clone());
            tokio::spawn(async move {
                sleep(Duration::from_millis(millis)).await;
                catalog.handle(&request)
            });
            ("request delayed past its answer", Script::text(504, ""))
        }
        (2, Operation::UpdateTable) => {
            catalog.handle(request);
            ("request doubled", catalog.handle(request))
        }
        (3, _) => ("reply delayed", catalog.handle(request).delayed(Duration::from_millis(millis))),
        (4..8, _) => {
            catalog.handle(request);
            match fault {
                4 | 5 => ("reply dropped", Script::hang_up()),
                6 => ("reply replaced by 503", Script::text(503, "no healthy upstream").with("retry-after", "1")),
                _ => ("reply corrupted", Script::text(200, r#"{"metadata-location": "s3://lake/or"#)),
            }
        }
        _ => return catalog.handle(request),
    };
    tally.add(format!("fault: {name}"));
    script
}

struct Run {
    installation: Installation,
    /// Of each replica. Calls go round them.
    bases: Mutex<Vec<String>>,
    turn: AtomicUsize,
    client: reqwest::Client,
    tally: Arc<Tally>,
    /// The command that crashes PostgreSQL and starts it again.
    restarts_database: Option<String>,
    wanted: usize,
    acknowledged: AtomicUsize,
    next_id: AtomicI64,
    /// The sequence number of the newest snapshot that a writer was told has landed.
    newest_acknowledged: AtomicI64,
    /// By snapshot id, whether it has to be there or must not be.
    verdicts: Mutex<HashMap<i64, bool>>,
}

impl Run {
    async fn launch(&self, replica: usize) -> Child {
        let Process { child, admin } = self.installation.launch().await;
        self.bases.lock().unwrap()[replica] = admin.base;
        child
    }

    fn next_base(&self) -> String {
        let bases = self.bases.lock().unwrap();
        bases[self.turn.fetch_add(1, SeqCst) % bases.len()].clone()
    }

    /// Sends it again until there is an answer, as DuckDB does.
    async fn call(&self, method: Method, path: &str, token: &str, body: &Value) -> (u16, Value) {
        loop {
            let url = format!("{}{path}", self.next_base());
            let request = self.client.request(method.clone(), url).bearer_auth(token);
            let request = if body.is_null() { request } else { request.body(body.to_string()) };
            if let Ok(response) = request.send().await
                && let (status, Ok(body)) = (response.status().as_u16(), response.bytes().await)
            {
                return (status, serde_json::from_slice(&body).unwrap_or_default());
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn admin(&self, method: Method, path: &str, body: Value) -> Value {
        loop {
            let (status, reply) = self.call(method.clone(), &format!("/admin/v1/{path}"), ADMIN_TOKEN, &body).await;
            if status < 300 {
                return reply;
            }
            assert!(status == 503 && self.restarts_database.is_some(), "{reply}");
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn is_over(&self) -> bool {
        self.acknowledged.load(SeqCst) >= self.wanted
            && self.tally.of("move: done") >= LEAST_MOVES
            && self.tally.of("kill") >= LEAST_KILLS
            && (self.restarts_database.is_none() || self.tally.of("database restart") >= LEAST_KILLS)
    }

    async fn write(&self, token: &str, mut random: fastrand::Rng) {
        while !self.is_over() {
            let (path, owed) = (if random.bool() { AT_A } else { AT_B }, self.newest_acknowledged.load(SeqCst));
            let (status, table) = self.call(Method::GET, path, token, &Value::Null).await;
            assert!(status == 200 || status >= 500, "the table seemed to be gone: {table}");
            let mut table = Some(table).filter(|_| status == 200);
            let head =
                |table: &Value| table["metadata"]["snapshots"].as_array().unwrap().last().cloned().unwrap_or_default();
            assert!(
                table.iter().all(|table| head(table)["sequence-number"].as_i64().unwrap_or(0) >= owed),
                "a load missed a commit"
            );
            // A streak of commits, each on the reply of the one before.
            while let Some(parent) = table.take().as_ref().map(head).filter(|_| !self.is_over()) {
                table = self.commit(path, token, &parent, &mut random).await.filter(|_| random.u8(..8) > 0);
            }
            sleep(Duration::from_millis(random.u64(..40))).await;
        }
    }

    async fn commit(&self, path: &str, token: &str, parent: &Value, random: &mut fastrand::Rng) -> Option<Value> {
        let (id, sequence) = (self.next_id.fetch_add(1, SeqCst), parent["sequence-number"].as_i64().unwrap_or(0) + 1);
        let mut commit = append(id, parent["snapshot-id"].as_i64());
        commit["updates"][0]["snapshot"]["sequence-number"] = sequence.into();
        let send = || self.call(Method::POST, path, token, &commit);
        let answers = match random.u8(..40) {
            0 => vec![send().await, send().await],
            1 => join_all([send(), send()]).await,
            _ => vec![send().await],
        };
        answers.iter().skip(1).for_each(|_| self.tally.add("resend"));
        let statuses: Vec<_> = answers.iter().map(|(status, _)| *status).collect();
        assert!(statuses.iter().all(|status| [200, 409, 429, 500].contains(status)), "{answers:?}");
        // A 429 speaks only for its own request, since it asks for another.
        let (has_landed, is_refused) =
            (statuses.contains(&200), statuses.contains(&409) || statuses.iter().all(|status| *status == 429));
        assert!(!(has_landed && is_refused), "snapshot {id} was answered with {statuses:?}");
        self.tally.add(if has_landed {
            "commit: acknowledged"
        } else if is_refused {
            "commit: refused"
        } else {
            "commit: unknown"
        });
        self.verdicts.lock().unwrap().extend((has_landed || is_refused).then_some((id, has_landed)));
        if has_landed {
            self.acknowledged.fetch_add(1, SeqCst);
            self.newest_acknowledged.fetch_max(sequence, SeqCst);
        }
        answers.into_iter().find(|(status, _)| *status == 200).map(|(_, table)| table)
    }

    async fn move_back_and_forth(&self, catalogs: &[Catalog]) {
        while !self.is_over() {
            let table = self.admin(Method::GET, "tables?remote=a&namespace=sales&name=orders", Value::Null).await;
            let from = &table["items"][0]["owner"];
            let to = place(if from["remote"] == "a" { "b:sales.orders" } else { "a:sales.orders" });
            let mut job = self.admin(Method::POST, "moves", json!({"from": from, "to": to})).await;
            while job["finished-at"].is_null() {
                sleep(Duration::from_millis(50)).await;
                job = self.admin(Method::GET, &format!("moves/{}", job["id"].as_str().unwrap()), Value::Null).await;
            }
            self.tally.add(format!("move: {}", job["state"].as_str().unwrap()));
            Catalog::collect_garbage(catalogs);
            for catalog in catalogs {
                drop((catalog.remote.take(), catalog.remote.take_own_calls()));
            }
        }
    }

    async fn kill_now_and_then(&self, mut children: Vec<Child>, mut random: fastrand::Rng) -> Vec<Child> {
        loop {
            let moves = self.tally.of("move: done") + if self.tally.of("kill") < LEAST_KILLS { 1 } else { 8 };
            while self.tally.of("move: done") < moves && !self.is_over() {
                sleep(Duration::from_millis(20)).await;
            }
            // Around the time at which the next move takes the table.
            sleep(Duration::from_millis(random.u64(800..1100))).await;
            if self.is_over() {
                return children;
            }
            let replica = random.usize(..children.len());
            children[replica].kill().await.unwrap();
            children[replica] = self.launch(replica).await;
            self.tally.add("kill");
            if let Some(command) = &self.restarts_database {
                sleep(Duration::from_millis(random.u64(..1000))).await;
                assert!(Command::new(command).status().await.unwrap().success());
                self.tally.add("database restart");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_commit_is_lost_doubled_or_misreported() {
    commit_under_faults(None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "it crashes the server that all tests share; run it alone, with .ci/with-postgres cargo test -- --ignored"]
async fn nor_when_postgresql_crashes() {
    commit_under_faults(Some(std::env::var("FLOEGATE_TEST_RESTART_POSTGRES").unwrap())).await;
}

async fn commit_under_faults(restarts_database: Option<String>) {
    let mut random = fastrand::Rng::with_seed(setting("FLOEGATE_FAULT_SEED", 1));
    let (installation, (turn, tally, acknowledged, newest_acknowledged, verdicts)) =
        (Installation::new().await, Default::default());
    let run = Run {
        bases: Mutex::new(vec![String::new(); installation.replicas()]),
        installation,
        restarts_database,
        client: reqwest::Client::builder().tls_certs_only([]).no_proxy().build().unwrap(),
        wanted: setting("FLOEGATE_FAULT_COMMITS", 300).try_into().unwrap(),
        next_id: 1.into(),
        turn,
        tally,
        acknowledged,
        newest_acknowledged,
        verdicts,
    };
    let (children, storage) =
        (join_all((0..run.installation.replicas()).map(|replica| run.launch(replica))).await, Storage::default());
    let catalogs = [Catalog::start("a", &storage, true).await, Catalog::start("b", &storage, false).await];
    catalogs[0].create("sales.orders", "s3://lake/orders");
    catalogs[1].point("sales.orders", catalogs[0].pointer("sales.orders"));
    run.admin(Method::PUT, "clients/writer", json!({"client-secret": "secret"})).await;
    for (name, catalog) in ["a", "b"].iter().zip(&catalogs) {
        run.admin(
            Method::PUT,
            &format!("remotes/{name}"),
            catalog.remote.settings(json!({"limits": {"timeout": "5s"}})),
        )
        .await;
        run.admin(
            Method::PUT,
            &format!("grants/{name}"),
            json!({"grantee": "client:writer", "role": "write", "catalog": name}),
        )
        .await;
    }
    // Settings take a moment to reach the other replicas.
    sleep(Duration::from_secs(1)).await;
    let table = run.admin(Method::GET, "tables?remote=a&namespace=sales&name=orders", Value::Null).await;
    let owners = json!({"owner": place("a:sales.orders"), "mirrors": [place("b:sales.orders")]});
    run.admin(Method::PUT, &format!("tables/{}/owner", table["items"][0]["id"].as_str().unwrap()), owners).await;
    sleep(Duration::from_secs(1)).await;
    let login = Caller::anonymous(&run.next_base());
    let login = login.basic("writer:secret").token_request(&[("grant_type", "client_credentials")]).await.is(200);
    let token = login["access_token"].as_str().unwrap();
    for catalog in &catalogs {
        let (random, tally) = (Mutex::new(random.fork()), run.tally.clone());
        catalog.intercept(move |catalog, request| misbehave(catalog, request, &random, &tally));
    }

    let writers = join_all((0..WRITERS).map(|_| run.write(token, random.fork())));
    let all = async {
        tokio::join!(writers, run.move_back_and_forth(&catalogs), run.kill_now_and_then(children, random.fork()))
    };
    // Only so that a gateway that has stopped making progress fails the test.
    let (.., _child) = tokio::time::timeout(Duration::from_secs(300 + run.wanted as u64), all).await.unwrap();
    for catalog in &catalogs {
        catalog.intercept(Catalog::handle);
    }
    sleep(Duration::from_millis(400)).await;
    let (_, last) = run.call(Method::GET, AT_A, token, &Value::Null).await;

    let history = std::mem::take(&mut storage.files().history);
    let mut parent = &Value::Null;
    for (catalog, snapshot) in &history {
        assert_eq!(
            &snapshot["parent-snapshot-id"], parent,
            "the history forks at {catalog}, so two remotes took commits"
        );
        parent = &snapshot["snapshot-id"];
    }
    assert_eq!(&last["metadata"]["refs"]["main"]["snapshot-id"], parent, "the owner lacks the last commits");
    let mut times = HashMap::<i64, usize>::new();
    for (_, snapshot) in &history {
        *times.entry(snapshot["snapshot-id"].as_i64().unwrap()).or_default() += 1;
    }
    for (id, has_landed) in run.verdicts.lock().unwrap().iter() {
        assert_eq!(
            times.get(id).copied().unwrap_or(0),
            usize::from(*has_landed),
            "snapshot {id} is not as its writer was told"
        );
    }
    assert!(["a", "b"].iter().all(|name| history.iter().any(|(catalog, _)| catalog == name)));
    assert_eq!(run.admin(Method::GET, "audit/verify", Value::Null).await["ok"], true);
    println!("{} snapshots in one line of history; {:#?}", history.len(), run.tally.0.lock().unwrap());
}
