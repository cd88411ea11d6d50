// Calls to the gateway. The session is a cookie that scripts cannot read.

import { joinLevels } from "./names.js";
import { queryOf } from "./routes.js";

export const PAGE_SIZE = 50;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const sessionEvents = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   * @param {string | null} [requestId]
   */
  constructor(status, message, requestId) {
    super(message);
    this.status = status;
    this.requestId = requestId;
  }
}

/** @param {() => void} listener */
export function onSessionEnd(listener) {
  sessionEvents.addEventListener("end", listener);
}

/**
 * Integers that a double would round, such as snapshot ids, become strings.
 * @param {string} text
 */
function parseExactly(text) {
  const exact = (/** @type {string} */ token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  return JSON.parse(text.replace(STRING_OR_NUMBER, exact));
}

/**
 * @param {string} method
 * @param {string} path Relative to /console/.
 * @param {unknown} [document]
 * @returns {Promise<{body: any, headers: Headers}>}
 */
async function call(method, path, document) {
  const reply = await fetch(path, {
    method,
    headers: { "X-Floegate-Console": "1", "Content-Type": "application/json" },
    body: JSON.stringify(document),
    cache: "no-store",
  }).catch(() => {
    throw new ApiError(0, "The gateway cannot be reached.");
  });
  const text = await reply.text();
  const isJson = text && reply.headers.get("Content-Type")?.includes("json");
  const body = isJson ? parseExactly(text) : null;
  if (reply.ok) return { body, headers: reply.headers };
  if (reply.status === 401) sessionEvents.dispatchEvent(new Event("end"));
  const message = body?.error?.message ?? `The gateway answered with status ${reply.status}.`;
  throw new ApiError(reply.status, message, reply.headers.get("X-Request-Id"));
}

/**
 * One segment of a path. Browsers resolve `.` and `..` however they are escaped.
 * @param {string} name
 */
export function segment(name) {
  if (["", ".", ".."].includes(name)) throw new ApiError(400, `'${name}' cannot be a name.`);
  return encodeURIComponent(name);
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export async function admin(path, query) {
  return (await call("GET", `api/admin/v1/${path}${queryOf(query)}`)).body;
}

/**
 * @param {string} path
 * @param {object} document
 */
export async function adminPost(path, document) {
  return (await call("POST", `api/admin/v1/${path}`, document)).body;
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @param {number} [size]
 * @returns {Pages<any>}
 */
export function adminPages(path, query, size = PAGE_SIZE) {
  return async (token) => {
    const page = await admin(path, { ...query, "page-size": size, "page-token": token });
    return { items: page.items, next: page["next-page-token"] };
  };
}

/**
 * The names of the namespaces or tables right under a namespace, as an engine is shown them.
 * @param {"namespaces" | "tables"} kind
 * @param {string} catalog
 * @param {string[]} namespace
 * @returns {Pages<string>}
 */
export function catalogPages(kind, catalog, namespace) {
  return async (token) => {
    // The spec pages only for a caller who sends a token, even an empty one.
    const paging = `pageSize=${PAGE_SIZE}&pageToken=${encodeURIComponent(token)}`;
    const levels = joinLevels(namespace);
    const path =
      kind === "tables"
        ? `namespaces/${segment(levels)}/tables?`
        : `namespaces?${levels && `parent=${encodeURIComponent(levels)}&`}`;
    const { body } = await call("GET", `api/v1/${segment(catalog)}/${path}${paging}`);
    const items =
      kind === "tables"
        ? body.identifiers.map((/** @type {{name: string}} */ { name }) => name)
        : body.namespaces.map((/** @type {string[]} */ child) => child.at(-1));
    return { items, next: body["next-page-token"] };
  };
}

/**
 * @param {CatalogName} table
 * @returns {Promise<Loaded>}
 */
export async function loadTable({ catalog, namespace, name }) {
  const path = [catalog, "namespaces", joinLevels(namespace), "tables", name].map(segment);
  const { body, headers } = await call("GET", `api/v1/${path.join("/")}`);
  return {
    metadata: body.metadata,
    metadataLocation: body["metadata-location"],
    owner: headers.get("X-Floegate-Owner"),
  };
}

/** @returns {Promise<Login[]>} */
export async function logins() {
  return (await call("GET", "logins")).body.items;
}

/** @param {string} token */
export async function logIn(token) {
  await call("POST", "session", { token });
}

export async function logOut() {
  await call("DELETE", "session");
}
