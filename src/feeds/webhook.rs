//! Delivering events from the log: at least once, and for each table in the order in which its writes were sent.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Method};
use indexmap::IndexMap;
use jiff::Timestamp;
use quick_cache::sync::Cache;
use secrecy::ExposeSecret;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::events::{Event, events_of, subjects};
use super::{Feeds, Progress};
use crate::audit::{Filter, Order, Outcome, Record, Topic, View};
use crate::protocol::to_json;
use crate::settings::Webhook;

/// How far delivery looks past a table whose event is held up.
const REQUESTS_IN_ROUND: usize = 2000;
const TABLES_AT_ONCE: usize = 8;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A write without a conclusion holds back its table's later events for this long, and while it is being settled.
const CONCLUDED_WITHIN: Duration = Duration::from_secs(30);
/// Where nothing was delivered, the place in the log is stored only once it has moved this far.
const STORED_EVERY_ENTRIES: i64 = 10_000;

/// A request, at the entry with which it entered the round.
struct Pending {
    position: i64,
    /// The entry that tells most.
    record: Record,
}

struct Round {
    /// All is delivered up to this entry.
    through: i64,
    has_more: bool,
    sent: anyhow::Result<usize>,
}

struct Courier<'a> {
    feeds: &'a Feeds,
    webhook: &'a Webhook,
    /// A round may meet an event again: after one that failed, or at another entry of its request.
    delivered: Cache<String, ()>,
}

