// One remote's requests and latency.

import { el } from "../lib/dom.js";
import { count, duration, percent, shortCount } from "../lib/format.js";
import { chart } from "./chart.js";
import { figures } from "./layout.js";

/**
 * @param {RemoteTraffic} traffic
 * @param {number} stepSeconds
 */
export function trafficPanel(traffic, stepSeconds) {
  const { steps, requests, denied, failed } = traffic;
  const times = steps.map(({ time }) => time);
  const share = (/** @type {number} */ part) => `${percent(part / (requests || 1))} of all`;
  const latency = (/** @type {string} */ label, /** @type {Figures["remote-ms"]} */ millis) => ({
    label,
    value: millis ? duration(millis.p50) : "–",
    detail: millis && `p99 ${duration(millis.p99)}`,
  });
  const totals = figures([
    { label: "Requests", value: count(requests) },
    { label: "Failed", value: count(failed), detail: share(failed), tone: failed ? "bad" : undefined },
    { label: "Denied", value: count(denied), detail: share(denied) },
    latency("Median at the remote", traffic["remote-ms"]),
    latency("Median in the gateway", traffic["gateway-ms"]),
  ]);
  const volume = chart({
    title: `Requests per ${duration(stepSeconds * 1000)}`,
    kind: "bars",
    times,
    format: shortCount,
    series: [
      { label: "Served", style: "first", values: steps.map((step) => step.requests - step.denied - step.failed) },
      { label: "Denied", style: "denied", values: steps.map((step) => step.denied) },
      { label: "Failed", style: "failed", values: steps.map((step) => step.failed) },
    ],
  });
  const delay = chart({
    title: "Latency",
    kind: "lines",
    times,
    format: duration,
    series: [
      { label: "Remote p50", style: "first", values: steps.map((step) => step["remote-ms"]?.p50 ?? null) },
      { label: "Remote p99", style: "second", values: steps.map((step) => step["remote-ms"]?.p99 ?? null) },
      { label: "Gateway p99", style: "third", values: steps.map((step) => step["gateway-ms"]?.p99 ?? null) },
    ],
  });
  return [totals, el("div", "charts", volume, delay)];
}
