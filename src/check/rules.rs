//! The advice. Vendors tell a cause only in words, so the rules go by words.

use super::report::Stage::{self, Commit, Config, Credentials, File, List, Load, Login};

/// The first that fits is given. `advice.rs` fills the `{blanks}` of its fix.
pub(super) struct Rule {
    /// Empty for all.
    pub(super) stages: &'static [Stage],
    /// One of each group must hold: words of the failure, in lower case, or a `<fact>` from `advice.rs`.
    pub(super) signs: &'static [&'static [&'static str]],
    pub(super) cause: &'static str,
    pub(super) fix: &'static str,
}

const fn rule(
    stages: &'static [Stage],
    signs: &'static [&'static [&'static str]],
    cause: &'static str,
    fix: &'static str,
) -> Rule {
    Rule { stages, signs, cause, fix }
}

/// These two say nothing of whether engines can use the remote.
pub(super) const NOT_THERE: &str = "The namespace or table is not there, or is hidden from this login";
pub(super) const NO_WAY_TO_STORE: &str = "The gateway has no way to the store";
pub(super) const OF_CALLER: &[&str] = &["does not take ", "callers matches", "brought none"];

const ANY: &[Stage] = &[];
const AT_CATALOG: &[Stage] = &[Login, Config, List, Load];
const UNTRUSTED: &[&str] = &["is not trusted"];
const UNREACHED: &[&str] = &["cannot be reached", "did not answer", "finished no login"];
const LOGIN_REFUSED: &[&str] = &["refused the gateway's login"];
const FORBIDDEN: &[&str] = &["answered 403", "accessdenied"];
const NOT_MINTED: &[&str] = &["no credential was minted"];
const UNKNOWN_KEYS: &[&str] = &[
    "invalidaccesskey",
    "signaturedoesnot",
    "invalidtoken",
    "invalidclienttokenid",
    "access key id you provided",
    "signature we calculated",
];
const WRONG_SECRET: &str = "The secret is wrong or has expired";
const LACKS_RIGHT: &str = "The login works and lacks a right, or its scope is too narrow";
const GRANT_IT: &str = "Grant it at the remote, or widen {scope-field}";
const SET_WAREHOUSE: &str =
    "Set warehouse to the catalog's name at the remote, as an engine would; it is now {warehouse}";
const CHECK_URI: &str = "Check {address}: it is the URI that an engine would use, without /v1";

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    rule(&[Commit], &[&["does not support", "<onelake>"]], "The remote's Iceberg endpoint is read-only",
        "Give its login as reader, in place of writer"),
    rule(ANY, &[&["<missing>"]], NOT_THERE, "Name one as the remote spells it. The warehouse is now {warehouse}"),
    rule(ANY, &[UNTRUSTED, &["not valid for name", "notvalidforname"]], "The certificate is for another host name",
        "Use a name that the certificate lists, or have one issued for this name"),
    rule(ANY, &[UNTRUSTED, &["expired", "not valid yet", "notvalidyet"]], "The certificate has expired, or a clock is wrong",
        "Have the certificate renewed, and check the gateway's clock"),
    rule(ANY, &[UNTRUSTED, &["causedasendentity"]], "The certificate signs itself and is marked as a CA",
        "Have it issued with CA:FALSE, or by a CA, and give that in the remote's ca-certificates"),
    rule(ANY, &[UNTRUSTED], "The certificate is from a CA that the gateway does not know",
        "Give that CA, in PEM, as the remote's ca-certificates"),
    rule(ANY, &[&["--allow-http"]], "The address is plain HTTP",
        "Use https://, or start the gateway with --allow-http and the host"),
    rule(ANY, &[&["secret file", "secrets folder"]], "A secret's file is missing or empty",
        "Put it in --secrets-dir, at every replica"),
    rule(ANY, &[&["default chain"]], "The gateway has no AWS identity",
        "Give its pod or machine a role, or give access-key-id and secret-access-key"),

    rule(&[File], &[UNREACHED], NO_WAY_TO_STORE, "Check the store's endpoint and the network. Engines may reach it even so"),
    rule(&[File], &[&["answered 301", "answered 307", "malformed"]], "The region is wrong",
        "Set the bucket's region, at the remote or in its storage"),
    rule(&[File], &[&["answered 404", "no table metadata"]], "The file is not at this store", "Check the store's endpoint"),
    rule(&[File], &[UNKNOWN_KEYS], "The store does not know these keys",
        "Check the keys and the endpoint, at the remote or in its storage"),
    rule(&[File], &[], "The credential does not open the table's files",
        "Let the role behind it read the table's location, and use the key that encrypts it"),
    rule(&[Credentials], &[&["storage root", "is not in s3"]], "No storage entry holds the table",
        "Add a storage entry whose root is above the table's location"),
    rule(&[Credentials], &[NOT_MINTED, UNREACHED], "The gateway has no way to the storage's token service",
        "Check the storage's sts-endpoint or endpoint, and the network"),
    rule(&[Credentials], &[NOT_MINTED, UNKNOWN_KEYS], "The token service does not know the storage's keys",
        "Supply its keys again: access-key-id and secret-access-key"),
    rule(&[Credentials], &[NOT_MINTED, &["sts did not give"]], "The storage's token service does not give the role",
        "Check its role-arn and external-id, and that the role's trust policy lets the gateway assume it"),
    rule(&[Credentials], &[NOT_MINTED], "The storage's token service refuses",
        "Check the storage's login, and the rights that docs/credentials.md lists for it"),
    rule(&[Credentials], &[], "The remote loads the table, and fails when it is asked for a credential",
        "Let the {login} login get credentials at the remote; or, at the gateway, add `storage` or set relay-credentials to false"),

    rule(ANY, &[&["cannot be reached"], &["lookup", "dns", "not known", "name resolution"]],
        "The address is wrong: its host name does not resolve", "Check the spelling of {address}, and the gateway's DNS"),
    rule(ANY, &[&["cannot be reached"], &["corrupt message", "invalidcontenttype"]],
        "The address is wrong: that port does not speak TLS", "Check the scheme and port of {address}"),
    rule(ANY, &[UNREACHED], "The address is wrong, the remote is down, or a firewall is in the way",
        "Check the host and port of {address}, and whether the gateway needs the remote's proxy setting"),
    rule(ANY, &[&["broke off"]], "The address is wrong: that port does not speak this protocol",
        "Check the scheme and port of {address}"),
    rule(&[Config], &[&["answered 500"]], "The remote is failing, or the address is wrong", CHECK_URI),
    rule(&[List], &[&["answered 5"], &["<searching>"]], "The remote is failing, at least at listings",
        "Name a table with --table, check again later, or ask its owner"),
    rule(ANY, &[&["answered 429", "answered 5"]], "The remote is busy or failing", "Check again later, or ask its owner"),

    rule(&[Login], &[&["<client-at-snowflake>"], LOGIN_REFUSED], "Snowflake takes a token as the secret, with no client id",
        "Remove {login}.client-id"),
    rule(AT_CATALOG, &[&["invalid_scope", "invalid scope", "insufficient_scope", "invalid_resource", "scopes '"]],
        "The scope is wrong", "Set {scope-field} to one that the client has; an empty scope sends none. It is now {scope}"),
    rule(AT_CATALOG, &[OF_CALLER], "The remote does not take the caller as one of its users",
        "Check {login}.callers and {login}.user, and that the remote trusts the issuer of the token"),
    rule(AT_CATALOG, &[&["sts did not give"], UNKNOWN_KEYS], WRONG_SECRET, "Supply {secret} again"),
    rule(AT_CATALOG, &[&["sts did not give"]], "AWS does not give the role",
        "Check {login}.role and {login}.external-id, and that the role's trust policy lets the gateway assume it"),
    rule(AT_CATALOG, &[&["credential should be scoped"]], "The region or signing name is wrong",
        "Check the remote's region, and {login}.signing-name"),
    rule(AT_CATALOG, &[&["signature expired", "not yet current"]], "The gateway's clock is wrong", "Set its clock"),
    rule(&[Login], &[&["answered 401", "answered 403"]], WRONG_SECRET, "Supply {secret} again"),
    rule(&[Login], &[&["with no token", "no route"]], "The address is wrong: no token endpoint is there",
        "Check {address}. If another server issues the tokens, set {login}.token-uri"),
    rule(&[Login], &[&["not enabled", "unsupported_grant_type", "client not allowed"]], "The client may not use this type of login",
        "Enable it for the client at the issuer; for client-credentials that may be called a service account"),
    rule(AT_CATALOG, &[LOGIN_REFUSED, &["<signed-by-gateway>"]], "The remote does not trust the token that the gateway signs",
        "Have it trust {gateway} as an issuer, and check {login}.token-audience and {login}.user"),
    rule(&[Login], &[LOGIN_REFUSED, &["<exchanges>"]], "The remote does not trust the token that is traded",
        "Have it trust that token's issuer, subject and audience"),
    rule(&[Config, List, Load], &[LOGIN_REFUSED, &["<has-token-endpoint>"]], "The login gets a token, and the catalog does not take it",
        "Have the remote trust that token's issuer and audience, or set {scope-field}; it is now {scope}"),
    rule(AT_CATALOG, &[LOGIN_REFUSED], WRONG_SECRET, "Supply {secret} again"),

    rule(ANY, &[FORBIDDEN, &["quota project", "serviceusage", "user project", "user_project"]],
        "The project is wrong, or the login may not bill it",
        "Set project, and give the login roles/serviceusage.serviceUsageConsumer there"),
    rule(&[Config], &[&["not json", "no iceberg catalog", "a redirect", "no route"]],
        "The address is wrong: no Iceberg catalog is there", CHECK_URI),
    rule(&[List], &[FORBIDDEN], LACKS_RIGHT, GRANT_IT),
    rule(&[Config, List], &[&["warehouse", "no_such_bucket", "nosuchbucket", "nosuchcatalog", "catalog not found", "<names-warehouse>"]],
        "The warehouse is wrong, or this login may not use it", SET_WAREHOUSE),
    rule(ANY, &[FORBIDDEN], LACKS_RIGHT, GRANT_IT),
    rule(&[Config], &[&["answered 400"]], "The warehouse is wrong or missing", SET_WAREHOUSE),
    rule(&[Config], &[], "The address or the warehouse is wrong",
        "Check {address}: it is the URI that an engine would use, without /v1. The warehouse is now {warehouse}"),
    rule(&[Commit], &[&["does not show"]], "A cache in front of the remote serves old metadata",
        "Give the catalog's own address as uri"),
    rule(&[Commit], &[&["location"]], "The remote has no place for a new table",
        "Give the namespace a location, or the remote a default-location"),
];

pub(super) const OTHERWISE: Rule = rule(
    ANY,
    &[],
    "The remote refused, for the reason that it gives",
    "Find this check's calls in the remote's log, by their time",
);
