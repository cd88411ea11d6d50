//! What a check found. This is also the stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::rules::{NO_WAY_TO_STORE, NOT_THERE};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Check {
    /// That of the request, by which the log has it.
    #[schema(value_type = String)]
    pub(super) id: Uuid,
    pub(super) remote: String,
    #[schema(value_type = String, format = DateTime)]
    pub(super) time: Timestamp,
    pub(super) principal: String,
    /// The worst of its steps and warnings.
    pub(super) result: Grade,
    /// For each login, as far as they could be taken.
    pub(super) steps: Vec<Step>,
    pub(super) warnings: Vec<Warning>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = CheckStep)]
pub(super) struct Step {
    #[expect(clippy::struct_field_names, reason = "it reads well in a reply")]
    pub(super) step: Stage,
    /// `reader` or `writer`; null at a local remote.
    pub(super) login: Option<String>,
    pub(super) result: Grade,
    pub(super) detail: String,
    /// The likely one, of a failure or warning.
    pub(super) cause: Option<String>,
    pub(super) fix: Option<String>,
    pub(super) millis: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = CheckStage)]
pub(super) enum Stage {
    Login,
    Config,
    List,
    Load,
    Credentials,
    File,
    Commit,
    Cleanup,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = CheckResult)]
pub(super) enum Grade {
    Skipped,
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = CheckWarning)]
pub(super) struct Warning {
    pub(super) topic: Topic,
    pub(super) detail: String,
    pub(super) fix: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CheckTopic)]
pub(super) enum Topic {
    StaticSecret,
    ServiceLogin,
    ReaderCredentials,
    Review,
}

impl Check {
    /// The steps that tell of the remote, and not of a typo in the request or of the gateway's own network.
    pub(super) fn findings(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !matches!(step.cause.as_deref(), Some(NOT_THERE | NO_WAY_TO_STORE)))
    }

    /// Their results at one stage.
    pub(super) fn grades(&self, stage: Stage) -> impl Iterator<Item = Grade> {
        self.findings().filter(move |step| step.step == stage).map(|step| step.result)
    }
}
