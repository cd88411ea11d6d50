//! The test of a remote that teams would do by hand: log in, read the config, list, load, get a credential and read a
//! file with it, and when asked, commit.

mod advice;
mod files;
mod reads;
mod report;
mod results;
mod rules;
mod scratch;
mod warnings;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::ToSchema;

pub use self::files::TRIAL_OPERATION;
pub use self::report::Check;
use self::report::{Grade, Stage, Step};
pub use self::results::{Finding, Latest, history, latest};
use crate::audit::Trail;
use crate::gateway::Gateway;
use crate::protocol::{ApiError, BOOTSTRAP_ADMIN, Caller, Name, Namespace, Result};
use crate::remote::{Authority, Privilege, Remote};
use crate::settings::Address;
use crate::snapshot::Snapshot;
use crate::store::millis;

const PURPOSE: &str = "check";

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct CheckRequest {
    /// At the remote. By default the first that has a table.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    namespace: Namespace,
    /// The table to load. By default the first.
    #[schema(value_type = Option<String>)]
    table: Option<Name>,
    /// Also create a scratch table in the namespace, commit to it and drop it.
    #[serde(default)]
    write: bool,
    /// Where to read the file, if the remote names a store that the gateway's settings do not.
    storage_endpoint: Option<Address>,
}

/// The steps that are taken with one login.
struct Trial<'a> {
    gateway: &'a Gateway,
    snapshot: &'a Snapshot,
    remote: &'a Remote,
    asked: &'a CheckRequest,
    caller: &'a Caller,
    authority: Authority,
    steps: Vec<Step>,
    /// When the last step ended.
    since: Instant,
}

/// Runs a check and keeps its result. A remote that fails is a result, and no error.
pub async fn run(
    gateway: &Gateway,
    name: &str,
    asked: CheckRequest,
    caller: &Arc<Caller>,
    trail: &mut Trail,
) -> Result<Check> {
    let (snapshot, asked) = (&*gateway.snapshot(), &asked);
    let (remote, time) = (snapshot.remote(name)?, Timestamp::now());
    trail.record.remote = Some(remote.name.clone());
    if asked.namespace.is_empty() && (asked.write || asked.table.is_some()) {
        return Err(ApiError::bad_request("namespace is missing: table and write need one"));
    }
    if asked.write {
        remote.require_writable()?;
    }
    let settings = remote.settings();
    let privileges = [(Privilege::Reader, settings.reader.is_some()), (Privilege::Writer, settings.is_writable())];
    let mut steps = Vec::new();
    for (privilege, _) in privileges.into_iter().filter(|(_, is_there)| *is_there) {
        let (authority, since) = (Authority::of(caller, privilege).noted_in(trail), Instant::now());
        let mut trial = Trial { gateway, snapshot, remote, asked, caller, authority, steps: Vec::new(), since };
        let is_reached = trial.reach().await.is_some();
        if is_reached && let Some((place, table)) = trial.read_catalog().await {
            trial.read_files(&place, table).await;
        }
        if is_reached && asked.write && privilege == Privilege::Writer {
            trial.commit_to_scratch_table().await;
        }
        steps.append(&mut trial.steps);
    }
    let warnings = warnings::of(remote, &steps);
    let grades = steps.iter().map(|step| step.result).chain(warnings.iter().map(|_| Grade::Warning));
    let (id, principal, result) =
        (trail.record.request_id, caller.principal.to_string(), grades.fold(Grade::Ok, Grade::max));
    let check = Check { id, remote: name.to_owned(), time, principal, result, steps, warnings };
    results::keep(gateway.store(), &check, remote.version()).await?;
    Ok(check)
}

impl Trial<'_> {
    fn note(&mut self, step: Stage, result: Grade, detail: String, advice: Option<(String, String)>) {
        let began = std::mem::replace(&mut self.since, Instant::now());
        let login = self.remote.login_note(&self.authority).map(|note| note.name.to_string());
        let ((cause, fix), millis) = (advice.unzip(), millis(self.since - began));
        self.steps.push(Step { step, login, result, detail, cause, fix, millis });
    }

    fn pass(&mut self, step: Stage, detail: String) {
        self.note(step, Grade::Ok, detail, None);
    }

    fn skip(&mut self, step: Stage, reason: &str) {
        self.note(step, Grade::Skipped, reason.to_owned(), None);
    }

    fn warn(&mut self, step: Stage, detail: String, cause: &str, fix: &str) {
        self.note(step, Grade::Warning, detail, Some((cause.to_owned(), fix.to_owned())));
    }

    /// Notes a failure with its likely cause and fix.
    fn require<T>(&mut self, step: Stage, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let (detail, is_callers) =
            (advice::without_hints(&error.message), !self.remote.is_called_as_service(&self.authority));
        if is_callers && &*self.caller.principal == BOOTSTRAP_ADMIN && advice::is_about_caller(&detail) {
            let fix = "Run `floegate login` as an admin whom the remote knows, and check again";
            self.warn(step, detail, "This login acts as the caller, and the bootstrap admin is nobody there", fix);
        } else {
            let advice = self.advice_on(step, &detail, &error);
            self.note(step, Grade::Failed, detail, Some(advice));
        }
        None
    }
}
