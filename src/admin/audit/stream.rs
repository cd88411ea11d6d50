//! `GET /admin/v1/audit/export`: the log as a stream, in constant memory, optionally without end.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::filter::{self, filter_of, typed};
use crate::admin::endpoint::{AdminRequest, flag_schema};
use crate::audit::{CsvWriter, Entry, Filter, Order, Transcript, View};
use crate::auth::require_gateway_role;
use crate::gateway::Gateway;
use crate::protocol::{ApiError, Query, Result, Role};

pub(super) const JSON_LINES: &str = "application/jsonl";
pub(super) const CSV: &str = "text/csv; charset=utf-8";
const CHUNKS_AHEAD: usize = 4;
/// For what other replicas write.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Jsonl,
    Csv,
}

pub(super) fn parameters() -> Vec<(&'static str, Value)> {
    let follow =
        "Go on with new entries for as long as the caller may read them. Without after or since, begin with the next.";
    vec![
        ("format", json!({"type": "string", "enum": ["jsonl", "csv"], "default": "jsonl"})),
        ("follow", flag_schema(follow)),
    ]
}

struct Stream {
    gateway: Arc<Gateway>,
    /// To check that the caller may still read.
    headers: HeaderMap,
    checked_at: Instant,
    format: Format,
    follows: bool,
    chunks: mpsc::Sender<Result<Bytes>>,
}

enum Source {
    Chain(Transcript),
    /// With the last entry that has been looked at.
    Matches(Box<Filter>, i64),
}

pub(super) async fn answer(request: AdminRequest<'_>) -> Result<Response> {
    let (query, view) = (Query::of(&request.parts.uri), request.gateway.log.view().await?);
    let (format, follows) =
        (typed(&request, "format", "jsonl or csv")?.unwrap_or(Format::Jsonl), query.flag("follow")?);
    let filter = filter_of(&request, &view).await?;
    let after = super::after(&request)?.or((follows && filter.since.is_none()).then_some(view.last));
    let is_filtered = query.pairs().any(|(key, _)| filter::parameters().iter().any(|(name, _)| *name == key));
    let source = if is_filtered || format == Format::Csv {
        filter.since.map(|since| view.require_kept_since(since)).transpose()?;
        view.start_after(after).await?;
        Source::Matches(filter.into(), after.unwrap_or(0))
    } else {
        Source::Chain(Transcript::after(&view, after).await?)
    };
    let (chunks, mut received) = mpsc::channel(CHUNKS_AHEAD);
    let (gateway, headers) = (request.gateway.clone(), request.parts.headers.clone());
    tokio::spawn(Stream { gateway, headers, checked_at: Instant::now(), format, follows, chunks }.run(source, view));
    // The pause lets the connection send what it has, the status included, before a failure closes it.
    let pause_before_failure = async |chunk: Result<Bytes>| {
        if chunk.is_err() {
            tokio::task::yield_now().await;
        }
        chunk
    };
    let body =
        Body::from_stream(stream::poll_fn(move |context| received.poll_recv(context)).then(pause_before_failure));
    Ok(([(CONTENT_TYPE, if format == Format::Csv { CSV } else { JSON_LINES })], body).into_response())
}

impl Stream {
    /// A failure breaks the connection off, so that no reader takes a part for the whole.
    async fn run(mut self, source: Source, view: View) {
        let (chunks, stopping) = (self.chunks.clone(), self.gateway.stopping.clone());
        let result = tokio::select! {
            result = self.send_all(source, view) => result,
            () = chunks.closed() => Ok(()),
            () = stopping.cancelled() => Err(ApiError::unavailable("The gateway is stopping")),
        };
        if let Err(error) = result {
            let _ = chunks.send(Err(error)).await;
        }
    }

    async fn send_all(&mut self, mut source: Source, mut view: View) -> Result<()> {
        if self.format == Format::Csv {
            self.send(CsvWriter::heading()).await?;
        }
        loop {
            match &mut source {
                Source::Chain(transcript) => {
                    while let Some(lines) = transcript.next(&view).await? {
                        self.send(lines).await?;
                    }
                }
                Source::Matches(filter, through) => {
                    let mut scan = view.scan(filter, *through + 1..=view.last, Order::OldestFirst).await?;
                    while let Some(mut entries) = scan.next().await? {
                        // Its conclusion is about to come.
                        entries.retain(|entry| !(self.follows && entry.record.is_intent()));
                        self.send(self.render(&entries)).await?;
                    }
                    *through = view.last.max(*through);
                }
            }
            if !self.follows {
                return Ok(());
            }
            self.gateway.log.next_write(POLL_INTERVAL).await;
            self.send(Vec::new()).await?;
            view = self.gateway.log.ledger.view().await?;
        }
    }

    fn render(&self, entries: &[Entry]) -> Vec<u8> {
        if self.format == Format::Jsonl {
            return entries.iter().flat_map(|entry| [&entry.line[..], b"\n"]).collect::<Vec<_>>().concat();
        }
        let mut csv = CsvWriter::default();
        for entry in entries {
            csv.row(&entry.record);
        }
        csv.finish()
    }

    async fn send(&mut self, chunk: Vec<u8>) -> Result<()> {
        if self.checked_at.elapsed() > RECHECK_INTERVAL {
            let settings = self.gateway.settings().current();
            let caller = self.gateway.door.authenticator.authenticate(&self.headers, &settings).await?;
            require_gateway_role(&settings, &caller, Role::Audit, &mut None)?;
            self.checked_at = Instant::now();
        }
        if !chunk.is_empty() {
            let _ = self.chunks.send(Ok(chunk.into())).await;
        }
        Ok(())
    }
}
