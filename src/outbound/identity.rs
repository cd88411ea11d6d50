//! Whom a remote takes a login for, as far as its token or AWS tells.

use serde_json::Value;

use super::flows::Flows;
use super::session::Pass;
use super::{Fault, aws};
use crate::settings::Persona;

/// The claims in which providers name a token's holder and its rights.
const TELLING_CLAIMS: &[&str] =
    &["sub", "preferred_username", "email", "principalName", "client_id", "azp", "appid", "scope", "scp"];
const MAX_CLAIM_CHARS: usize = 200;

pub(super) async fn describe(pass: &Pass, persona: &Persona, flows: &Flows) -> Result<String, Fault> {
    let (login, remote) = (&flows.login, flows.remote());
    match (pass, &persona.role) {
        (Pass::Bearer(header), role) => {
            let token = header.to_str().ok().and_then(|text| text.strip_prefix("Bearer ")).unwrap_or_default();
            let role = role.as_ref().map(|role| format!(", in the role {role}")).unwrap_or_default();
            Ok(match (claims_of(token), &login.client_id) {
                (Some(claims), _) => format!("The remote sees {claims}{role}"),
                (None, Some(client)) => format!("The remote sees the client {client}{role}"),
                (None, None) if login.is_signed_by_gateway() => format!("The remote sees {}{role}", persona.user),
                (None, None) => format!("The remote sees whoever its opaque token was made for{role}"),
            })
        }
        (Pass::AwsKeys(_), Some(role)) => {
            Ok(format!("The remote sees the role {role}, in the session {}", aws::session_name(&persona.user)))
        }
        (Pass::AwsKeys(keys), None) => {
            // A remote at an address of its own may have nothing to do with AWS.
            let sts = remote.sts_address(login).ok().filter(|_| login.sts_endpoint.is_some() || remote.uri.is_none());
            let arn = match sts {
                Some(sts) => aws::caller_arn(&flows.outbound.client, sts.url(), flows.region()?, keys).await,
                None => None,
            };
            Ok(arn.map_or_else(
                || format!("It signs with the access key {}", keys.access_key_id()),
                |arn| format!("The remote sees {arn}"),
            ))
        }
    }
}

fn claims_of(token: &str) -> Option<String> {
    let unverified_claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
    let told = TELLING_CLAIMS.iter().filter_map(|claim| {
        Some(format!(
            "{claim}={}",
            unverified_claims[claim].as_str()?.chars().take(MAX_CLAIM_CHARS).collect::<String>()
        ))
    });
    Some(told.collect::<Vec<_>>().join(", ")).filter(|told| !told.is_empty())
}
