// The gateway's long work: moves and surveys.

import { adminPages, adminPost } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count, duration, plural } from "../lib/format.js";
import { go, href } from "../lib/routes.js";
import { action, command } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { card, figures, page } from "../parts/layout.js";
import { pager } from "../parts/pager.js";
import { empty, notice } from "../parts/states.js";
import { link, name, placeLink, prose, status, time } from "../parts/text.js";

const JOBS_ON_A_PAGE = 10;

/**
 * @template {Move | Survey} Job
 * @param {"moves" | "surveys"} of
 * @param {(job: Job) => {title: Content, totals: Parameters<typeof figures>[0], notes?: string[]}} describe
 * @param {Content} none
 */
function jobList(of, describe, none) {
  /** @param {Job} job */
  function jobCard(job) {
    const { title, totals, notes = [] } = describe(job);
    const [began, ended] = [job["requested-at"], job["finished-at"]];
    const origin = el(
      "p",
      "muted",
      ["Started ", time(began), " by ", name(job["requested-by"] ?? "the gateway")],
      ended && `, took ${duration(Date.parse(ended) - Date.parse(began))}`,
    );
    const remarks = [
      remarksOf("bad", job.error ? [job.error] : []),
      remarksOf(
        "warn",
        job.problems.filter((problem) => problem !== job.error),
      ),
      remarksOf("busy", notes),
    ].filter(Boolean);
    return card(
      {},
      el("div", "card-head", el("div", {}, el("h2", "wrap", title), origin), status(job.state)),
      figures(totals),
      remarks.length > 0 && el("div", "padded stack ruled", remarks),
    );
  }
  return pager({
    of,
    pages: /** @type {Pages<Job>} */ (adminPages(of, {}, JOBS_ON_A_PAGE)),
    show: (jobs) => jobs.map(jobCard),
    none: card({}, none),
    isChanging: ({ state }) => state === "running",
  });
}

/**
 * @param {Tone} tone
 * @param {string[]} messages
 */
function remarksOf(tone, messages) {
  return (
    messages.length > 0 &&
    notice(
      tone,
      el(
        "div",
        "remarks",
        messages.map((message) => el("p", {}, prose(message))),
      ),
    )
  );
}

/** @type {View} */
export function movesPage() {
  const describe = (/** @type {Move} */ move) => ({
    title: [placeLink(move.from), icon("next"), placeLink(move.to)],
    totals: [
      { label: "Tables moved", value: `${count(move.moved)} of ${count(move.tables)}` },
      { label: "Longest hold of writers", value: move.moved ? duration(move["longest-hold-ms"]) : "–" },
      {
        label: "Catalogs switched",
        value: count(move["switched-catalogs"].length),
        detail: move["switched-catalogs"].join(", "),
      },
    ],
    notes: move.notes,
  });
  const example = command("floegate table move glue:sales.orders polaris:sales.orders --dry-run");
  const none = empty("move", "No moves yet", "Plan one from the command line:", example);
  const lead = "A move gives a table, or a namespace, another owner while its jobs run. It copies no file.";
  return page({ title: "Moves", lead }, jobList("moves", describe, none));
}

/** @type {View} */
export function surveysPage() {
  const describe = (/** @type {Survey} */ survey) => {
    // These are counted once the walk has ended.
    const found = (/** @type {number} */ number) => (survey.state === "done" ? count(number) : "–");
    const conflicts = survey["tables-in-conflict"];
    return {
      title: name(`Survey of ${survey.request.remotes?.join(", ") ?? "all remotes"}`),
      totals: [
        {
          label: "Tables seen",
          value: count(survey["tables-seen"]),
          detail: `${plural(survey["remotes-walked"].length, "remote")} walked`,
        },
        { label: "In several places", value: found(survey["tables-in-several-places"]) },
        { label: "Lagging mirrors", value: found(survey["lagging-mirrors"]) },
        { label: "Diverged mirrors", value: found(survey["diverged-mirrors"]) },
        { label: "Overlapping", value: found(survey["overlapping-tables"]) },
        {
          label: "In conflict",
          value: found(conflicts),
          detail: conflicts > 0 && link(href("conflicts"), "Show conflicts"),
        },
      ],
    };
  };
  const list = jobList("surveys", describe, empty("search", "No surveys yet", "Start one after you add a remote."));
  const run = async () => {
    await adminPost("surveys", {});
    if (start.isConnected) go("surveys");
  };
  const start = action({ icon: "play", primary: true, run }, "Start survey");
  const lead = "A survey walks the remotes for tables in several places, and for mirrors that lag or diverged.";
  return page({ title: "Surveys", lead, actions: start }, list);
}
