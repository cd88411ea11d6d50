//! The durable record of each write, from before it is sent until it cannot be sent again.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use sqlx::AnyExecutor;
use tokio::time::Instant;
use uuid::Uuid;

use super::effects::Commit;
use super::table::Entry;
use super::{Backoff, Table, from_column, millis, now_millis, to_column};
use crate::audit::Record;
use crate::federation::Place;
use crate::protocol::{ApiError, Effect, Identity, Object, Operation, Result, folder_holds, locations_named, to_json};
use crate::store::{Store, Tx, digest_bytes};

/// What engines are promised. Attempts are kept for twice as long.
pub const KEY_LIFETIME: &str = "PT30M";
/// Long enough for a database to restart.
const DATABASE_PATIENCE: Duration = Duration::from_secs(8);
const KEPT_FOR: Duration = Duration::from_hours(1);

/// What tells that a request repeats an earlier one.
pub struct Resend {
    pub(super) operation: Operation,
    /// Of the caller, the names and the body.
    pub(super) body_digest: String,
    /// Of the caller and the `Idempotency-Key`.
    pub(super) key_digest: Option<String>,
}

impl Resend {
    /// `target` must be the same for every spelling of the request's path and query.
    pub fn new(
        principal: &str,
        operation: Operation,
        target: &impl Serialize,
        body: &[u8],
        key: Option<&HeaderValue>,
    ) -> Self {
        let body_digest = digest_bytes(&to_json(&(principal, operation.id(), target, digest_bytes(body))));
        let key_digest = key
            .filter(|key| !key.is_empty())
            .map(|key| digest_bytes(&to_json(&(principal, key.as_bytes().to_ascii_lowercase()))));
        Self { operation, body_digest, key_digest }
    }

    /// Only a commit is recognised by its body. Any other write that is repeated fails harmlessly or is meant.
    fn body_match(&self) -> Option<&str> {
        (self.operation.effect() == Effect::Commits).then_some(&self.body_digest)
    }
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) id: Uuid,
    pub(super) intent: Intent,
    pub(super) outcome: Outcome,
    /// It may still take effect.
    pub(super) is_open: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Intent {
    pub(super) body_digest: String,
    pub(super) key_digest: Option<String>,
    pub(super) record: Record,
    pub(super) purpose: Purpose,
}

/// What a write is meant to do, as far as settling it and the registry need to know.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(super) enum Purpose {
    Commit(Vec<Change>),
    Create(Place),
    Register {
        place: Place,
        metadata_location: String,
    },
    Remove {
        table: Known,
    },
    /// `entry` is what the destination becomes.
    Rename {
        table: Known,
        entry: Entry,
    },
    Other,
}

/// A registered table at one of its places.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Known {
    pub(super) id: Uuid,
    pub(super) uuid: String,
    pub(super) locations: Vec<String>,
    pub(super) place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) place: Place,
    /// `None` for a commit that creates it.
    pub(super) table: Option<Known>,
    /// The commit as it is sent.
    pub(super) json: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Outcome {
    /// No answer has come yet, or none was stored.
    Sent,
    /// The answer was unclear.
    Unknown,
    /// Refused for a conflict, which may be with a copy of this very commit.
    Conflicted(Refusal),
    /// With the reply, if a resend needs it and cannot load it.
    Landed(Option<String>),
    Refused(Refusal),
    /// It left nothing that a second try would repeat.
    Void,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Refusal {
    status: u16,
    kind: String,
    message: String,
}

impl From<&ApiError> for Refusal {
    fn from(error: &ApiError) -> Self {
        Self { status: error.status.as_u16(), kind: error.kind.to_string(), message: error.message.clone() }
    }
}

impl From<&Refusal> for ApiError {
    fn from(refusal: &Refusal) -> Self {
        Self::new(
            StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST),
            refusal.kind.clone(),
            &refusal.message,
        )
    }
}

impl Known {
    pub(super) fn new(table: &Table, place: &Place) -> Self {
        Self {
            id: table.id,
            uuid: table.uuid.clone(),
            locations: table.identity().locations().cloned().collect(),
            place: place.clone(),
        }
    }
}

