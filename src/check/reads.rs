//! The steps at the catalog: log in, read the config, list and load.

use std::collections::VecDeque;

use http::HeaderValue;

use super::report::Stage;
use super::{PURPOSE, Trial};
use crate::federation::Place;
use crate::protocol::{Call, DELEGATION, Name, Namespace, Operation, Result, Route, VENDED_CREDENTIALS};
use crate::remote::Answer;

const NAMESPACES_SEARCHED: usize = 20;
/// Some catalogs also list tables of other formats, which do not load.
const TABLES_TRIED: usize = 3;

impl Trial<'_> {
    pub(super) async fn reach(&mut self) -> Option<()> {
        let identity = self.remote.try_login(&self.authority).await;
        let identity = self.require(Stage::Login, identity)?;
        self.pass(Stage::Login, identity);

        let profile = self.remote.try_handshake(&self.authority).await;
        let profile = self.require(Stage::Config, profile)?;
        let features = [
            (Operation::ListViews, "views"),
            (Operation::CommitTransaction, "transactions"),
            (Operation::RegisterTable, "registering tables"),
            (Operation::UnregisterTable, "unregistering them"),
        ];
        let served: Vec<_> =
            features.iter().filter(|(operation, _)| profile.serves(*operation)).map(|(_, name)| *name).collect();
        self.pass(
            Stage::Config,
            format!("It answers, and supports: {}", [&["tables"], &served[..]].concat().join(", ")),
        );
        Some(())
    }

    /// Gives a table that was loaded with a request for credentials.
    pub(super) async fn read_catalog(&mut self) -> Option<(Place, Answer)> {
        let found = self.find_tables().await;
        let (namespace, listed) = self.require(Stage::List, found)?;
        let what = if listed.is_empty() { "no table".to_owned() } else { format!("tables in {namespace}") };
        self.pass(Stage::List, format!("It lists {what}"));

        let mut outcome = None;
        for name in self.asked.table.clone().map_or(listed, |table| vec![table]).into_iter().take(TABLES_TRIED) {
            let place = Place { remote: self.remote.name.clone(), namespace: namespace.clone(), name: Some(name) };
            if outcome.insert(self.load(&place).await.map(|answer| (place, answer))).is_ok() {
                break;
            }
        }
        let Some(outcome) = outcome else {
            let fix = "Name one with --table; if there should be some, let this login see them at the remote";
            let cause = "The catalog is empty, its tables lie further on, or this login may see none";
            self.warn(Stage::Load, "No table was found to load".to_owned(), cause, fix);
            return None;
        };
        let (place, plain) = self.require(Stage::Load, outcome)?;
        self.pass(Stage::Load, format!("It loads {}", place.route(Operation::LoadTable).dotted()));
        if !self.remote.relays() {
            return Some((place, plain));
        }
        let delegated = self.ask_for_credentials(&place, Operation::LoadTable).await;
        Some((place, self.require(Stage::Credentials, delegated)?))
    }

    pub(super) async fn load(&self, place: &Place) -> Result<Answer> {
        self.remote.call(Call::for_purpose(PURPOSE, place.route(Operation::LoadTable)), &self.authority).await
    }

    pub(super) async fn ask_for_credentials(&self, place: &Place, operation: Operation) -> Result<Answer> {
        let mut call = Call::for_purpose(PURPOSE, place.route(operation));
        call.headers.insert(DELEGATION, HeaderValue::from_static(VENDED_CREDENTIALS));
        self.remote.call(call, &self.authority).await
    }

    async fn list(&self, operation: Operation, namespace: &Namespace) -> Result<Vec<Name>> {
        let call = Call::for_purpose(PURPOSE, Route::new(operation, namespace.clone(), None));
        self.remote.first_names(call, &self.authority).await
    }

    /// A login may be barred from some namespaces, so only the first listing and a search in vain can fail.
    async fn find_tables(&self) -> Result<(Namespace, Vec<Name>)> {
        let start = &self.asked.namespace;
        if !start.is_empty() {
            return Ok((start.clone(), self.list(Operation::ListTables, start).await?));
        }
        let children = async |parent: &Namespace| {
            let names = self.list(Operation::ListNamespaces, parent).await?;
            names
                .into_iter()
                .take(NAMESPACES_SEARCHED)
                .map(|name| parent.join(&[name]))
                .collect::<Result<VecDeque<_>>>()
        };
        let (mut waiting, mut outcome) = (children(start).await?, None);
        for _ in 0..NAMESPACES_SEARCHED {
            let Some(namespace) = waiting.pop_front() else { break };
            match self.list(Operation::ListTables, &namespace).await {
                Ok(tables) if !tables.is_empty() => return Ok((namespace, tables)),
                Ok(_) => outcome = Some(Ok(())),
                Err(error) if error.status.is_server_error() => return Err(error),
                Err(error) => drop(outcome.get_or_insert(Err(error))),
            }
            waiting.extend(children(&namespace).await.unwrap_or_default());
        }
        outcome.transpose().map(|_| Default::default())
    }
}
