//! What differs between vendors, as one row of data for each kind of remote.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::protocol::Operation::{
    self, CancelPlanning, CommitTransaction, FetchPlanningResult, FetchScanTasks, LoadCredentials, PlanTableScan,
    RegisterTable, ReportMetrics, SignRequest, UnregisterTable, UpdateProperties,
};

/// `rest` is any catalog that follows the spec. `local` is built in and needs no address or login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Rest,
    Polaris,
    Unity,
    Horizon,
    Glue,
    S3tables,
    Biglake,
    Onelake,
    Lakekeeper,
    Nessie,
    Gravitino,
    R2,
    Local,
}

/// Addresses are templates over the remote's fields. Token addresses may also use `{uri}` and `{origin}`.
#[expect(clippy::struct_excessive_bools, reason = "each is an independent fact about a vendor")]
pub struct Traits {
    pub uri: Option<&'static str>,
    pub warehouse: Option<&'static str>,

    pub dialect: Dialect,
    pub token_uri: Option<&'static str>,
    /// Where tokens are exchanged, if not at `token_uri`.
    pub exchange_uri: Option<&'static str>,
    pub scope: Option<&'static str>,
    /// What goes before a role to make it a scope.
    pub role_scope: Option<&'static str>,
    pub wants_basic: bool,
    /// The `aud` of a JWT that is traded for a token.
    pub token_audience: Option<&'static str>,
    pub signing_name: Option<&'static str>,

    pub case: Case,
    /// Namespaces have one level.
    pub is_flat: bool,
    /// Never sent, because the remote's answer would mislead: Glue's is 200, and Horizon's looks like a denial.
    pub lacks: &'static [&'static [Operation]],
    /// Served although the remote's config leaves them out.
    pub also_serves: &'static [Operation],
    pub staging: Staging,
    pub purge: Purge,
    pub delegation: Delegation,
    /// It signs S3 requests, at an address that its config does not list.
    pub signs: bool,
    /// The remote does not choose a new table's location.
    pub needs_location: bool,
    /// A load's `config` repeats the table's properties, which any writer can set.
    pub echoes_properties: bool,
}

/// Whether `Orders` and `orders` are two tables. Where that is unknown, a deny on one holds for both, and the
/// registry takes them as two places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Sensitive,
    Ignored,
    Unknown,
}

/// Whose variants of the token flows a remote speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Standard,
    Aws,
    Snowflake,
    Google,
    Entra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    Works,
    /// Depends on the table.
    MayBeRefused,
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purge {
    Optional,
    MayBeRefused,
    Required,
    /// It takes one, and deletes nothing.
    Ignored,
}

/// How the remote treats `X-Iceberg-Access-Delegation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delegation {
    Optional,
    /// It vends or signs unless it is sent `client-managed`.
    Assumed,
    /// A catalog in vending mode refuses every table call without it.
    RequiredWhenVending,
    /// It answers 405 for a table for which vending is off.
    RefusedWhenOff,
}

const PLANNING: &[Operation] = &[PlanTableScan, FetchPlanningResult, CancelPlanning, FetchScanTasks];
const AWS_LACKS: &[&[Operation]] = &[
    Operation::VIEWS,
    Operation::FUNCTIONS,
    PLANNING,
    &[CommitTransaction, ReportMetrics, LoadCredentials, SignRequest, UnregisterTable],
];

const REST: Traits = Traits {
    uri: None,
    warehouse: None,
    dialect: Dialect::Standard,
    token_uri: Some("{uri}/v1/oauth/tokens"),
    exchange_uri: None,
    scope: Some("catalog"),
    role_scope: None,
    wants_basic: false,
    token_audience: None,
    signing_name: None,
    case: Case::Unknown,
    is_flat: false,
    lacks: &[],
    also_serves: &[],
    staging: Staging::Works,
    purge: Purge::Optional,
    delegation: Delegation::Optional,
    signs: false,
    needs_location: false,
    echoes_properties: false,
};

/// A server that leaves tokens to an identity provider.
const WITHOUT_TOKENS: Traits = Traits { token_uri: None, scope: None, ..REST };

const POLARIS: Traits = Traits {
    uri: Some("https://{host}/api/catalog"),
    scope: Some("PRINCIPAL_ROLE:ALL"),
    role_scope: Some("PRINCIPAL_ROLE:"),
    purge: Purge::MayBeRefused,
    ..REST
};

