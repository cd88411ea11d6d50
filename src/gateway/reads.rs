//! Reads of one table, view or function.

use axum::response::Response;
use http::HeaderValue;

use super::Exchange;
use super::resolve::Target;
use crate::federation::Place;
use crate::ownership::Served;
use crate::protocol::{
    ApiError, Call, Name, Namespace, OWNER, Object, Operation, Result, Role, Subject, UNIT_SEPARATOR, decode_segment,
};
use crate::remote::Remote;

impl<'a> Exchange<'a> {
    pub(super) async fn read_one(mut self) -> Result<Response> {
        let (operation, mut target) = (self.route.operation, self.resolve_route()?);
        if !self.body.is_empty() {
            Object::parse(&self.body)?;
        }
        if operation.subject() != Subject::Table {
            let call = self.read_call(&target, target.remote(), target.place())?;
            let answer = Box::pin(target.remote().call(call, target.authority())).await?;
            return self.respond(answer, &target, target.remote()).await;
        }
        let served = self.read_table(&mut target, Self::read_call).await?;
        let remote = self.snapshot.remote(&served.remote)?;
        let mut response = self.respond(served.answer, &target, remote).await?;
        if let Some(owner) = served.owner.and_then(|owner| HeaderValue::try_from(owner.escaped()).ok()) {
            response.headers_mut().insert(OWNER, owner);
        }
        Ok(response)
    }

    /// Reads from the place that serves the table. If that shows the caller to have fewer rights, it is read again.
    pub(super) async fn read_table(
        &mut self,
        target: &mut Target<'a>,
        build: impl Fn(&Self, &Target<'_>, &Remote, &Place) -> Result<Call>,
    ) -> Result<Served> {
        for _ in 0..2 {
            let build = |remote: &Remote, place: &Place| build(self, target, remote, place);
            if let Some(served) =
                self.gateway.ownership.read(self.snapshot, target.place(), target.authority(), build).await?
            {
                let record = &mut self.trail.record;
                (record.remote, record.table_id) = (Some(served.remote.clone()), served.table_id);
                if let Some(place) = &served.elsewhere {
                    record.place = Some(place.clone());
                }
                return Ok(served);
            }
            *target = self.resolve_route()?;
        }
        Err(ApiError::unavailable("The table's names keep changing"))
    }

    /// The call for `place`, which is the target's or that of its owner.
    fn read_call(&self, target: &Target<'_>, remote: &Remote, place: &Place) -> Result<Call> {
        let mut call = self.call_to(place);
        if matches!(self.route.operation, Operation::LoadTable | Operation::LoadView) {
            self.add_load_options(place, &mut call)?;
        }
        self.delegate(remote, target, &mut call);
        Ok(call)
    }

    fn add_load_options(&self, place: &Place, call: &mut Call) -> Result<()> {
        if let Some(snapshots) = self.query.get("snapshots")? {
            let known = ["all", "refs"].into_iter().find(|mode| mode.eq_ignore_ascii_case(&snapshots));
            call.query.push((
                "snapshots",
                known.ok_or_else(|| ApiError::bad_request("snapshots must be all or refs"))?.to_owned(),
            ));
        }
        if let Some(views) = self.query.raw("referenced-by")? {
            // A remote may grant more on the word of this list, so it goes only if the caller can read every view.
            let translated = views.split(',').map(|view| self.readable_view(view, place)).collect::<Option<_>>();
            call.referenced_by = translated.unwrap_or_default();
        }
        Ok(())
    }

    fn readable_view(&self, escaped: &str, beside: &Place) -> Option<(Namespace, Name)> {
        let levels = Namespace::split(&decode_segment(escaped).ok()?, UNIT_SEPARATOR).ok()?;
        let (namespace, name) = levels.split_last()?;
        let (place, standing) = self.locate(&namespace, Some(name));
        let place = place.filter(|place| standing.permits(Role::Read) && place.remote == beside.remote)?;
        Some((place.namespace, place.name?))
    }
}