impl Feeds {
    pub(super) async fn deliver(&self, name: &str, webhook: &Webhook) {
        let courier = Courier { feeds: self, webhook, delivered: Cache::new(16 * REQUESTS_IN_ROUND) };
        let (mut through, mut pause) = (None, SHORTEST_PAUSE);
        loop {
            let round = async {
                let progress = Progress::of(self.store(), name).await?;
                let (view, after) = (self.log.ledger.view().await?, *through.get_or_insert(progress.through));
                let round = courier.round(&view, after).await.unwrap_or_else(|problem| Round {
                    through: after,
                    has_more: false,
                    sent: Err(problem),
                });
                through = Some(round.through);
                // A quiet log's place is stored at once, so that it shows as caught up and retention can follow.
                let can_wait = matches!(round.sent, Ok(0))
                    && round.through > after
                    && round.through - progress.through < STORED_EVERY_ENTRIES;
                let stored = if can_wait { progress.through } else { round.through };
                progress.update(self.store(), (stored, stored), round.sent.as_ref().err()).await?;
                round.sent.map(|_| round.has_more)
            };
            match round.await {
                Ok(true) => pause = SHORTEST_PAUSE,
                Ok(false) => {
                    pause = SHORTEST_PAUSE;
                    tokio::join!(sleep(SHORTEST_PAUSE), self.log.next_write(POLL_INTERVAL));
                }
                Err(_) => {
                    sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
    }
}

fn is_overdue(record: &Record) -> bool {
    record.time + CONCLUDED_WITHIN < Timestamp::now()
}

impl Courier<'_> {
    async fn round(&self, view: &View, after: i64) -> anyhow::Result<Round> {
        let (requests, read_through) = Self::read(view, after).await?;
        let (mut lanes, mut held) = (IndexMap::<String, Vec<(i64, Event)>>::new(), HashSet::new());
        let mut through = read_through;
        for Pending { position, mut record } in requests.into_values() {
            // What tells more may lie outside the round.
            if record.outcome == Outcome::Unknown && is_overdue(&record) {
                let filter = Filter { request_id: Some(record.request_id), ..Filter::default() };
                record = view.page(&filter, i64::MAX, 1).await?.0.pop().map_or(record, |standing| standing.record);
            }
            let is_behind = record.tables().flat_map(subjects).any(|subject| held.contains(&subject));
            if is_behind || self.may_yet_land(&record).await? {
                held.extend(record.tables().flat_map(subjects));
                through = through.min(position - 1);
                continue;
            }
            for event in events_of(&record, position, self.webhook, self.feeds.log.ledger.id()) {
                if self.delivered.get(&event.id).is_none() {
                    lanes.entry(event.subject.clone()).or_default().push((position, event));
                }
            }
        }
        let mut result = Ok(lanes.values().map(Vec::len).sum());
        let deliveries: Vec<_> = lanes.values().map(|lane| self.deliver_in_order(lane)).collect();
        for (position, problem) in
            stream::iter(deliveries).buffer_unordered(TABLES_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten()
        {
            (through, result) = (through.min(position - 1), Err(problem));
        }
        Ok(Round { through: through.max(after), has_more: through > after && read_through < view.last, sent: result })
    }

    /// The requests after an entry, and the last entry that was read for them.
    async fn read(view: &View, after: i64) -> anyhow::Result<(IndexMap<Uuid, Pending>, i64)> {
        let filter = Filter { topic: Some(Topic::Events), every_entry: true, ..Filter::default() };
        let (mut scan, mut requests) =
            (view.scan(&filter, after + 1..=view.last, Order::OldestFirst).await?, IndexMap::new());
        while let Some(entries) = scan.next().await? {
            for record in entries.into_iter().map(|entry| entry.record) {
                let known = requests.get(&record.request_id);
                let position = known.map_or(record.sequence, |known: &Pending| known.position);
                if known.is_none_or(|known| record.tells_more_than(&known.record)) {
                    requests.insert(record.request_id, Pending { position, record });
                }
            }
            if requests.len() >= REQUESTS_IN_ROUND {
                return Ok((requests, scan.reached.unwrap_or(after)));
            }
        }
        Ok((requests, view.last))
    }

    async fn may_yet_land(&self, record: &Record) -> sqlx::Result<bool> {
        Ok(record.outcome == Outcome::Unknown
            && (!is_overdue(record) || self.feeds.ownership.will_be_settled(record.request_id).await?))
    }

    /// Gives the position of the event that failed, and why.
    async fn deliver_in_order(&self, lane: &[(i64, Event)]) -> Option<(i64, anyhow::Error)> {
        for (position, event) in lane {
            if let Err(problem) = self.send(event).await {
                return Some((*position, problem));
            }
            self.delivered.insert(event.id.clone(), ());
        }
        None
    }

    /// Signed as Standard Webhooks has it, over the id, the time and the body.
    async fn send(&self, event: &Event) -> anyhow::Result<()> {
        let client = &self.feeds.snapshots.shared.outbound.client;
        let secret = self.webhook.secret.reveal(client.policy()).await.map_err(anyhow::Error::msg)?;
        let key =
            hmac::Key::new(hmac::HMAC_SHA256, &Webhook::key_in(secret.expose_secret()).map_err(anyhow::Error::msg)?);
        let (body, now) = (to_json(&event.json), Timestamp::now().as_second().to_string());
        let signature = hmac::sign(&key, &[event.id.as_bytes(), now.as_bytes(), &body].join(&b'.'));
        let mut request = reqwest::Request::new(Method::POST, self.webhook.url.url().clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/cloudevents+json"));
        for (name, value) in [
            ("webhook-id", event.id.clone()),
            ("webhook-timestamp", now),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature))),
        ] {
            request.headers_mut().insert(HeaderName::from_static(name), value.try_into()?);
        }
        *request.body_mut() = Some(body.into());
        let reply = timeout(DELIVERY_TIMEOUT, client.send(request, MAX_REPLY_BYTES)).await.ok();
        match reply.with_context(|| format!("The receiver did not answer within {DELIVERY_TIMEOUT:?}"))? {
            Ok(reply) if reply.status.is_success() => Ok(()),
            Ok(reply) => bail!("The receiver answered {}", reply.status),
            Err(fault) => bail!("The receiver {fault}"),
        }
    }
}
