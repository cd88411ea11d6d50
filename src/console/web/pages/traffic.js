import { admin } from "../lib/api.js";
import { DAY, HOUR, MINUTE, timestamp } from "../lib/format.js";
import { href } from "../lib/routes.js";
import { choices, linkButton } from "../parts/controls.js";
import { card, page } from "../parts/layout.js";
import { pager, pagesOf } from "../parts/pager.js";
import { deferred, empty, notice } from "../parts/states.js";
import { trafficPanel } from "../parts/traffic.js";

const REMOTES_ON_A_PAGE = 10;
const PERIODS = new Map([
  ["5m", 5 * MINUTE],
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["24h", DAY],
  ["7d", 7 * DAY],
]);

/** @type {View} */
export function trafficPage({ params }) {
  const length = PERIODS.get(params.get("period") ?? "") ?? HOUR;
  const periods = Array.from(PERIODS, ([period, each]) => ({
    title: period,
    address: href("traffic", { period }),
    isCurrent: each === length,
  }));
  const content = deferred(async () => {
    /** @type {Traffic} */
    const traffic = await admin("audit/traffic", { since: new Date(Date.now() - length).toISOString() });
    const remoteCard = (/** @type {RemoteTraffic} */ item) =>
      card(
        { title: item.remote, actions: linkButton(href("remote", { name: item.remote }), "remote", "Open remote") },
        trafficPanel(item, traffic["step-seconds"]),
      );
    const busiestFirst = traffic.items.toSorted((one, other) => other.requests - one.requests);
    return [
      traffic.shortened &&
        notice(
          "busy",
          `The period has too many requests to read. These are the ones since ${timestamp(traffic.since)}.`,
        ),
      pager({
        of: "remotes",
        pages: pagesOf(busiestFirst, REMOTES_ON_A_PAGE),
        show: (items) => items.map(remoteCard),
        none: card(
          {},
          empty("pulse", "No requests in this period", "A remote appears here once an engine has called it."),
        ),
      }),
    ];
  });
  const lead = "Requests and latency for each remote, busiest first, over all replicas.";
  return page({ title: "Traffic", lead, actions: choices("segments", "Period", periods) }, content);
}
