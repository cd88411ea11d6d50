//! Minting for S3 and stores like it: STS, with a session policy that narrows the role to one table.

use std::collections::BTreeSet;
use std::fmt::Write;

use aws_credential_types::Credentials;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::minter::Minter;
use super::{Credential, Folder};
use crate::outbound::{AssumeRole, Fault, session_name};
use crate::protocol::Role;
use crate::remote::Properties;
use crate::settings::Storage;

const MAX_POLICY_BYTES: usize = 2048;
const READ: &[&str] = &["s3:GetObject", "s3:GetObjectVersion"];
const WRITE: &[&str] = &["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"];

/// What the gateway signs with.
#[derive(Clone, Serialize, Deserialize)]
pub struct S3Keys {
    id: String,
    secret: String,
    token: Option<String>,
}

impl S3Keys {
    pub fn of(credential: &Credential) -> Option<Self> {
        let field = |key: &str| credential.config.get(key).cloned();
        Some(Self {
            id: field("s3.access-key-id")?,
            secret: field("s3.secret-access-key")?,
            token: field("s3.session-token"),
        })
    }

    pub(super) fn settings(self) -> impl Iterator<Item = (String, String)> {
        let fields = [
            ("s3.access-key-id", Some(self.id)),
            ("s3.secret-access-key", Some(self.secret)),
            ("s3.session-token", self.token),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)))
    }

    pub(super) fn for_signing(self) -> Credentials {
        Credentials::new(self.id, self.secret, self.token, None, "vending")
    }
}

impl From<Credentials> for S3Keys {
    fn from(keys: Credentials) -> Self {
        Self {
            id: keys.access_key_id().to_owned(),
            secret: keys.secret_access_key().to_owned(),
            token: keys.session_token().map(str::to_owned),
        }
    }
}

pub(super) fn settings(storage: &Storage) -> Properties {
    let endpoint = storage.endpoint.as_ref().map(|endpoint| endpoint.base().to_owned());
    let is_path_style = storage.path_style_access.unwrap_or(endpoint.is_some());
    let settings = [
        ("client.region", Some(storage.region().to_owned())),
        ("s3.region", Some(storage.region().to_owned())),
        ("s3.endpoint", endpoint),
        (super::PATH_STYLE, Some(is_path_style.to_string())),
        ("s3.sse.type", storage.kms_key.as_ref().map(|_| "kms".to_owned())),
        ("s3.sse.key", storage.kms_key.clone()),
    ];
    settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// The folder as the start of a key, with no character that a policy would take for a pattern.
fn literal(folder: &Folder, storage: &Storage) -> Result<String, String> {
    let mut literal = String::new();
    for letter in folder.path().chars() {
        match letter {
            '*' | '?' | '$' if storage.endpoint.is_some() => {
                return Err(format!(
                    "The location {folder} has '{letter}', which only AWS is known to escape in a policy"
                ));
            }
            '*' | '?' | '$' => literal.extend(['$', '{', letter, '}']),
            _ => literal.push(letter),
        }
    }
    Ok(literal + "/")
}

pub(super) fn policy(folders: &[Folder], access: Role, storage: &Storage) -> Result<String, String> {
    let partition = storage
        .role_arn
        .as_deref()
        .and_then(|arn| arn.split(':').nth(1))
        .filter(|name| name.starts_with("aws"))
        .unwrap_or("aws");
    let arn = |bucket: &str| format!("arn:{partition}:s3:::{bucket}");
    let patterns = folders
        .iter()
        .map(|folder| Ok((folder.bucket(), literal(folder, storage)? + "*")))
        .collect::<Result<Vec<_>, String>>()?;
    let objects: Vec<_> = patterns.iter().map(|(bucket, pattern)| format!("{}/{pattern}", arn(bucket))).collect();
    let writes = access >= Role::Write;
    let mut statements = vec![
        json!({"Effect": "Allow", "Action": ([READ, if writes { WRITE } else { &[] }].concat()), "Resource": objects}),
    ];
    for bucket in folders.iter().map(Folder::bucket).collect::<BTreeSet<_>>() {
        let prefixes: Vec<_> =
            patterns.iter().filter(|(other, _)| *other == bucket).map(|(_, pattern)| pattern).collect();
        statements.push(json!({"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [arn(bucket)], "Condition": {"StringLike": {"s3:prefix": prefixes}}}));
        statements.push(json!({"Effect": "Allow", "Action": ["s3:GetBucketLocation"], "Resource": [arn(bucket)]}));
    }
    if let Some(key) = &storage.kms_key {
        let actions = if writes { &["kms:Decrypt", "kms:GenerateDataKey"][..] } else { &["kms:Decrypt"] };
        statements.push(json!({"Effect": "Allow", "Action": actions, "Resource": [key]}));
    }

    // STS takes only Latin-1 in the policy's text.
    let mut policy = String::new();
    for unit in json!({"Version": "2012-10-17", "Statement": statements}).to_string().encode_utf16() {
        match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => policy.push(byte.into()),
            None => drop(write!(policy, "\\u{unit:04x}")),
        }
    }
    if policy.len() > MAX_POLICY_BYTES {
        return Err(format!(
            "The table's locations need a session policy over STS's limit of {MAX_POLICY_BYTES} characters"
        ));
    }
    Ok(policy)
}

pub(super) async fn mint(minter: &Minter, policy: &str, principal: &str) -> Result<Properties, Fault> {
    let storage = &minter.storage;
    let assume = AssumeRole {
        endpoint: &minter.service().sts_address(minter.session.login()).map_err(Fault::not_called)?.url().clone(),
        region: storage.region(),
        role: storage.role_arn.as_deref().unwrap_or_default(),
        session_name: &session_name(principal),
        external_id: storage.external_id.as_deref(),
        with_source_identity: storage.source_identity == Some(true),
        narrowing: Some((policy, &storage.lifetime().as_secs().to_string())),
    };
    let keys = assume.send(&minter.outbound.client, &minter.session.aws_keys().await?).await?.value;
    let expiry = keys.expiry().and_then(|end| jiff::Timestamp::try_from(end).ok()).unwrap_or_default();
    let mut config = settings(storage);
    for (key, value) in [
        ("s3.access-key-id", keys.access_key_id()),
        ("s3.secret-access-key", keys.secret_access_key()),
        ("s3.session-token", keys.session_token().unwrap_or_default()),
        ("s3.session-token-expires-at-ms", &expiry.as_millisecond().to_string()),
    ] {
        config.insert(key.to_owned(), value.to_owned());
    }
    Ok(config)
}
