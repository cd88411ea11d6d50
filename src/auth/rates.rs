//! How many requests a principal may make.

use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quick_cache::sync::Cache;

use crate::protocol::{ApiError, Caller, Result};
use crate::settings::{Client, Issuer, Settings};

const PRINCIPALS_KEPT: usize = 100_000;

pub struct Rates {
    default: Option<NonZeroU32>,
    limiters: Cache<(Arc<str>, NonZeroU32), Arc<DefaultDirectRateLimiter>>,
}

impl Rates {
    pub fn new(default: Option<NonZeroU32>) -> Self {
        Self { default, limiters: Cache::new(PRINCIPALS_KEPT) }
    }

    /// A second's worth may come at once.
    pub fn admit(&self, caller: &Caller, settings: &Settings) -> Result<()> {
        let of_client = |name| settings.find::<Client>(name)?.requests_per_second;
        let own = match caller.issuer() {
            Some(name) => {
                settings.find::<Issuer>(name).map_or_else(|| of_client(name), |issuer| issuer.requests_per_second)
            }
            None => caller.principal.strip_prefix("client:").and_then(of_client),
        };
        let Some(rate) = own.or(self.default) else { return Ok(()) };
        let create = || Ok::<_, std::convert::Infallible>(Arc::new(RateLimiter::direct(Quota::per_second(rate))));
        let Ok(limiter) = self.limiters.get_or_insert_with(&(caller.principal.clone(), rate), create);
        limiter.check().map_err(|_| {
            ApiError::try_again(format!("{} is over its limit of {rate} requests a second", caller.principal))
        })
    }
}
