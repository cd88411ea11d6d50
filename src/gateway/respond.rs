//! From a remote's answer to the caller's reply: filtered, with what is vended, and as short as the caller allows.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::header::{AGE, CACHE_CONTROL, CONTENT_ENCODING, ETAG, IF_NONE_MATCH, VARY};
use http::{HeaderValue, StatusCode};

use super::exchange::Exchange;
use super::resolve::Target;
use super::vending::Vended;
use crate::protocol::{Object, Operation, Result, json_response};
use crate::remote::{Answer, Properties, Remote};
use crate::vending::Offer;

impl Exchange<'_> {
    /// Never fails for a write, which has happened.
    pub(super) async fn respond(
        &mut self,
        mut answer: Answer,
        target: &Target<'_>,
        remote: &Arc<Remote>,
    ) -> Result<Response> {
        let Some(mut body) = answer.body.take() else { return Ok(StatusCode::NO_CONTENT.into_response()) };
        let has_credential = self.filter_and_vend(&mut body, &answer, target, remote).await?;
        let metadata = answer.known_metadata.as_ref().filter(|_| self.route.operation != Operation::LoadCredentials);
        // After a 304 the engine would go on with its old credentials.
        let etag = metadata.filter(|_| !has_credential).map(|metadata| metadata.etag_of(&body));
        let mut response = match metadata {
            _ if etag.as_ref().is_some_and(|etag| self.has_already(etag)) => StatusCode::NOT_MODIFIED.into_response(),
            // A commit's reply is new metadata, and its caller should not wait for that to be compressed.
            Some(metadata)
                if self.route.operation == Operation::LoadTable && metadata.is_worth_gzip_for(self.headers) =>
            {
                let chunks = Box::pin(metadata.gzip(&body)).await.holding(answer.reservation.as_ref());
                let headers = [(CONTENT_ENCODING, "gzip"), (VARY, "accept-encoding")];
                (
                    headers.map(|(name, value)| (name, HeaderValue::from_static(value))),
                    json_response(StatusCode::OK, chunks),
                )
                    .into_response()
            }
            _ => json_response(StatusCode::OK, body.to_chunks().holding(answer.reservation.as_ref())),
        };
        let (name, value) = etag.map_or((CACHE_CONTROL, HeaderValue::from_static("no-store")), |etag| (ETAG, etag));
        response.headers_mut().insert(name, value);
        if let Some(age) = answer.age {
            response.headers_mut().insert(AGE, age.as_secs().into());
        }
        Ok(response)
    }

    fn has_already(&self, etag: &HeaderValue) -> bool {
        fn opaque(tag: &[u8]) -> &[u8] {
            tag.strip_prefix(b"W/").unwrap_or(tag)
        }
        let mut held =
            self.headers.get_all(IF_NONE_MATCH).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
        self.route.operation == Operation::LoadTable
            && held.any(|tag| opaque(tag.trim_ascii()) == opaque(etag.as_bytes()))
    }

    /// Tells whether the body now gives access to storage.
    async fn filter_and_vend(
        &mut self,
        body: &mut Object,
        answer: &Answer,
        target: &Target<'_>,
        remote: &Arc<Remote>,
    ) -> Result<bool> {
        let (offer, is_refresh) = (Offer::take_from(body), self.route.operation == Operation::LoadCredentials);
        // The catalog's config can carry the storage settings of one remote only.
        let is_one_of_several =
            self.catalog.remotes().len() > 1 || self.gateway.ownership.routes.leads_away_from(&target.remote().name);
        let settings = offer.settings((is_one_of_several && body.raw("metadata").is_some()).then_some(&answer.profile));
        if is_refresh {
            *body = Object::default();
        }
        if let Some(wish) = self.wish() {
            let (table, no_settings) = (answer.identity.as_ref(), Properties::new());
            let reply =
                Vended { target, remote, table, offer: &offer, settings: settings.as_ref().unwrap_or(&no_settings) };
            match Box::pin(self.vend(&reply, wish, body)).await {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(error) if self.route.operation.writes() => {
                    self.trail.record.no_credential = Some(error.message.into());
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(settings) = settings.filter(|_| !is_refresh) {
            body.set("config", &settings);
        }
        Ok(false)
    }
}
