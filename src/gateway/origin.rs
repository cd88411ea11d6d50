//! Where a request comes from.

use std::net::{IpAddr, SocketAddr};

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

pub(super) const CLIENT_VERSION: HeaderName = HeaderName::from_static("x-client-version");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const MAX_ENGINE_BYTES: usize = 200;

/// The networks whose `X-Forwarded-For` is believed.
pub struct TrustedProxies(pub Vec<IpNet>);

impl TrustedProxies {
    /// Each trusted hop vouches for the address before it. What the first other one says is its own claim.
    pub(super) fn source_of(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let mut source = peer.to_canonical();
        let lists = headers.get_all(FORWARDED_FOR).iter().rev();
        let mut hops = lists.flat_map(|list| list.as_bytes().rsplit(|byte| *byte == b','));
        while self.0.iter().any(|network| network.contains(&source))
            && let Some(hop) = hops.next().and_then(address)
        {
            source = hop.to_canonical();
        }
        source
    }
}

/// Azure's proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?.trim();
    text.parse().ok().or_else(|| text.parse().ok().as_ref().map(SocketAddr::ip))
}

/// Java names Iceberg's version in a header of its own, and only its HTTP library in `User-Agent`.
pub(super) fn engine_of(headers: &HeaderMap) -> Option<String> {
    let text = |name| {
        let value = headers.get(name)?.as_bytes();
        Some(String::from_utf8_lossy(&value[..value.len().min(MAX_ENGINE_BYTES)]))
    };
    match (text(USER_AGENT), text(CLIENT_VERSION)) {
        (Some(agent), Some(version)) => Some(format!("{agent}, {version}")),
        (agent, version) => agent.or(version).map(Into::into),
    }
}