impl Change {
    /// What the table is after the commit, if that is news. A transaction has no reply to show it, so its updates tell.
    pub(super) fn new_identity(&self, shown: Option<&Identity>) -> Option<Identity> {
        let told = || {
            let json = Some(&self.json).filter(|json| json.contains("location") || json.contains(".path"))?;
            let (commit, known) = (Commit::parse(json), self.table.as_ref().map_or(&[][..], |known| &known.locations));
            let uuid = commit.assigned_uuid().or_else(|| Some(self.table.as_ref()?.uuid.clone()))?;
            let location = commit.new_location().or_else(|| known.first().cloned())?;
            let mut further_locations = known.get(1..).unwrap_or_default().to_vec();
            for named in locations_named(&Object::parse(&json.clone().into()).ok()?).ok()? {
                if !folder_holds(&location, &named) && !further_locations.contains(&named) {
                    further_locations.push(named);
                }
            }
            Some(Identity { uuid, location, further_locations })
        };
        let is_news = |identity: &Identity| {
            self.table
                .as_ref()
                .is_none_or(|known| known.uuid != identity.uuid || !identity.locations().eq(&known.locations))
        };
        shown.cloned().or_else(told).filter(is_news)
    }
}

impl Purpose {
    pub(super) fn adds_snapshot(&self) -> bool {
        matches!(self, Self::Commit(changes) if changes.iter().any(|change| Commit::parse(&change.json).adds_snapshot()))
    }

    pub(super) fn is_about_known_table(&self) -> bool {
        match self {
            Self::Commit(changes) => changes.first().is_some_and(|change| change.table.is_some()),
            _ => matches!(self, Self::Remove { .. } | Self::Rename { .. }),
        }
    }

    /// Whether the registry has something to learn if it lands with a reply that shows `identity`.
    pub(super) fn changes_registry(&self, identity: Option<&Identity>) -> bool {
        match self {
            Self::Commit(changes) => changes.iter().any(|change| change.new_identity(identity).is_some()),
            Self::Other => false,
            _ => true,
        }
    }

    pub(super) fn can_be_settled(&self) -> bool {
        !matches!(self, Self::Create(_) | Self::Other)
    }
}

impl Outcome {
    pub(super) fn is_definite(&self) -> bool {
        matches!(self, Self::Landed(_) | Self::Refused(_) | Self::Void)
    }
}

impl Attempt {
    pub(super) fn set_concluded(&mut self, outcome: Outcome) {
        (self.outcome, self.is_open) = (outcome, false);
    }

    pub(super) fn age(&self) -> Duration {
        let (seconds, nanos) = self.id.get_timestamp().map_or((0, 0), |time| time.to_unix());
        Duration::from_millis(now_millis().unsigned_abs()).saturating_sub(Duration::new(seconds, nanos))
    }

