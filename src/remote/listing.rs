//! Reading a remote's listing to its end.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;

use super::{Authority, Remote};
use crate::federation::next_level;
use crate::outbound::{Fault, FaultKind};
use crate::protocol::{ApiError, Call, JsonError, Name, Namespace, Object, Operation, Result, Route};

const MAX_PAGES: usize = 10_000;
const MAX_LISTING_BYTES: usize = 256 << 20;

impl Remote {
    /// Every item under `field`, and the other fields of the last page. Some remotes page unasked, and an engine
    /// takes a short list for tables that do not exist, so any failure fails the whole.
    pub async fn list(&self, call: Call, authority: &Authority, field: &str) -> Result<(Vec<Bytes>, Object)> {
        let mut items = Vec::new();
        let mut tokens = HashSet::new();
        let mut bytes = 0;
        let mut next_call = call.clone();
        loop {
            let answer = self.call(next_call, authority).await.map_err(|error| match error.status {
                // Engines show a listing that was refused as empty.
                status if status.is_client_error() && !tokens.is_empty() => {
                    self.bad_listing(format!("a later page failed: {error}"))
                }
                _ => error,
            })?;
            let mut page = answer.body.unwrap_or_default();
            let unreadable = |problem: JsonError| self.bad_listing(problem);
            if !page.items("unreachable").map_err(unreadable)?.is_empty() {
                return Err(self.bad_listing("some of its regions are unreachable"));
            }
            items.extend(page.items(field).map_err(unreadable)?);
            let token = page.get::<String>("next-page-token").map_err(unreadable)?.filter(|token| !token.is_empty());
            bytes += [field, "next-page-token"]
                .iter()
                .filter_map(|key| page.remove(key))
                .map(|raw| raw.len())
                .sum::<usize>();
            if bytes > MAX_LISTING_BYTES || tokens.len() >= MAX_PAGES {
                return Err(self.bad_listing(format!(
                    "it is over the limit of {} MiB or {MAX_PAGES} pages",
                    MAX_LISTING_BYTES >> 20
                )));
            }
            let Some(token) = token else { return Ok((items, page)) };
            if !tokens.insert(token.clone()) {
                return Err(self.bad_listing("it repeats a page token"));
            }
            next_call = call.clone();
            next_call.query.push(("pageToken", token));
        }
    }

    /// The names of the tables, views or namespaces in a namespace, for the gateway's own work.
    pub async fn names(&self, purpose: &'static str, operation: Operation, namespace: &Namespace) -> Result<Vec<Name>> {
        let call = Call::for_purpose(purpose, Route::new(operation, namespace.clone(), None));
        let (items, _) = self.list(call, &Authority::GATEWAY, items_field(operation)).await?;
        self.names_in(&items, operation, namespace)
    }

    /// Those on the first page.
    pub async fn first_names(&self, call: Call, authority: &Authority) -> Result<Vec<Name>> {
        let Route { operation, namespace, .. } = call.route.clone();
        let page = self.call(call, authority).await?.body.unwrap_or_default();
        let items = page.items(items_field(operation)).map_err(|problem| self.bad_listing(problem))?;
        self.names_in(&items, operation, &namespace)
    }

    fn names_in(&self, items: &[Bytes], operation: Operation, namespace: &Namespace) -> Result<Vec<Name>> {
        #[derive(serde::Deserialize)]
        struct Identifier {
            name: Name,
        }
        let name = |item: &Bytes| {
            if operation == Operation::ListNamespaces {
                serde_json::from_slice::<Vec<Name>>(item).map(|levels| next_level(&levels, namespace).cloned())
            } else {
                serde_json::from_slice::<Identifier>(item).map(|identifier| Some(identifier.name))
            }
        };
        let names: serde_json::Result<BTreeSet<_>> = items.iter().filter_map(|item| name(item).transpose()).collect();
        Ok(names.map_err(|problem| self.bad_listing(problem))?.into_iter().collect())
    }

    pub fn bad_listing(&self, problem: impl std::fmt::Display) -> ApiError {
        Fault::new(FaultKind::BadAnswer, format!("sent no complete listing: {problem}")).to_error(&self.name, false)
    }
}

fn items_field(operation: Operation) -> &'static str {
    if operation == Operation::ListNamespaces { "namespaces" } else { "identifiers" }
}
