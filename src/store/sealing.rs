//! Secrets at rest: AES-256-GCM under keys that the database never sees.

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

pub struct Sealer {
    /// The first seals; all of them open.
    keys: Vec<RandomizedNonceKey>,
    /// Derived from those, in the same order.
    tag_keys: Vec<hmac::Key>,
}

pub struct Opened {
    pub text: String,
    /// Sealed by a key that is on its way out, so worth sealing again.
    pub by_old_key: bool,
}

impl Sealer {
    pub fn generate_key() -> String {
        BASE64_STANDARD.encode(random::<32>())
    }

    /// Takes keys of 32 bytes in base64, separated by commas.
    pub fn new(list: &str) -> anyhow::Result<Self> {
        let key = |text: &str| {
            let bytes = BASE64_STANDARD.decode(text.trim()).ok()?;
            let for_tags = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), b"tags");
            Some((
                RandomizedNonceKey::new(&AES_256_GCM, &bytes).ok()?,
                hmac::Key::new(hmac::HMAC_SHA256, for_tags.as_ref()),
            ))
        };
        let keys = list.split(',').map(key).collect::<Option<_>>();
        let (keys, tag_keys) =
            keys.context("a secret key must be 32 bytes in base64, as `openssl rand -base64 32` prints")?;
        Ok(Self { keys, tag_keys })
    }

    /// Shows later that a gateway wrote the text, which is no secret.
    pub fn tag(&self, text: &str) -> String {
        const_hex::encode(hmac::sign(&self.tag_keys[0], text.as_bytes()))
    }

    pub fn has_tagged(&self, text: &str, tag: &str) -> bool {
        const_hex::decode(tag)
            .is_ok_and(|tag| self.tag_keys.iter().any(|key| hmac::verify(key, text.as_bytes(), &tag).is_ok()))
    }

    /// `owner` binds the secret to its row, so that it does not open when it is copied to another.
    pub fn seal(&self, owner: &str, text: &str) -> String {
        let mut sealed = text.as_bytes().to_vec();
        let nonce = self.keys[0]
            .seal_in_place_append_tag(Aad::from(owner), &mut sealed)
            .expect("AES-GCM seals any input under 64 GiB");
        BASE64_STANDARD.encode([nonce.as_ref(), &sealed[..]].concat())
    }

    pub fn open(&self, owner: &str, sealed: &str) -> anyhow::Result<Opened> {
        let bytes = BASE64_STANDARD.decode(sealed).unwrap_or_default();
        let open_with = |(index, key): (usize, &RandomizedNonceKey)| {
            let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_LEN>()?;
            let mut buffer = ciphertext.to_vec();
            let text = key.open_in_place(Nonce::from(nonce), Aad::from(owner), &mut buffer).ok()?;
            Some(Opened { text: String::from_utf8(text.to_vec()).ok()?, by_old_key: index > 0 })
        };
        self.keys.iter().enumerate().find_map(open_with).with_context(|| {
            format!("no secret key opens the secrets of {owner}; list the key that sealed them in FLOEGATE_SECRET_KEY")
        })
    }
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// A digest that needs no escaping anywhere.
pub fn digest_text(text: &str) -> String {
    digest_bytes(text.as_bytes())
}

pub fn digest_bytes(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(bytes))
}

pub(super) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
