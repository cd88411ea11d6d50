//! Signed statements that the chain had a certain hash at a certain entry. Each is a JWS that names its own key.

use anyhow::Context;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::chain::Link;

/// What a checkpoint marks. None can stand in for another, so nobody without the key can move the log's ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Mark {
    /// The log's last entry at that time.
    Head,
    /// The last entry that retention deleted, or 0 for none.
    Retention,
    /// The entry after which an export was asked to begin.
    Export,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The log's id, which is its public Ed25519 key.
    pub log: String,
    pub(super) marks: Mark,
    pub sequence: i64,
    pub hash: String,
    /// When it was signed, or for retention, that of the latest entry that was deleted.
    pub time: Timestamp,
    #[serde(skip)]
    pub token: String,
}

impl Checkpoint {
    /// `None` unless the log that it names has signed it. Whether that is the right log is for the caller to check.
    pub fn parse(token: &str) -> Option<Self> {
        let unverified: Self = jsonwebtoken::dangerous::insecure_decode(token).ok()?.claims;
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.required_spec_claims.clear();
        let key = DecodingKey::from_ed_components(&unverified.log).ok()?;
        let claims: Self = jsonwebtoken::decode(token, &key, &validation).ok()?.claims;
        Some(Self { token: token.to_owned(), ..claims })
    }

    pub(super) fn link(&self) -> Link {
        Link { sequence: self.sequence, hash: self.hash.clone() }
    }
}

pub(super) struct SigningKey {
    pub(super) log: String,
    private: EncodingKey,
}

impl SigningKey {
    pub(super) fn generate() -> anyhow::Result<String> {
        Ok(BASE64_STANDARD.encode(Ed25519KeyPair::generate()?.to_pkcs8v1()?))
    }

    pub(super) fn new(stored: &str) -> anyhow::Result<Self> {
        let der = BASE64_STANDARD.decode(stored)?;
        let pair = Ed25519KeyPair::from_pkcs8(&der).context("the audit log's key is not valid")?;
        Ok(Self { log: BASE64_URL_SAFE_NO_PAD.encode(pair.public_key()), private: EncodingKey::from_ed_der(&der) })
    }

    pub(super) fn sign(&self, marks: Mark, Link { sequence, hash }: Link, time: Timestamp) -> Checkpoint {
        let claims = Checkpoint { log: self.log.clone(), marks, sequence, hash, time, token: String::new() };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &self.private);
        Checkpoint { token: token.expect("the key was checked when it was read"), ..claims }
    }

    /// The checkpoint, if this key signed it as such a mark.
    pub(super) fn signed(&self, marks: Mark, token: &str) -> Option<Checkpoint> {
        Checkpoint::parse(token).filter(|checkpoint| checkpoint.log == self.log && checkpoint.marks == marks)
    }
}
