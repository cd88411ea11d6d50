//! The record of a request while it runs. It is queued when dropped, so a caller who hangs up is on record too.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode};
use tokio::sync::mpsc::OwnedPermit;
use uuid::Uuid;

use super::log::Entry;
use super::record::Stage;
use super::{Ledger, LoginNote, Outcome, Record};
use crate::protocol::{ApiError, REQUEST_ID, Result};
use crate::store::{Tx, locked};
use crate::telemetry::{Metrics, Trace};

/// What a request's calls to remotes add to its record. It travels with the authority by which they are made.
#[derive(Clone, Default)]
pub struct RemoteCalls(Arc<Mutex<CallFacts>>);

#[derive(Default)]
struct CallFacts {
    login: Option<Arc<LoginNote>>,
    request_id: Option<String>,
    time: Duration,
    trace: Option<Trace>,
}

impl RemoteCalls {
    fn facts(&self) -> MutexGuard<'_, CallFacts> {
        locked(&self.0)
    }

    pub fn set_trace(&self, trace: Trace) {
        self.facts().trace = Some(trace);
    }

    pub fn trace(&self) -> Option<Trace> {
        self.facts().trace.clone()
    }

    /// Takes in one call. Of several, the last login and id count.
    pub fn note(&self, time: Duration, login: Option<Arc<LoginNote>>, request_id: Option<String>) {
        let facts = &mut *self.facts();
        facts.time += time;
        (facts.login, facts.request_id) = (login.or(facts.login.take()), request_id.or(facts.request_id.take()));
    }
}

pub struct Trail {
    /// Filled in as facts become known.
    pub record: Box<Record>,
    pub calls: RemoteCalls,
    request_id: HeaderValue,
    started: Instant,
    place: Option<OwnedPermit<Entry>>,
    metrics: Arc<Metrics>,
}

impl Trail {
    pub(super) fn new(place: OwnedPermit<Entry>, metrics: Arc<Metrics>) -> Self {
        let id = Uuid::now_v7();
        let record = Box::new(Record { request_id: id, ..Record::default() });
        Self {
            record,
            calls: RemoteCalls::default(),
            request_id: Self::header(id),
            started: Instant::now(),
            place: Some(place),
            metrics,
        }
    }

    /// Marks a reply for which there is no record.
    pub fn unrecorded(response: impl IntoResponse) -> Response {
        ([(REQUEST_ID, Self::header(Uuid::now_v7()))], response).into_response()
    }

    fn header(id: Uuid) -> HeaderValue {
        HeaderValue::from_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer())).expect("a UUID is ASCII")
    }

    pub fn request_id(&self) -> &HeaderValue {
        &self.request_id
    }

    /// The entry that stands for this request until it concludes, and for good if the gateway dies first.
    pub fn intent(&mut self) -> Record {
        self.stamp();
        self.record.stage = Stage::Conclusion;
        self.record.outcome = Outcome::Unknown;
        Record { stage: Stage::Intent, ..Record::clone(&self.record) }
    }

    /// Stores the record as a success in the transaction that makes it one.
    pub async fn record_within(
        &mut self,
        ledger: &Ledger,
        transaction: &mut Tx,
        status: StatusCode,
    ) -> sqlx::Result<()> {
        ledger
            .store_within(transaction, Record { outcome: Outcome::Ok, status: Some(status.as_u16()), ..self.intent() })
            .await
    }

    pub fn conclude(self, result: Result<Response>) -> Response {
        self.conclude_with(result, ApiError::envelope)
    }

    /// For an endpoint whose errors have a form of their own.
    pub fn conclude_with(mut self, result: Result<Response>, error_body: fn(&ApiError) -> Vec<u8>) -> Response {
        let mut response = match result {
            Ok(response) => {
                // Some refusals are not in the usual envelope, such as a browser's way back to the login page.
                self.record.outcome = match &self.record.error {
                    _ if response.status().is_client_error() => Outcome::Failed,
                    Some(_) if response.status().is_redirection() => Outcome::Denied,
                    _ => Outcome::Ok,
                };
                response
            }
            Err(error) => {
                self.record.outcome = match error.status {
                    StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Outcome::Denied,
                    _ if matches!(&*error.kind, "invalid_grant" | "invalid_client") => Outcome::Denied,
                    _ if error.is_state_unknown() => Outcome::Unknown,
                    _ => Outcome::Failed,
                };
                if error.status.is_server_error() {
                    tracing::warn!(request_id = %self.record.request_id, status = error.status.as_u16(), "{error}");
                }
                let response = error.respond_with(error_body(&error));
                self.record.error = Some(error.kind);
                response
            }
        };
        self.record.status = Some(response.status().as_u16());
        response.headers_mut().insert(REQUEST_ID, self.request_id.clone());
        response
    }

    fn stamp(&mut self) {
        self.record.stamp();
        let (calls, record) = (self.calls.facts(), &mut self.record);
        let micros = |time: Duration| i64::try_from(time.as_micros()).unwrap_or(i64::MAX);
        record.gateway_micros = micros(self.started.elapsed().saturating_sub(calls.time));
        record.remote_micros = micros(calls.time);
        record.login.clone_from(&calls.login);
        record.remote_request_id.clone_from(&calls.request_id);
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        self.stamp();
        let Record { remote, operation, outcome, status, gateway_micros, remote_micros, .. } = &*self.record;
        let operation = operation.clone().unwrap_or("none".into());
        if let Some(trace) = self.calls.trace() {
            let facts =
                [("floegate.request_id", self.request_id.to_str().ok()), ("floegate.remote", remote.as_deref())];
            trace.end(&operation, *status, &facts);
        }
        let times = [gateway_micros, remote_micros].map(|micros| Duration::from_micros(micros.unsigned_abs()));
        self.metrics.request(remote.clone(), operation, (outcome.as_str(), *status), times);
        if let Some(place) = self.place.take() {
            place.send(Entry::Record(std::mem::take(&mut self.record)));
        }
    }
}
