// Numbers and times as text. Times are in the browser's zone.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const TIME_UNITS = [
  ["day", DAY],
  ["hour", HOUR],
  ["minute", MINUTE],
];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number} number */
function rounded(number) {
  return number.toLocaleString("en", { maximumSignificantDigits: 3 });
}

/** @param {number | string} number */
export function count(number) {
  return Number(number).toLocaleString("en");
}

/** @param {number} number */
export function shortCount(number) {
  return number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function percent(share) {
  return share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 });
}

/** @param {number | string} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Number(size) || 1) / 10), BYTE_UNITS.length - 1);
  return `${rounded(Number(size) / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

/** @param {number} millis */
export function duration(millis) {
  if (millis < 1000) return `${rounded(Math.round(millis * 100) / 100)} ms`;
  if (millis < MINUTE) return `${rounded(millis / 1000)} s`;
  return millis < HOUR ? `${rounded(millis / MINUTE)} min` : `${rounded(millis / HOUR)} h`;
}

/**
 * As in `2027-03-01 09:30:00`.
 * @param {string | number} time
 */
export function timestamp(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return "";
  const local = new Date(date.getTime() - date.getTimezoneOffset() * MINUTE);
  return local.toISOString().slice(0, 19).replace("T", " ");
}

/** @param {string | number} time */
export function ago(time) {
  const age = Date.now() - new Date(time).getTime();
  const unit = TIME_UNITS.find(([, length]) => age >= length);
  if (!unit) return "just now";
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(age / unit[1]), unit[0]);
}

/**
 * `read-only` becomes `Read only`.
 * @param {string} word
 */
export function capitalized(word) {
  return word.charAt(0).toUpperCase() + word.slice(1).replaceAll("-", " ");
}
