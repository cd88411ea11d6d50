//! Writes to tables and views: authorized here, and put into the remote's names.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;

use super::Exchange;
use super::resolve::Target;
use crate::audit::Touched;
use crate::ownership::{Table, refuse_spanning};
use crate::protocol::{
    ApiError, Call, Name, Namespace, Object, Operation, Result, Role, Subject, normal_location, refuse_unsafe_commit,
    refuse_unsafe_create,
};

const MAX_TRANSACTION_TABLES: usize = 1000;

fn identifier(fields: &Object) -> Result<(Namespace, Name)> {
    Ok((fields.require("namespace")?, fields.require("name")?))
}

impl Exchange<'_> {
    /// Any write to one table or view.
    pub(super) async fn write_one(mut self) -> Result<Response> {
        let (operation, namespace) = (self.route.operation, self.route.namespace.clone());
        let is_named_in_body = self.route.name.is_none();
        let name = match &self.route.name {
            Some(name) => name.clone(),
            None => self.name_from_body()?,
        };
        let purges =
            operation == Operation::DropTable && self.query.flag("purgeRequested")? && !self.ignores_purge(&name);
        let target = self.resolve(if purges { Role::Manage } else { operation.role() }, &namespace, &name)?;

        let mut call = self.call_to(target.place());
        match operation {
            // Always sent, because Lakekeeper purges unless it is told not to.
            Operation::DropTable => call.query.push(("purgeRequested", purges.to_string())),
            Operation::UpdateTable | Operation::ReplaceView => self.prepare_commit(&target, &mut call)?,
            _ if is_named_in_body && self.route.name != target.place().name => {
                let mut body = Object::parse(&call.body)?;
                body.set("name", &target.place().name);
                call.body = body.to_bytes();
            }
            _ if !call.body.is_empty() => drop(Object::parse(&call.body)?),
            _ => {}
        }
        if matches!(operation, Operation::CreateTable | Operation::RegisterTable | Operation::UpdateTable) {
            self.refuse_posing(&target, &call.body).await?;
            self.refuse_foreign_locations(&target, &call.body).await?;
        }
        self.delegate(target.remote(), &target, &mut call);
        let answer = self.send(std::slice::from_ref(&target), call).await?;
        self.respond(answer, &target, target.remote()).await
    }

    /// A register, or a commit that assigns a UUID, can make a name pass for any table. That must not get round a deny
    /// on that table, or make the name its mirror, which would lead to it.
    async fn refuse_posing(&self, target: &Target<'_>, body: &Bytes) -> Result<()> {
        let (sources, registers) =
            (&target.remote().settings().mirror_of, self.route.operation == Operation::RegisterTable);
        if sources.is_empty() && !registers {
            return Ok(());
        }
        let body = Object::parse(body)?;
        let assigns = |update: &Bytes| {
            Object::parse(update).is_ok_and(
                |update| matches!(update.get::<String>("action"), Ok(Some(action)) if action == "assign-uuid"),
            )
        };
        let may_write_all = |source: &String| {
            let root = |catalog| self.access.standing(catalog, &[], None, [].iter());
            !self.access.has_denies()
                && self.snapshot.catalogs.get(source).is_some_and(|catalog| root(catalog).permits(Role::Write))
        };
        if let Some(source) = sources.iter().find(|source| !may_write_all(source))
            && (registers || body.items("updates")?.iter().any(assigns))
        {
            return Err(ApiError::forbidden(format!(
                "Remote '{}' mirrors '{source}', so registering or staging a table there needs the role write on all of '{source}'",
                target.remote().name
            )));
        }
        if registers
            && self.access.has_denies()
            && let Some(file) = body.get::<String>("metadata-location")?
        {
            let tables = self
                .gateway
                .ownership
                .overlapping(&normal_location(&file), "")
                .await
                .map_err(|cause| ApiError::from(cause).before_write())?;
            let places = tables.iter().flatten().flat_map(Table::places);
            if let Some(grant) = self.access.at_places(places).denied_by(Role::Read) {
                return Err(ApiError::forbidden(format!(
                    "That is the metadata of a table that the grant '{grant}' denies"
                )));
            }
        }
        Ok(())
    }

    /// By the setting of the remote that would get the drop.
    fn ignores_purge(&self, name: &Name) -> bool {
        let place = self.locate(&self.route.namespace, Some(name)).0;
        place.and_then(|place| self.serving_remote(&place)).is_some_and(|remote| remote.settings().ignore_purge)
    }

    /// A create or register names the new table in its body.
    fn name_from_body(&mut self) -> Result<Name> {
        let body = Object::parse(&self.body)?;
        let name: Name = body.require("name")?;
        self.route.name = Some(name.clone());
        self.trail.record.table = Some(name.clone());
        if self.route.operation == Operation::CreateTable {
            refuse_unsafe_create(&body)?;
        }
        Ok(name)
    }

    fn prepare_commit(&self, target: &Target<'_>, call: &mut Call) -> Result<()> {
        let mut body = Object::parse(&self.body)?;
        if self.route.operation == Operation::UpdateTable {
            refuse_unsafe_commit(&body)?;
        }
        let Some((namespace, name)) = body.object("identifier")?.as_ref().map(identifier).transpose()? else {
            return Ok(());
        };
        if namespace != self.route.namespace || Some(&name) != self.route.name.as_ref() {
            let (in_body, in_path) = (namespace.qualify(&name), self.route.dotted());
            return Err(ApiError::bad_request(format!(
                "The body's identifier names {in_body}, but the path names {in_path}"
            )));
        }
        target.place().write_identifier(&mut body, "identifier");
        call.body = body.to_bytes();
        Ok(())
    }

    pub(super) async fn rename(mut self) -> Result<Response> {
        let mut body = Object::parse(&self.body)?;
        let (source, destination) =
            (self.recorded_identifier(&body, "source")?, self.recorded_identifier(&body, "destination")?);
        let from = self.resolve(Role::Write, &source.0, &source.1)?;
        let to = self.resolve(Role::Write, &destination.0, &destination.1).map_err(|error| match error.status {
            StatusCode::NOT_FOUND => Subject::Namespace.missing(&destination.0),
            _ => error,
        })?;
        refuse_spanning("A rename", [from.place().clone(), to.place().clone()])?;
        if let Some(grant) = self.snapshot.grants.deny_escaped(from.place(), to.place()) {
            let name = source.0.qualify(&source.1);
            return Err(ApiError::forbidden(format!("The rename would take {name} out of the deny grant '{grant}'")));
        }
        from.place().write_identifier(&mut body, "source");
        to.place().write_identifier(&mut body, "destination");
        let call = Call { body: body.to_bytes(), ..self.call_to(from.place()) };
        self.send(&[from, to], call).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    pub(super) async fn commit_transaction(mut self) -> Result<Response> {
        let mut body = Object::parse(&self.body)?;
        let mut changes = body.items("table-changes")?;
        if changes.len() > MAX_TRANSACTION_TABLES {
            let count = changes.len();
            return Err(ApiError::bad_request(format!(
                "A transaction has {count} tables; the limit is {MAX_TRANSACTION_TABLES}"
            )));
        }
        let mut targets = Vec::new();
        for json in &mut changes {
            let mut change = Object::parse(json)?;
            let (namespace, name) = self.recorded_identifier(&change, "identifier")?;
            let target = self.resolve(Role::Write, &namespace, &name)?;
            refuse_unsafe_commit(&change)?;
            self.refuse_posing(&target, json).await?;
            self.refuse_foreign_locations(&target, json).await?;
            target.place().write_identifier(&mut change, "identifier");
            *json = change.to_bytes();
            targets.push(target);
        }
        let first = targets
            .first()
            .ok_or_else(|| ApiError::bad_request("A transaction needs at least one entry in table-changes"))?;

        let mut call = self.call_to(first.place());
        // DuckDB commits even one table this way, and most hosted catalogs have no transactions.
        if let [only] = changes.as_slice() {
            call.route.operation = Operation::UpdateTable;
            call.body = only.clone();
        } else {
            body.set_items("table-changes", &changes);
            call.body = body.to_bytes();
        }
        self.send(&targets, call).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    fn recorded_identifier(&mut self, body: &Object, key: &str) -> Result<(Namespace, Name)> {
        let (namespace, table) = identifier(&body.require_object(key)?)?;
        let record = &mut self.trail.record;
        if record.table.is_none() {
            (record.namespace, record.table) = (Some(namespace.clone()), Some(table.clone()));
        } else {
            record.also.push(Touched::new(namespace.clone(), table.clone(), None));
        }
        Ok((namespace, table))
    }
}
