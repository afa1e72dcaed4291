// Figures as people read them. What is unknown says so, and what is tiny never reads as zero.

export const UNKNOWN = "unknown";

const known = (spell) => (value) => (value == null ? UNKNOWN : spell(value));
const numbers = (options) => new Intl.NumberFormat("en", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const rough = numbers({ notation: "compact", maximumSignificantDigits: 3 });
const tenths = numbers({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const percent = (digits) => numbers({ style: "percent", minimumFractionDigits: digits });
const [wholePercent, finePercent] = [0, 1].map(percent);
const cents = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const twoDigits = numbers({ minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
const threeDigits = numbers({ maximumSignificantDigits: 3 });

export const count = known(whole);
export const compact = known((value) => (value < 10_000 ? whole(value) : rough(value)));
export const score = known((value) => (Math.abs(value) >= 100 ? whole : threeDigits)(value));
export const cost = known((usd) => `$${usd === 0 ? 0 : (usd < 0.1 ? twoDigits : cents)(usd)}`);
export const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sentenceCase = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const share = known((value) => {
  if (value > 0 && value < 0.001) return "<0.1%";
  return (value === 0 || value >= 0.2 ? wholePercent : finePercent)(value);
});

export const duration = known((seconds) => {
  if (seconds > 0 && seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${tenths(seconds)} s`;
  const minutes = Math.floor(Math.round(seconds) / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 60) return `${minutes} min ${Math.round(seconds) % 60} s`;
  return hours < 48
    ? `${hours} h ${minutes % 60} min`
    : `${Math.floor(hours / 24)} d ${hours % 24} h`;
});

/** A sum of which `missing` terms are unknown. */
export const atLeast = (spell, sum, missing) =>
  missing && sum != null ? `≥ ${spell(sum)}` : spell(sum);

/** By the unit of a drift signal. */
export const amount = (value, unit) =>
  ({ share, seconds: duration, usd: cost, score })[unit]?.(value) ?? compact(value);

function dates(options) {
  const { format } = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return (when) => format(new Date(when));
}

const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
export const day = dates(DAY);
export const utcDay = dates({ ...DAY, timeZone: "UTC" });
export const clock = dates(CLOCK);
export const minute = dates({ ...DAY, ...CLOCK });
export const second = dates({ ...DAY, ...CLOCK, second: "2-digit" });
export const moment = dates({
  year: "numeric",
  ...DAY,
  ...CLOCK,
  second: "2-digit",
  timeZoneName: "short",
});
export const ZONE = moment(Date.now()).split(" ").pop();

export function ago(when) {
  const minutes = Math.floor((Date.now() - new Date(when)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} days ago`;
}
