//! Keeping the results of checks, and what the latest ones say of a remote.

use std::collections::HashMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::Check;
use super::report::{Grade, Stage};
use crate::protocol::{ApiError, Result};
use crate::store::Store;

/// For each remote, of those with a commit and of those without.
const CHECKS_KEPT: i64 = 100;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CheckFinding)]
pub enum Finding {
    Works,
    Fails,
    /// No check has shown it with today's settings.
    Unchecked,
    ReadOnly,
}

/// Each with the version of the remote's settings that it is of.
#[derive(Default)]
pub struct Latest {
    pub last: Option<(i64, Check)>,
    with_commit: Option<(i64, Check)>,
}

fn of_version(kept: Option<&(i64, Check)>, version: i64) -> Option<&Check> {
    kept.filter(|(checked, _)| *checked == version).map(|(_, check)| check)
}

impl Latest {
    pub fn read(&self, version: i64) -> Finding {
        let Some(check) = of_version(self.last.as_ref(), version) else { return Finding::Unchecked };
        if check.findings().any(|step| step.step < Stage::Commit && step.result == Grade::Failed) {
            return Finding::Fails;
        }
        if check.grades(Stage::List).any(|grade| grade == Grade::Ok) { Finding::Works } else { Finding::Unchecked }
    }

    pub fn write(&self, version: i64) -> Finding {
        let steps = of_version(self.last.as_ref(), version).into_iter().flat_map(|check| &check.steps);
        let mut to_get_there =
            steps.filter(|step| step.step <= Stage::Config && step.login.as_deref() == Some("writer"));
        match of_version(self.with_commit.as_ref(), version).and_then(|check| check.grades(Stage::Commit).max()) {
            _ if to_get_there.any(|step| step.result == Grade::Failed) => Finding::Fails,
            Some(Grade::Ok) => Finding::Works,
            Some(Grade::Failed) => Finding::Fails,
            _ => Finding::Unchecked,
        }
    }

    pub fn found_no_credential(&self, version: i64) -> bool {
        of_version(self.last.as_ref(), version).and_then(|check| check.grades(Stage::Credentials).min())
            == Some(Grade::Warning)
    }
}

fn parse(document: &str) -> Result<Check> {
    serde_json::from_str(document).map_err(ApiError::internal)
}

pub(super) async fn keep(store: &Store, check: &Check, version: i64) -> Result<()> {
    let (mut transaction, has_commit) = (store.begin().await?, i64::from(check.grades(Stage::Commit).next().is_some()));
    sqlx::query("INSERT INTO checks (remote, id, version, has_commit, document) VALUES ($1, $2, $3, $4, $5)")
        .bind(&check.remote)
        .bind(check.id.to_string())
        .bind(version)
        .bind(has_commit)
        .bind(serde_json::to_string(check).map_err(ApiError::internal)?)
        .execute(&mut *transaction)
        .await?;
    let trim = sqlx::query(
        "DELETE FROM checks WHERE remote = $1 AND has_commit = $2 AND id NOT IN
         (SELECT id FROM checks WHERE remote = $1 AND has_commit = $2 ORDER BY id DESC LIMIT $3)",
    );
    trim.bind(&check.remote).bind(has_commit).bind(CHECKS_KEPT).execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

/// Newest first.
pub async fn history(store: &Store, remote: &str) -> Result<Vec<Check>> {
    let query =
        sqlx::query_scalar::<_, String>("SELECT document FROM checks WHERE remote = $1 ORDER BY id DESC LIMIT $2");
    query
        .bind(remote)
        .bind(CHECKS_KEPT)
        .fetch_all(store.reader())
        .await?
        .iter()
        .map(|document| parse(document))
        .collect()
}

/// By remote.
pub async fn latest(store: &Store) -> Result<HashMap<String, Latest>> {
    let query = sqlx::query_as::<_, (i64, i64, String)>(
        "SELECT version, has_commit, document FROM checks
         WHERE (remote, id) IN (SELECT remote, max(id) FROM checks GROUP BY remote, has_commit) ORDER BY id",
    );
    let mut all = HashMap::<_, Latest>::new();
    for (version, has_commit, document) in query.fetch_all(store.reader()).await? {
        let check = parse(&document)?;
        let latest = all.entry(check.remote.clone()).or_default();
        if has_commit == 1 {
            latest.with_commit = Some((version, check.clone()));
        }
        latest.last = Some((version, check));
    }
    Ok(all)
}
