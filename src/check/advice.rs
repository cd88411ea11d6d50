//! From what went wrong to its likely cause and fix.

use super::Trial;
use super::report::Stage;
use super::rules::{OF_CALLER, OTHERWISE, RULES, Rule};
use crate::protocol::{ApiError, Subject};
use crate::remote::Privilege;
use crate::settings::{Dialect, Flow, Kind, Login};

/// What the gateway's errors suggest to an engine's user. A check has better advice.
const HINTS: &[&str] = &[
    ". Check its address, or give its ca-certificates",
    ". Check that it is up, and its address",
    ". Check the login's token-uri",
    ". Check the login, and that the remote trusts it",
    ". Check its uri and warehouse",
    ". Check its reader and writer",
    ". Check its uri",
];

pub(super) fn without_hints(message: &str) -> String {
    HINTS.iter().fold(message.to_owned(), |message, hint| message.replace(hint, ""))
}

pub(super) fn is_about_caller(detail: &str) -> bool {
    OF_CALLER.iter().any(|sign| detail.contains(sign))
}

impl Trial<'_> {
    fn login(&self) -> (&'static str, Option<&Login>) {
        let settings = self.remote.settings();
        match self.authority.privilege {
            Privilege::Reader => ("reader", settings.reader.as_ref()),
            Privilege::Writer => ("writer", settings.writer.as_ref()),
        }
    }

    /// The cause and the fix.
    pub(super) fn advice_on(&self, stage: Stage, detail: &str, error: &ApiError) -> (String, String) {
        let said = detail.replace(&format!("Remote '{}'", self.remote.name), "").to_lowercase();
        let facts = self.facts(&said, error);
        let holds = |sign: &&str| if sign.starts_with('<') { facts.contains(sign) } else { said.contains(sign) };
        let fits = |rule: &&Rule| {
            (rule.stages.is_empty() || rule.stages.contains(&stage))
                && rule.signs.iter().all(|group| group.iter().any(holds))
        };
        let Rule { cause, fix, .. } = RULES.iter().find(fits).unwrap_or(&OTHERWISE);
        let fix = self.blanks(detail).iter().fold((*fix).to_owned(), |fix, (blank, value)| fix.replace(blank, value));
        ((*cause).to_owned(), fix)
    }

    /// What a rule can ask for besides words.
    fn facts(&self, said: &str, error: &ApiError) -> Vec<&'static str> {
        let (settings, login) = (self.remote.settings(), self.login().1);
        let login_is = |test: fn(&Login) -> bool| login.is_some_and(test);
        let is_missing =
            [Subject::Namespace, Subject::Table].iter().any(|subject| error.kind == subject.missing_type());
        let names_warehouse =
            settings.effective_warehouse().is_some_and(|name| name.len() > 3 && said.contains(&name.to_lowercase()));
        let is_snowflakes = settings.kind.traits().dialect == Dialect::Snowflake;
        let facts = [
            ("<missing>", is_missing && !self.asked.namespace.is_empty()),
            ("<searching>", self.asked.namespace.is_empty()),
            ("<names-warehouse>", names_warehouse && !said.contains("answered 403")),
            ("<signed-by-gateway>", login_is(Login::is_signed_by_gateway)),
            ("<exchanges>", login_is(|login| matches!(login.flow, Flow::TokenExchange | Flow::Forward))),
            ("<has-token-endpoint>", login_is(Login::has_token_endpoint)),
            (
                "<client-at-snowflake>",
                is_snowflakes && login_is(|login| login.flow == Flow::ClientCredentials && login.client_id.is_some()),
            ),
            ("<onelake>", settings.kind == Kind::Onelake),
        ];
        facts.into_iter().filter_map(|(fact, holds)| holds.then_some(fact)).collect()
    }

    fn blanks(&self, detail: &str) -> [(&'static str, String); 7] {
        let (settings, (name, login)) = (self.remote.settings(), self.login());
        let at_token_endpoint = login.filter(|_| detail.contains("(at its token endpoint)"));
        let address = at_token_endpoint.map_or_else(|| settings.address(), |login| settings.token_address(login));
        let fields: &[&str] = match login.map(|login| (login.flow, login.client_id.is_some())) {
            Some((Flow::ClientCredentials, true)) => &["client-id", "client-secret"],
            Some((Flow::ClientCredentials, false)) => &["client-secret"],
            Some((Flow::RefreshToken, _)) => &["refresh-token"],
            Some((Flow::KeyPair, _)) => &["private-key"],
            Some((Flow::Sigv4, _)) => &["access-key-id", "secret-access-key"],
            _ => &["token"],
        };
        let or_role =
            if settings.kind.traits().role_scope.is_some() { format!(" or {name}.role") } else { String::new() };
        let quoted = |value: Option<String>| value.map_or_else(|| "not set".to_owned(), |value| format!("'{value}'"));
        let scope = login.and_then(|login| settings.scope_of(login, login.role.as_deref()));
        [
            ("{login}", name.to_owned()),
            ("{secret}", fields.iter().map(|field| format!("{name}.{field}")).collect::<Vec<_>>().join(" and ")),
            ("{scope-field}", format!("{name}.scope{or_role}")),
            ("{gateway}", self.gateway.outbound().client.policy().public_url.clone().unwrap_or_default()),
            ("{address}", address.map(String::from).unwrap_or_default()),
            ("{scope}", quoted(scope)),
            ("{warehouse}", quoted(settings.effective_warehouse())),
        ]
    }
}
