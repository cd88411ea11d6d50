//! Counters by remote and operation. No label comes from a caller, so their number is bounded and they name no table.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const SECONDS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Site {
    remote: Option<Arc<str>>,
    operation: Cow<'static, str>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Ending {
    outcome: &'static str,
    #[prometheus(flatten)]
    site: Site,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Answered {
    status: Option<u16>,
    #[prometheus(flatten)]
    ending: Ending,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Sourcing {
    remote: Arc<str>,
    source: &'static str,
}

/// Where a load's metadata came from.
#[derive(Clone, Copy)]
pub enum Load {
    /// The remote sent new bytes.
    Changed,
    /// It sent those of the last load.
    Unchanged,
    /// It answered 304.
    Revalidated,
    /// Another load's call.
    Shared,
    /// Memory, within `max-staleness`.
    Stale,
}

/// What a remote is doing at the moment of a scrape.
pub struct RemoteGauges {
    pub name: Arc<str>,
    pub in_flight: usize,
    pub queued: usize,
    pub is_paused: bool,
}

type Times = Family<Site, Histogram>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Answered, Counter>,
    gateway_time: Times,
    remote_time: Times,
    calls: Family<Ending, Counter>,
    fetched: Family<Site, Counter>,
    loads: Family<Sourcing, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let times = || Times::new_with_constructor(|| Histogram::new(SECONDS));
        let (requests, calls, fetched, loads) = Default::default();
        let registry = Registry::with_prefix("floegate");
        let mut this = Self { registry, requests, gateway_time: times(), remote_time: times(), calls, fetched, loads };
        this.registry.register("requests", "Requests that were answered", this.requests.clone());
        this.registry.register("gateway_seconds", "A request's time in the gateway itself", this.gateway_time.clone());
        this.registry.register(
            "remote_seconds",
            "A request's time at remotes and in their queues",
            this.remote_time.clone(),
        );
        this.registry.register(
            "remote_calls",
            "Calls to remotes, with retries and the gateway's own",
            this.calls.clone(),
        );
        this.registry.register("remote_fetched_bytes", "The bodies of remotes' replies", this.fetched.clone());
        this.registry.register("loads", "Table loads, by where the metadata came from", this.loads.clone());
        this
    }
}

impl Metrics {
    /// `times` are that in the gateway and that at remotes.
    pub fn request(
        &self,
        remote: Option<Arc<str>>,
        operation: Cow<'static, str>,
        (outcome, status): (&'static str, Option<u16>),
        times: [Duration; 2],
    ) {
        let answered = Answered { status, ending: Ending { outcome, site: Site { remote, operation } } };
        self.requests.get_or_create(&answered).inc();
        let ending = answered.ending;
        self.gateway_time.get_or_create(&ending.site).observe(times[0].as_secs_f64());
        if !times[1].is_zero() {
            self.remote_time.get_or_create(&ending.site).observe(times[1].as_secs_f64());
        }
    }

    /// `reply` is its status and its length, if there was one.
    pub fn call(&self, remote: &Arc<str>, operation: &'static str, reply: Option<(u16, usize)>) {
        let class = |(status, _)| ["2xx", "3xx", "4xx", "5xx"][usize::from(status / 100).clamp(2, 5) - 2];
        let site = Site { remote: Some(remote.clone()), operation: operation.into() };
        let ending = Ending { outcome: reply.map_or("none", class), site };
        self.calls.get_or_create(&ending).inc();
        if let Some((_, bytes @ 1..)) = reply {
            self.fetched.get_or_create(&ending.site).inc_by(bytes as u64);
        }
    }

    pub fn load(&self, remote: &Arc<str>, load: Load) {
        let source = ["changed", "unchanged", "revalidated", "shared", "stale"][load as usize];
        self.loads.get_or_create(&Sourcing { remote: remote.clone(), source }).inc();
    }

    /// OpenMetrics text. Each of `gauges` is a name, its help and its value.
    pub fn render(&self, remotes: &[RemoteGauges], gauges: &[(&str, &str, usize)]) -> Result<String, std::fmt::Error> {
        let mut now = Registry::with_prefix("floegate");
        let number = |value: usize| i64::try_from(value).unwrap_or(i64::MAX);
        let mut by_remote = |name, help, value: fn(&RemoteGauges) -> usize| {
            let family = Family::<[(&str, Arc<str>); 1], Gauge>::default();
            for remote in remotes {
                family.get_or_create(&[("remote", remote.name.clone())]).set(number(value(remote)));
            }
            now.register(name, help, family);
        };
        by_remote("remote_in_flight", "Calls that hold one of the remote's slots", |remote| remote.in_flight);
        by_remote("remote_queued", "Calls that wait for one", |remote| remote.queued);
        by_remote("remote_paused", "1 while calls are refused because the remote keeps failing", |remote| {
            remote.is_paused.into()
        });
        for (name, help, value) in gauges {
            let gauge: Gauge = Gauge::default();
            gauge.set(number(*value));
            now.register(*name, *help, gauge);
        }
        let mut page = String::new();
        encode_registry(&mut page, &self.registry)?;
        text::encode(&mut page, &now).map(|()| page)
    }
}
