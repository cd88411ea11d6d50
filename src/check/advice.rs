//! From what went wrong to its likely cause and fix. Vendors tell a cause only in words, so this goes by words.

use super::report::Stage;
use crate::remote::Privilege;
use crate::settings::{Flow, Remote};

/// The first that fits is given. Its texts may hold `{login}`, `{secret}`, `{address}` and `{warehouse}`.
struct Rule {
    /// Empty for all.
    stages: &'static [Stage],
    /// In lower case. The failure's text must hold one of each group.
    signs: &'static [&'static [&'static str]],
    cause: &'static str,
    fix: &'static str,
}

const fn rule(
    stages: &'static [Stage],
    signs: &'static [&'static [&'static str]],
    cause: &'static str,
    fix: &'static str,
) -> Rule {
    Rule { stages, signs, cause, fix }
}

const ANY: &[Stage] = &[];
const AT_CATALOG: &[Stage] = &[Stage::Login, Stage::Config, Stage::List, Stage::Load];
const OF_CALLER: &[&str] = &["does not take ", "callers matches", "brought none"];
const UNREACHED: &[&str] = &["cannot be reached", "did not answer", "finished no login"];
const REFUSED: &[&str] = &["answered 403", "accessdenied"];

#[rustfmt::skip]
const RULES: &[Rule] = &[
    rule(ANY, &[&["is not trusted"], &["not valid for name", "notvalidforname"]], "The certificate is for another host name",
        "Use a name that the certificate lists, or have one issued for this name"),
    rule(ANY, &[&["is not trusted"], &["expired", "not valid yet", "notvalidyet"]], "The certificate has expired, or a clock is wrong",
        "Have the certificate renewed, and check the gateway's clock"),
    rule(ANY, &[&["is not trusted"], &["causedasendentity"]], "The certificate signs itself and is marked as a CA",
        "Have it issued with CA:FALSE, or by a CA, and give that in the remote's ca-certificates"),
    rule(ANY, &[&["is not trusted"]], "The certificate is from a CA that the gateway does not know",
        "Give that CA, in PEM, as the remote's ca-certificates"),
    rule(ANY, &[&["--allow-http"]], "The address is plain HTTP", "Use https://, or start the gateway with --allow-http and the host"),
    rule(ANY, &[&["secret file", "secrets folder"]], "A secret's file is missing or empty", "Put it in --secrets-dir, at every replica"),
    rule(ANY, &[&["default chain"]], "The gateway has no AWS identity", "Give its pod or machine a role, or give access-key-id and secret-access-key"),

    rule(&[Stage::File], &[UNREACHED], "The gateway has no way to the store", "Check the store's endpoint and the network. Engines may reach it even so"),
    rule(&[Stage::File], &[&["answered 301", "answered 307", "malformed"]], "The region is wrong", "Set the bucket's region, at the remote or in its storage"),
    rule(&[Stage::File], &[&["answered 404"]], "The file is not at this store", "Check the store's endpoint"),
    rule(&[Stage::File], &[&["invalidaccesskey", "signaturedoesnot", "invalidtoken"]], "The store does not know these keys",
        "Check the keys and the endpoint, at the remote or in its storage"),
    rule(&[Stage::File], &[], "The credential does not open the table's files",
        "Let the role behind it read the table's location, and use the key that encrypts it"),
    rule(&[Stage::Credentials], &[&["storage root"]], "No storage entry holds the table", "Add a storage entry whose root is above the table's location"),
    rule(&[Stage::Credentials], &[&["no credential was minted"]], "The storage's token service does not give the role",
        "Check the storage's keys and role, its endpoint, and that the role trusts the gateway"),
    rule(&[Stage::Credentials], &[], "The remote loads the table, and fails when it is asked for a credential",
        "Let the {login} login get credentials at the remote; or give the remote `storage`; or set relay-credentials to false"),

    rule(ANY, &[&["cannot be reached"], &["lookup", "dns", "not known", "name resolution"]], "The address is wrong: its host name does not resolve",
        "Check the spelling of {address}, and the gateway's DNS"),
    rule(ANY, &[&["cannot be reached"], &["corrupt message", "invalidcontenttype"]], "The address is wrong: that port does not speak TLS",
        "Check the scheme and port of {address}"),
    rule(ANY, &[UNREACHED], "The address is wrong, the remote is down, or a firewall is in the way",
        "Check the host and port of {address}, and whether the gateway needs the remote's proxy setting"),
    rule(ANY, &[&["broke off"]], "The address is wrong: that port does not speak this protocol", "Check the scheme and port of {address}"),
    rule(ANY, &[&["answered 429", "answered 5"]], "The remote is busy or failing", "Check again later, or ask its owner"),

    rule(AT_CATALOG, &[&["invalid_scope", "invalid scope", "insufficient_scope"]], "The scope is wrong",
        "Set {login}.scope, or {login}.role, to one that the client has; an empty scope sends none"),
    rule(AT_CATALOG, &[OF_CALLER], "The remote does not take the caller as one of its users",
        "Check {login}.callers and {login}.user, and that the remote trusts the issuer of the token"),
    rule(AT_CATALOG, &[&["sts did not give"]], "AWS does not give the role", "Check the keys, and that the role's trust policy lets them assume it"),
    rule(AT_CATALOG, &[&["credential should be scoped"]], "The region or signing name is wrong", "Check the remote's region, and {login}.signing-name"),
    rule(AT_CATALOG, &[&["signature expired", "not yet current"]], "The gateway's clock is wrong", "Set its clock"),
    rule(&[Stage::Login], &[&["answered 401", "answered 403"]], "The secret is wrong or has expired", "Supply {secret} again"),
    rule(&[Stage::Login], &[&["with no token", "no route"]], "The address is wrong: no token endpoint is there",
        "Check {address}. If another server issues the tokens, set {login}.token-uri"),
    rule(AT_CATALOG, &[&["refused the gateway's login"]], "The secret is wrong or has expired, or the remote does not trust this login",
        "Supply {secret} again, and check the login's settings at the remote"),

    rule(&[Stage::Config], &[&["not json", "no iceberg catalog", "a redirect", "no route"]], "The address is wrong: no Iceberg catalog is there",
        "Check {address}: it is the URI that an engine would use, without /v1"),
    rule(&[Stage::Config, Stage::List], &[&["warehouse", "no_such_bucket", "nosuchbucket", "nosuchcatalog", "catalog not found", "{warehouse}"]],
        "The warehouse is wrong, or this login may not use it",
        "Set warehouse to the catalog's name at the remote, as an engine would; it is now {warehouse}"),
    rule(ANY, &[REFUSED], "The login works and lacks a right, or its scope is too narrow",
        "Grant it at the remote, or widen {login}.scope or {login}.role"),
    rule(&[Stage::Config], &[&["answered 400"]], "The warehouse is wrong or missing",
        "Set warehouse to the catalog's name at the remote, as an engine would; it is now {warehouse}"),
    rule(&[Stage::Config], &[], "The address or the warehouse is wrong",
        "Check {address}: it is the URI that an engine would use, without /v1. The warehouse is now {warehouse}"),
    rule(&[Stage::Commit], &[&["does not show"]], "A cache in front of the remote serves old metadata", "Give the catalog's own address as uri"),
    rule(&[Stage::Commit], &[&["location"]], "The remote has no place for a new table", "Give the namespace a location, or the remote a default-location"),
    rule(ANY, &[&["not exist", "not found", "nosuch"]], "The namespace or table is not there, or is hidden from this login",
        "Name one as the remote spells it. The warehouse is now {warehouse}"),
];

const OTHERWISE: Rule = rule(
    ANY,
    &[],
    "The remote refused, for the reason that it gives",
    "Find this check's calls in the remote's log, by their time",
);

pub(super) fn is_about_caller(detail: &str) -> bool {
    OF_CALLER.iter().any(|sign| detail.contains(sign))
}

/// The cause and the fix.
pub(super) fn on(stage: Stage, detail: &str, remote: &Remote, privilege: Privilege) -> (String, String) {
    let (name, login) =
        if privilege == Privilege::Reader { ("reader", &remote.reader) } else { ("writer", &remote.writer) };
    let at_token_endpoint = login.as_ref().filter(|_| detail.contains("(at its token endpoint)"));
    let address = at_token_endpoint.map_or_else(|| remote.address(), |login| remote.token_address(login));
    let secret = match login.as_ref().map(|login| login.flow) {
        Some(Flow::ClientCredentials) => format!("{name}.client-id and {name}.client-secret"),
        Some(Flow::Bearer) => format!("{name}.token"),
        Some(Flow::RefreshToken) => format!("{name}.refresh-token"),
        Some(Flow::KeyPair) => format!("{name}.private-key"),
        Some(Flow::Sigv4) => format!("{name}.access-key-id and {name}.secret-access-key"),
        _ => format!("the {name} login"),
    };
    let warehouse = remote.effective_warehouse();

    // Without the gateway's own words, which name the remote and suggest both the uri and the warehouse.
    let said = detail
        .replace(&format!("Remote '{}'", remote.name), "")
        .replace("Check its uri and warehouse", "")
        .to_lowercase();
    let holds = |sign: &&str| match *sign {
        "{warehouse}" => warehouse.as_ref().is_some_and(|name| {
            name.len() > 3 && said.contains(&name.to_lowercase()) && !said.contains("answered 403")
        }),
        sign => said.contains(sign),
    };
    let fits = |rule: &&Rule| {
        (rule.stages.is_empty() || rule.stages.contains(&stage))
            && rule.signs.iter().all(|group| group.iter().any(holds))
    };
    let Rule { cause, fix, .. } = RULES.iter().find(fits).unwrap_or(&OTHERWISE);
    let fix = fix
        .replace("{login}", name)
        .replace("{secret}", &secret)
        .replace("{address}", &address.map(String::from).unwrap_or_default());
    (
        (*cause).to_owned(),
        fix.replace("{warehouse}", &warehouse.map_or_else(|| "not set".to_owned(), |name| format!("'{name}'"))),
    )
}
