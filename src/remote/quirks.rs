//! Creates and drops, adapted to what each kind of remote takes. What a remote cannot do is refused with the way round,
//! and never turned into something else.

use std::sync::Arc;

use super::calls::Attempt;
use super::{Authority, Failure, Profile, Properties, Remote};
use crate::protocol::{ApiError, Call, Object, Operation, Route};
use crate::settings::{Purge, Staging};

const WITHOUT_STAGING: &str = "Create the table first and then insert: in Spark, CREATE TABLE and then INSERT; in \
    DuckDB, attach with STAGE_CREATE_TABLES false; in PyIceberg, create_table. Trino stages whenever it has a location, \
    so create its tables with another engine";
const WITH_PURGE: &str = "Ask for a purge: in PyIceberg, purge_table; in DuckDB, attach with PURGE_REQUESTED true";
const WITHOUT_PURGE: &str =
    "If it does not purge, drop without a purge, or have an admin set ignore-purge on the remote";
const WITH_LOCATION: &str = "If it needs a location, give the table or its namespace one, or have an admin set \
    default-location on the remote";

impl Remote {
    pub(super) async fn adapt_write(
        &self,
        call: &mut Call,
        profile: &Arc<Profile>,
        authority: &Authority,
    ) -> Result<(), Failure> {
        let refuse = |problem: &str, way_round: &str| {
            Err(ApiError::bad_request(format!("Remote '{}' {problem}. {way_round}", self.name)).into())
        };
        match call.route.operation {
            Operation::DropTable if profile.traits.purge == Purge::Required && !call.purges() => {
                refuse("always deletes a dropped table's files, and this drop did not ask for that", WITH_PURGE)
            }
            Operation::CreateTable if profile.traits.staging == Staging::Missing && call.has_flag("stage-create") => {
                refuse("has no staged create", WITHOUT_STAGING)
            }
            Operation::CreateTable => self.adapt_create(call, profile, authority).await,
            _ => Ok(()),
        }
    }

    async fn adapt_create(
        &self,
        call: &mut Call,
        profile: &Arc<Profile>,
        authority: &Authority,
    ) -> Result<(), Failure> {
        let (never_stages, places_tables) = (profile.traits.staging == Staging::Missing, self.places_tables());
        if !never_stages && !places_tables {
            return Ok(());
        }
        let mut body = Object::parse(&call.body).map_err(ApiError::from)?;
        // S3 Tables refuses a create that leaves the field out.
        if never_stages {
            body.set("stage-create", &false);
        }
        if places_tables
            && body.raw("location").is_none()
            && let Some(folder) = self.folder_of_namespace(call, profile, authority).await?
        {
            // The random part keeps a table apart from the files of a dropped or renamed one of the same name.
            let name = plain(call.route.name.as_deref().unwrap_or_default());
            body.set("location", &format!("{}/{name}-{}", folder.trim_end_matches('/'), uuid::Uuid::new_v4().simple()));
        }
        call.body = body.to_bytes();
        Ok(())
    }

    /// Glue over S3 Tables picks locations itself, and refuses any that it is given.
    fn places_tables(&self) -> bool {
        let settings = self.settings();
        let is_table_bucket =
            settings.warehouse.as_ref().is_some_and(|warehouse| warehouse.contains("s3tablescatalog"));
        settings.default_location.is_some() || settings.kind.traits().needs_location && !is_table_bucket
    }

    async fn folder_of_namespace(
        &self,
        create: &Call,
        profile: &Arc<Profile>,
        authority: &Authority,
    ) -> Result<Option<String>, Failure> {
        let namespace = &create.route.namespace;
        let load = Call::new(Route::new(Operation::LoadNamespaceMetadata, namespace.clone(), None));
        let answer = self
            .exchange(&mut Attempt::new(load, authority), profile)
            .await
            .map_err(|failure| failure.while_preparing("finding the namespace's location"))?;
        let properties: Properties = answer.body.and_then(|body| body.get("properties").ok()?).unwrap_or_default();
        let own =
            ["location", "locationUri"].iter().find_map(|key| properties.get(*key).filter(|uri| uri.contains("://")));
        let levels = namespace.iter().map(|level| plain(level)).collect::<Vec<_>>().join("/");
        let default =
            self.settings().default_location.as_ref().map(|root| format!("{}/{levels}", root.trim_end_matches('/')));
        Ok(own.cloned().or(default))
    }

    /// Adds to a refusal what to do if it comes from something that this kind of remote is known to refuse.
    pub(super) fn with_way_round(&self, failure: Failure, call: &Call) -> Failure {
        let Failure::Refusal(error) = failure else { return failure };
        let traits = self.settings().kind.traits();
        let way_round = match call.route.operation {
            _ if !matches!(error.status.as_u16(), 400 | 403 | 405 | 406 | 422) => return error.into(),
            Operation::DropTable if traits.purge == Purge::MayBeRefused && call.purges() => WITHOUT_PURGE.to_owned(),
            Operation::CreateTable if traits.staging == Staging::MayBeRefused && call.has_flag("stage-create") => {
                format!("This was a staged create, which the remote takes only for some tables. {WITHOUT_STAGING}")
            }
            Operation::CreateTable
                if self.places_tables()
                    && Object::parse(&call.body).is_ok_and(|body| body.raw("location").is_none()) =>
            {
                WITH_LOCATION.to_owned()
            }
            _ => return error.into(),
        };
        ApiError { message: format!("{}. {way_round}", error.message.trim_end_matches('.')), ..error }.into()
    }
}

/// A name as part of a path, where it can be no wildcard, separator or escape.
fn plain(name: &str) -> String {
    name.chars()
        .take(64)
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' })
        .collect()
}
