//! The steps that write: create a scratch table, commit to it, see the commit at its owner, and drop it.

use serde_json::json;
use uuid::Uuid;

use super::Trial;
use super::report::{Grade, Stage};
use crate::federation::Place;
use crate::ownership::{Author, Table};
use crate::protocol::{ApiError, Call, Name, Operation, Result};
use crate::remote::{Answer, Properties};
use crate::settings::Purge;

const PROPERTY: &str = "floegate.check";

impl Trial<'_> {
    pub(super) async fn commit_to_scratch_table(&mut self) {
        let mark = Uuid::new_v4().simple().to_string();
        let name = Name::new(&format!("floegate_check_{}", &mark[..12])).ok();
        let place = Place { remote: self.remote.name.clone(), namespace: self.asked.namespace.clone(), name };
        let column = json!({"id": 1, "name": "id", "type": "long", "required": false});
        let table = json!({"name": place.name, "schema": {"type": "struct", "schema-id": 0, "fields": [column]}, "properties": {}});
        let created = self.write(&place, Call::with_json(place.route(Operation::CreateTable), &table)).await;
        let may_exist = created.as_ref().err().is_none_or(ApiError::is_state_unknown);
        let location = created.as_ref().ok().and_then(|created| Some(created.identity.as_ref()?.location.clone()));
        if let Some(created) = self.require(Stage::Commit, created) {
            let committed = self.commit(&place, &created, &mark).await;
            if self.require(Stage::Commit, committed).is_some() {
                self.pass(Stage::Commit, format!("A commit through the gateway shows at its owner, {place}"));
            }
        }
        if may_exist {
            self.clean_up(&place, location.as_deref().unwrap_or("its location")).await;
        }
    }

    async fn write(&self, place: &Place, call: Call) -> Result<Answer> {
        let (principal, authority, gateway) = (&self.caller.principal, &self.authority, self.gateway);
        let author = Author { principal, authority, log: &gateway.log, tasks: &gateway.writes };
        gateway.ownership.write_own(author, self.snapshot, place.clone(), call).await
    }

    async fn commit(&self, place: &Place, created: &Answer, mark: &str) -> Result<()> {
        let uuid = created.metadata().get::<String>("table-uuid")?;
        let commit = json!({
            "requirements": [{"type": "assert-table-uuid", "uuid": uuid}],
            "updates": [{"action": "set-properties", "updates": {PROPERTY: mark}}],
        });
        self.write(place, Call::with_json(place.route(Operation::UpdateTable), &commit)).await?;

        let named = self.snapshot.canonical(place);
        if self.gateway.ownership.registry.at(&named).await?.as_ref().and_then(Table::owner) != Some(&named) {
            return Err(ApiError::unavailable(format!("The registry does not have {place} as the table's owner")));
        }
        let shown: Properties = self.load(place).await?.metadata().get("properties")?.unwrap_or_default();
        let missing = || ApiError::unavailable("The remote took the commit, and a load right after does not show it");
        shown.get(PROPERTY).filter(|shown| *shown == mark).map(drop).ok_or_else(missing)
    }

    /// Some remotes insist on a purge, and others refuse one.
    async fn clean_up(&mut self, place: &Place, location: &str) {
        let drop_table = async |purges: bool| {
            let query = vec![("purgeRequested", purges.to_string())];
            self.write(place, Call { query, ..Call::new(place.route(Operation::DropTable)) }).await.map(|_| purges)
        };
        let dropped = match drop_table(!self.remote.settings().ignore_purge).await {
            Err(error) if error.status.is_client_error() && !error.is_missing_table() => drop_table(false).await,
            other => other,
        };
        match dropped {
            Ok(true) if self.remote.settings().kind.traits().purge != Purge::Ignored => {
                self.pass(
                    Stage::Cleanup,
                    format!("The scratch table is dropped, and the remote was asked to delete its files in {location}"),
                );
            }
            Ok(_) => self
                .pass(Stage::Cleanup, format!("The scratch table is dropped. Its metadata files remain in {location}")),
            Err(error) if error.is_missing_table() => self.pass(Stage::Cleanup, "No scratch table is left".to_owned()),
            Err(error) => {
                let advice = (
                    "The writer login may not drop tables, or the remote has failed".to_owned(),
                    format!("Drop {place} at the remote"),
                );
                self.note(Stage::Cleanup, Grade::Failed, error.message, Some(advice));
            }
        }
    }
}
