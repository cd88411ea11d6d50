//! The built-in catalog: metadata files under one root, and pointers to them in the gateway's database.

mod entries;
mod metadata;
mod namespaces;
mod tables;
mod views;
mod warehouse;

use std::sync::Arc;

use bytes::Bytes;
use entries::{Entries, Identifier, Kind};
use http::header::IF_NONE_MATCH;
use http::{HeaderValue, StatusCode};
use serde::Serialize;
pub use warehouse::Warehouse;

use crate::protocol::{ApiError, Call, Name, Namespace, Object, Operation, Reply, Result, to_json};
use crate::store::{Store, index_key};

pub struct LocalCatalog {
    remote: Arc<str>,
    store: Store,
    warehouse: Warehouse,
}

impl LocalCatalog {
    pub fn new(remote: Arc<str>, store: Store, warehouse: Warehouse) -> Self {
        Self { remote, store, warehouse }
    }

    pub fn serves(operation: Operation) -> bool {
        use Operation::{NamespaceExists, TableExists, UnregisterTable};
        Operation::ASSUMED.contains(&operation)
            || Operation::VIEWS.contains(&operation)
            || matches!(operation, NamespaceExists | TableExists | UnregisterTable)
    }

    /// Answers as a remote would, errors included.
    pub async fn handle(&self, call: &Call) -> Reply {
        self.dispatch(call).await.unwrap_or_else(|error| Reply::new(error.status, error.envelope()))
    }

    async fn dispatch(&self, call: &Call) -> Result<Reply> {
        let (operation, namespace) = (call.route.operation, &call.route.namespace);
        let body = || Object::parse(&call.body);
        let named = |name: Name| Identifier { namespace: namespace.clone(), name };
        let in_path = || call.route.name.clone().map(named).ok_or_else(|| ApiError::bad_request("The name is missing"));
        let in_body = || Ok::<_, ApiError>(named(body()?.require("name")?));
        let kind = if operation.path().contains("view") { Kind::View } else { Kind::Table };
        match operation {
            Operation::ListNamespaces => self.list_namespaces(namespace).await,
            Operation::CreateNamespace => self.create_namespace(&body()?).await,
            Operation::LoadNamespaceMetadata => self.load_namespace(namespace).await,
            Operation::NamespaceExists => self.load_namespace(namespace).await.map(|_| no_content()),
            Operation::UpdateProperties => self.update_namespace(namespace, &body()?).await,
            Operation::DropNamespace => self.drop_namespace(namespace).await,
            Operation::ListTables | Operation::ListViews => self.list(kind, namespace).await,
            Operation::TableExists | Operation::ViewExists | Operation::ReportMetrics => {
                self.entries().require(kind, &in_path()?).await.map(|_| no_content())
            }
            Operation::LoadTable | Operation::LoadView => {
                self.load(kind, &in_path()?, call.headers.get(IF_NONE_MATCH)).await
            }
            Operation::RegisterTable | Operation::RegisterView => self.register(kind, &in_body()?, &body()?).await,
            Operation::RenameTable | Operation::RenameView => {
                let body = body()?;
                self.entries().rename(kind, &body.require("source")?, &body.require("destination")?).await?;
                Ok(no_content())
            }
            Operation::DropTable | Operation::DropView => self.drop_entry(kind, &in_path()?, call.purges()).await,
            Operation::UnregisterTable => {
                self.read_reply(&self.entries().remove(kind, &in_path()?).await?.location).await
            }
            Operation::CreateTable => self.create_table(&in_body()?, &body()?).await,
            Operation::UpdateTable => self.commit_table(in_path()?, body()?).await,
            Operation::CommitTransaction => self.commit_transaction(&body()?).await,
            Operation::CreateView => self.create_view(&in_body()?, &body()?).await,
            Operation::ReplaceView => self.replace_view(&in_path()?, &body()?).await,
            _ => Err(ApiError::unsupported(format!("A local catalog has no {}", operation.id()))),
        }
    }

    fn entries(&self) -> Entries<'_> {
        Entries { remote: &self.remote, store: &self.store }
    }

    async fn list(&self, kind: Kind, namespace: &Namespace) -> Result<Reply> {
        self.load_namespace(namespace).await?;
        Ok(json_reply(&serde_json::json!({"identifiers": self.entries().list(kind, namespace).await?})))
    }

    async fn load(&self, kind: Kind, identifier: &Identifier, if_none_match: Option<&HeaderValue>) -> Result<Reply> {
        let location = self.entries().require(kind, identifier).await?;
        if if_none_match.is_some() && if_none_match == etag(&location).as_ref() {
            return Ok(Reply { etag: etag(&location), ..Reply::new(StatusCode::NOT_MODIFIED, Bytes::new()) });
        }
        self.read_reply(&location).await
    }

    async fn read_reply(&self, location: &str) -> Result<Reply> {
        Ok(metadata_reply(Some(location), self.warehouse.read(location).await?))
    }

    async fn register(&self, kind: Kind, identifier: &Identifier, request: &Object) -> Result<Reply> {
        let location = self.warehouse.confine(&request.require::<String>("metadata-location")?)?;
        let json = self.warehouse.read(&location).await?;
        let home = self.warehouse.confine(&match kind {
            Kind::Table => metadata::parse_table(&json)?.location().to_owned(),
            Kind::View => metadata::parse_view(&json)?.location().to_owned(),
        })?;
        let overwrite = kind == Kind::Table && request.get("overwrite")? == Some(true);
        let expected = if overwrite { self.entries().find(kind, identifier).await? } else { None };
        let swap = entries::Swap { kind, identifier, expected, location: location.clone(), home };
        if !self.entries().swap_all(&[swap]).await? {
            return Err(self.entries().occupied(kind, identifier).await);
        }
        Ok(metadata_reply(Some(&location), json))
    }

    async fn drop_entry(&self, kind: Kind, identifier: &Identifier, purge: bool) -> Result<Reply> {
        let home = self.entries().remove(kind, identifier).await?.home;
        // The drop has happened, so a purge that fails leaves files behind and is no error.
        if purge
            && self.warehouse.is_table_folder(&home)
            && matches!(self.entries().is_lived_in(&home).await, Ok(false))
        {
            self.warehouse.delete_folder(&home).await;
        }
        Ok(no_content())
    }
}

fn no_content() -> Reply {
    Reply::new(StatusCode::NO_CONTENT, Bytes::new())
}

fn json_reply(body: &impl Serialize) -> Reply {
    Reply::new(StatusCode::OK, to_json(body))
}

/// A staged table has no location yet.
fn metadata_reply(location: Option<&str>, metadata: Bytes) -> Reply {
    let mut body = Object::default();
    if let Some(location) = location {
        body.set("metadata-location", location);
    }
    body.set_raw("metadata", metadata);
    body.set_raw("config", Bytes::from_static(b"{}"));
    Reply { etag: location.and_then(etag), ..Reply::new(StatusCode::OK, body.to_bytes()) }
}

/// A metadata file never changes, so its location is its version.
fn etag(location: &str) -> Option<HeaderValue> {
    HeaderValue::from_str(&format!("\"{}\"", crate::store::digest_text(location))).ok()
}

fn namespace_key(levels: &[Name]) -> String {
    index_key(&levels.join("\x1f"))
}
