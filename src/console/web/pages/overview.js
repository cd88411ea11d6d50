import { el } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { loadFederation } from "../lib/remotes.js";
import { command } from "../parts/controls.js";
import { drawing } from "../parts/drawing.js";
import { card, figures, page } from "../parts/layout.js";
import { matrix } from "../parts/matrix.js";
import { deferred, empty } from "../parts/states.js";
import { remoteLink } from "../parts/text.js";

const TROUBLED_NAMED = 6;

/** @type {View} */
export function overviewPage({ me }) {
  const content = deferred(async () => {
    const { catalogs, remotes, traffic } = await loadFederation();
    if (!remotes.length) {
      const advice = "A remote is a catalog behind the gateway. The built-in kind needs no account:";
      return card({}, empty("remote", "No remotes yet", advice, command("floegate remote put scratch --kind local")));
    }
    return [
      card({}, summary(catalogs, remotes, traffic)),
      card(
        {
          title: "Federation",
          note: "Health is by each remote's last check, its circuit breaker and the last hour's failures.",
        },
        drawing(catalogs, remotes, me.catalogs),
      ),
      card({ title: "Federation matrix", note: "Read and write are as the last check found them." }, matrix(remotes)),
    ];
  });
  return page({ title: "Overview", lead: "The catalogs that engines see, and the remotes behind them." }, content);
}

/**
 * @param {MapCatalog[]} catalogs
 * @param {RatedRemote[]} remotes
 * @param {Traffic} traffic
 */
function summary(catalogs, remotes, traffic) {
  const rated = (/** @type {Tone} */ tone) => remotes.filter(({ health }) => health.tone === tone).length;
  const total = (/** @type {"requests" | "failed"} */ key) => traffic.items.reduce((sum, item) => sum + item[key], 0);
  const troubled = ["bad", "warn"].flatMap((tone) => remotes.filter(({ health }) => health.tone === tone));
  const named = troubled.slice(0, TROUBLED_NAMED).map(({ name }) => remoteLink(name));
  return figures([
    {
      label: "Catalogs",
      value: count(catalogs.length),
      detail: plural(catalogs.flatMap(({ mounts }) => mounts).length, "mount"),
    },
    {
      label: "Remotes",
      value: count(remotes.length),
      detail: [`${rated("good")} healthy`, rated("plain") > 0 && `, ${rated("plain")} unchecked`],
    },
    {
      label: "Need attention",
      value: count(troubled.length),
      detail: el("div", "wrap", named, troubled.length > named.length && "and more"),
      tone: troubled[0]?.health.tone,
    },
    {
      label: traffic.shortened ? "Newest requests" : "Requests, last hour",
      value: count(total("requests")),
      detail: `${percent(total("failed") / (total("requests") || 1))} failed`,
    },
  ]);
}
