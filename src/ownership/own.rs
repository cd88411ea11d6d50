//! Writes that the gateway makes itself. They take the path of any engine's: on record first, sent once, and settled.

use std::sync::Arc;

use axum::response::Response;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{Ownership, Resend, Write};
use crate::audit::Log;
use crate::federation::Place;
use crate::protocol::{Call, REQUEST_ID, Result};
use crate::remote::{Answer, Authority};
use crate::snapshot::Snapshot;

#[derive(Clone, Copy)]
pub struct Author<'a> {
    /// Whom the write is recorded for.
    pub principal: &'a Arc<str>,
    pub authority: &'a Authority,
    pub log: &'a Log,
    pub tasks: &'a TaskTracker,
}

impl Ownership {
    pub async fn write_own(
        self: &Arc<Self>,
        author: Author<'_>,
        snapshot: &Snapshot,
        place: Place,
        mut call: Call,
    ) -> Result<Answer> {
        let (mut trail, operation) = (author.log.begin().await?, call.route.operation);
        let record = &mut trail.record;
        (record.principal, record.operation) = (Some(author.principal.clone()), Some(operation.id().into()));
        record.place = Some(place.clone());
        call.headers.insert(REQUEST_ID, trail.request_id().clone());
        let resend = Resend::new(author.principal, operation, &place, &call.body, None);
        let authority = &author.authority.clone().noted_in(&trail);
        let write = Write {
            snapshot,
            authority,
            places: vec![place],
            call,
            resend: &resend,
            arrived: Instant::now(),
            tasks: author.tasks,
        };
        let result = Box::pin(self.write(write, &mut trail)).await;
        trail.conclude(result.clone().map(|_| Response::default()));
        result
    }
}
