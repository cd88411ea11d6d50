// What the pages say about a remote.

import { admin } from "./api.js";
import { percent } from "./format.js";

/** From this share of failed requests on, a remote needs attention. */
const FAILING_SHARE = 0.05;

/** @type {Record<string, string>} */
const PRODUCTS = {
  rest: "Iceberg REST",
  polaris: "Apache Polaris",
  unity: "Unity Catalog",
  horizon: "Snowflake Horizon",
  glue: "AWS Glue",
  s3tables: "Amazon S3 Tables",
  biglake: "Google BigLake",
  onelake: "Microsoft OneLake",
  lakekeeper: "Lakekeeper",
  nessie: "Nessie",
  gravitino: "Apache Gravitino",
  r2: "Cloudflare R2",
  local: "Built-in",
};

/** @param {MapRemote} remote */
export function productOf({ kind }) {
  return PRODUCTS[kind] ?? kind;
}

/**
 * The worst that is known. A check's advice, such as on static secrets, is not about health.
 * @param {MapRemote} remote
 * @param {Figures} [recent]
 * @returns {Health}
 */
function healthOf(remote, recent) {
  const check = remote["check-outdated"] ? null : remote["last-check"];
  const failing = recent?.failed ? recent.failed / recent.requests : 0;
  if (remote.paused) return { tone: "bad", label: "Paused" };
  if (check?.result === "failed") return { tone: "bad", label: "Check failed" };
  if (failing >= FAILING_SHARE) return { tone: "warn", label: `${percent(failing)} failing` };
  if (check?.steps.some(({ result }) => result === "warning")) return { tone: "warn", label: "Check warns" };
  if (check) return { tone: "good", label: "Healthy" };
  return { tone: "plain", label: remote["last-check"] ? "Check outdated" : "Not checked" };
}

/** The map, with each remote's traffic of the last hour and its health. */
export async function loadFederation() {
  /** @type {[FederationMap, Traffic]} */
  const [map, traffic] = await Promise.all([admin("map"), admin("audit/traffic")]);
  /** @type {RatedRemote[]} */
  const remotes = map.remotes.map((remote) => {
    const recent = traffic.items.find((item) => item.remote === remote.name);
    return { ...remote, health: healthOf(remote, recent) };
  });
  return { catalogs: map.catalogs, remotes, traffic };
}