const UNITY: Traits = Traits {
    uri: Some("https://{host}/api/2.1/unity-catalog/iceberg-rest"),
    token_uri: Some("{origin}/oidc/v1/token"),
    scope: Some("all-apis"),
    wants_basic: true,
    token_audience: Some("{account}"),
    case: Case::Ignored,
    is_flat: true,
    lacks: &[Operation::VIEWS, &[CommitTransaction]],
    ..REST
};

const HORIZON: Traits = Traits {
    uri: Some("https://{account}.snowflakecomputing.com/polaris/api/catalog"),
    dialect: Dialect::Snowflake,
    scope: None,
    role_scope: Some("session:role:"),
    token_audience: Some("snowflakecomputing.com"),
    is_flat: true,
    lacks: &[Operation::VIEWS, &[CommitTransaction, RegisterTable, UpdateProperties]],
    also_serves: &[LoadCredentials],
    staging: Staging::MayBeRefused,
    delegation: Delegation::RefusedWhenOff,
    ..REST
};

const GLUE: Traits = Traits {
    uri: Some("https://glue.{region}.amazonaws.com/iceberg"),
    dialect: Dialect::Aws,
    exchange_uri: Some("https://{region}.oauth.signin.aws/v1/token"),
    token_audience: Some("https://{region}.oauth.signin.aws"),
    signing_name: Some("glue"),
    case: Case::Ignored,
    is_flat: true,
    lacks: AWS_LACKS,
    staging: Staging::Missing,
    purge: Purge::MayBeRefused,
    needs_location: true,
    echoes_properties: true,
    ..WITHOUT_TOKENS
};

const S3_TABLES: Traits = Traits {
    uri: Some("https://s3tables.{region}.amazonaws.com/iceberg"),
    signing_name: Some("s3tables"),
    is_flat: true,
    lacks: AWS_LACKS,
    staging: Staging::Missing,
    purge: Purge::Required,
    ..WITHOUT_TOKENS
};

const BIGLAKE: Traits = Traits {
    uri: Some("https://biglake.googleapis.com/iceberg/v1/restcatalog"),
    dialect: Dialect::Google,
    token_uri: Some("https://oauth2.googleapis.com/token"),
    exchange_uri: Some("https://sts.googleapis.com/v1/token"),
    scope: Some("https://www.googleapis.com/auth/cloud-platform"),
    is_flat: true,
    lacks: &[Operation::VIEWS, &[CommitTransaction]],
    purge: Purge::Ignored,
    delegation: Delegation::RequiredWhenVending,
    ..REST
};

const ONELAKE: Traits = Traits {
    uri: Some("https://onelake.table.fabric.microsoft.com/iceberg"),
    dialect: Dialect::Entra,
    token_uri: Some("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"),
    scope: Some("https://storage.azure.com/.default"),
    token_audience: Some("api://AzureADTokenExchange"),
    is_flat: true,
    lacks: &[Operation::VIEWS, PLANNING, &[CommitTransaction, ReportMetrics]],
    also_serves: &[LoadCredentials],
    staging: Staging::MayBeRefused,
    ..REST
};

const LAKEKEEPER: Traits = Traits {
    uri: Some("https://{host}/catalog"),
    case: Case::Ignored,
    delegation: Delegation::Assumed,
    signs: true,
    ..WITHOUT_TOKENS
};

const GRAVITINO: Traits = Traits { uri: Some("https://{host}/iceberg"), ..WITHOUT_TOKENS };

const NESSIE: Traits = Traits { signs: true, purge: Purge::Ignored, ..GRAVITINO };

const R2: Traits = Traits {
    uri: Some("https://catalog.cloudflarestorage.com/{account}/{bucket}"),
    warehouse: Some("{account}_{bucket}"),
    ..WITHOUT_TOKENS
};

const LOCAL: Traits = Traits { case: Case::Sensitive, ..WITHOUT_TOKENS };

impl Kind {
    pub fn traits(self) -> &'static Traits {
        match self {
            Self::Rest => &REST,
            Self::Polaris => &POLARIS,
            Self::Unity => &UNITY,
            Self::Horizon => &HORIZON,
            Self::Glue => &GLUE,
            Self::S3tables => &S3_TABLES,
            Self::Biglake => &BIGLAKE,
            Self::Onelake => &ONELAKE,
            Self::Lakekeeper => &LAKEKEEPER,
            Self::Nessie => &NESSIE,
            Self::Gravitino => &GRAVITINO,
            Self::R2 => &R2,
            Self::Local => &LOCAL,
        }
    }
}