    /// False if a copy of the request got there first.
    pub(super) async fn insert(
        &self,
        transaction: &mut Tx,
        resend: &Resend,
        tables: &[Table],
        first_look: Duration,
    ) -> sqlx::Result<bool> {
        let inserted = sqlx::query(
            "INSERT INTO attempts (id, key_digest, body_digest, table_ids, next_look, intent, outcome)
             VALUES ($1, NULLIF($2, ''), NULLIF($3, ''), $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        )
        .bind(self.id.to_string())
        .bind(resend.key_digest.as_deref().unwrap_or_default())
        .bind(resend.body_match().unwrap_or_default())
        .bind(tables.iter().map(|table| table.id.to_string()).collect::<Vec<_>>().join(" "))
        .bind(now_millis() + millis(first_look))
        .bind(to_column(&self.intent))
        .bind(to_column(&self.outcome));
        Ok(inserted.execute(&mut **transaction).await?.rows_affected() == 1)
    }

    /// Stores the outcome, unless a definite one is stored already. Tells whether it did.
    pub(super) async fn update(&self, transaction: &mut Tx) -> sqlx::Result<bool> {
        let (keeps_key, keeps_body) = match self.outcome {
            Outcome::Sent | Outcome::Unknown | Outcome::Conflicted(_) if self.is_open => (true, true),
            Outcome::Sent | Outcome::Unknown | Outcome::Conflicted(_) | Outcome::Landed(_) => {
                (true, self.intent.purpose.adds_snapshot())
            }
            Outcome::Refused(_) => (true, false),
            Outcome::Void => (false, false),
        };
        let updated = sqlx::query(
            "UPDATE attempts SET outcome = $2,
                 next_look = CASE WHEN $3 = 1 THEN $4 END,
                 key_digest = CASE WHEN $5 = 1 THEN key_digest END,
                 body_digest = CASE WHEN $6 = 1 THEN body_digest END
             WHERE id = $1 AND (next_look IS NOT NULL OR outcome = $7)",
        )
        .bind(self.id.to_string())
        .bind(to_column(&self.outcome))
        .bind(i64::from(self.is_open))
        .bind(now_millis())
        .bind(i64::from(keeps_key))
        .bind(i64::from(keeps_body))
        .bind(if self.outcome.is_definite() { to_column(&Outcome::Unknown) } else { String::new() });
        Ok(updated.execute(&mut **transaction).await?.rows_affected() == 1)
    }
}

type Row = (String, String, String, Option<i64>);

macro_rules! select {
    ($condition:literal) => {
        sqlx::query_as::<_, Row>(concat!("SELECT id, intent, outcome, next_look FROM attempts WHERE ", $condition))
    };
}

fn attempts_of(rows: Vec<Row>) -> sqlx::Result<Vec<Attempt>> {
    let attempt = |(id, intent, outcome, next_look): Row| {
        Ok(Attempt {
            id: id.parse().unwrap_or_default(),
            intent: from_column(&intent)?,
            outcome: from_column(&outcome)?,
            is_open: next_look.is_some(),
        })
    };
    rows.into_iter().map(attempt).collect()
}

pub(super) async fn get(store: &Store, id: Uuid) -> sqlx::Result<Option<Attempt>> {
    Ok(attempts_of(select!("id = $1").bind(id.to_string()).fetch_all(store.reader()).await?)?.pop())
}

/// The earlier attempt that a request repeats.
pub(super) async fn repeated_by(store: &Store, resend: &Resend, arrived: Instant) -> Result<Option<Attempt>> {
    if resend.key_digest.is_none() && resend.body_match().is_none() {
        return Ok(None);
    }
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let mut found = loop {
        let query =
            select!("key_digest = $1 OR body_digest = $2").bind(resend.key_digest.as_deref().unwrap_or_default());
        let rows = query.bind(resend.body_match().unwrap_or_default()).fetch_all(store.reader());
        match tokio::time::timeout(DATABASE_PATIENCE, rows).await.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
            Ok(rows) => break attempts_of(rows)?,
            Err(_) if backoff.pause_before(arrived + DATABASE_PATIENCE).await => {}
            // Saying that nothing was changed could make the engine delete the files of a commit that landed.
            Err(cause) if resend.body_match().is_some() => {
                let failure = ApiError::from(cause);
                return Err(ApiError::state_unknown(format!(
                    "{failure}. This commit was not sent, but may repeat one that was"
                )));
            }
            Err(cause) => return Err(cause.into()),
        }
    };
    if found.iter().any(|attempt| attempt.intent.body_digest != resend.body_digest) {
        let message = "This Idempotency-Key came with another request before; each operation needs a new one";
        return Err(ApiError::of_status(StatusCode::UNPROCESSABLE_ENTITY, message));
    }
    // One under another key may have landed after this key's was refused.
    found.sort_by_key(|attempt| !matches!(attempt.outcome, Outcome::Refused(_)));
    Ok(found.pop())
}

pub(super) async fn open_on(executor: impl AnyExecutor<'_>, table: &Table) -> sqlx::Result<Vec<Attempt>> {
    let query = select!("next_look IS NOT NULL AND table_ids LIKE $1").bind(format!("%{}%", table.id));
    attempts_of(query.fetch_all(executor).await?)
}

/// Whether a rename or drop of the table may be under way.
pub(super) async fn changes_names(transaction: &mut Tx, table: &Table) -> sqlx::Result<bool> {
    let open = open_on(&mut **transaction, table).await?;
    Ok(open.iter().any(|attempt| matches!(attempt.intent.purpose, Purpose::Remove { .. } | Purpose::Rename { .. })))
}

/// Those whose time to be looked for comes within `ahead`.
pub(super) async fn due(store: &Store, ahead: Duration, most: u16) -> sqlx::Result<Vec<Attempt>> {
    let query =
        select!("next_look <= $1 ORDER BY next_look LIMIT $2").bind(now_millis() + millis(ahead)).bind(i64::from(most));
    attempts_of(query.fetch_all(store.reader()).await?)
}

/// Also keeps other replicas from looking at the same time.
pub(super) async fn postpone(
    store: &Store,
    attempts: &[Attempt],
    pause: impl Fn(&Attempt) -> Duration,
) -> sqlx::Result<()> {
    let mut transaction = store.begin().await?;
    for attempt in attempts {
        let update = sqlx::query("UPDATE attempts SET next_look = $1 WHERE id = $2 AND next_look IS NOT NULL");
        update
            .bind(now_millis() + millis(pause(attempt)))
            .bind(attempt.id.to_string())
            .execute(&mut *transaction)
            .await?;
    }
    transaction.commit().await
}

pub(super) async fn delete_old(store: &Store) -> sqlx::Result<()> {
    let oldest = uuid::Builder::from_unix_timestamp_millis((now_millis() - millis(KEPT_FOR)).unsigned_abs(), &[0; 10])
        .into_uuid();
    let mut transaction = store.begin().await?;
    sqlx::query("DELETE FROM attempts WHERE id < $1 AND next_look IS NULL")
        .bind(oldest.to_string())
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await
}
