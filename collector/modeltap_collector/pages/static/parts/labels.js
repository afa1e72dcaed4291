// What outcomes, scores and dimensions are called, and their colours.

import * as format from "../lib/format.js";
import { badge } from "./widgets.js";

export const OUTCOMES = {
  complete: ["Complete", "plain"],
  tool_call: ["Tool call", "plain"],
  truncated: ["Truncated", "warn"],
  refused: ["Refused", "warn"],
  paused: ["Paused"],
  error: ["Error", "bad"],
  cancelled: ["Cancelled"],
  rejected: ["Rejected", "bad"],
  unknown: ["Unknown"],
};
export const MARK = "mark";

const CALIBRATIONS = {
  calibrated: ["good", "This judge agrees well with people's marks."],
  weak: ["warn", "This judge agrees poorly with people's marks."],
  uncalibrated: [null, "This judge has not been compared with people's marks."],
};
const DIMENSIONS = {
  served_model: "Model",
  prompt_version: "Prompt",
  parameters: "Setting",
  tool_set: "Tool set",
};

export const modelOf = (call) =>
  call.served_model ?? call.requested_model ?? (call.path || format.UNKNOWN);
export const toneOf = (call) => (call.refusal ? "warn" : OUTCOMES[call.outcome]?.[1]);
export const dimensionName = (name) =>
  DIMENSIONS[name] ?? format.sentenceCase(name.replaceAll("_", " "));
export const scopeName = ({ app, environment }) =>
  environment && environment !== "default" ? `${app} (${environment})` : app;

export function callBadges(call) {
  const isDeclined = call.refusal === "text" && call.outcome === "complete";
  const [name, tone] = isDeclined
    ? ["Declined", "warn"]
    : (OUTCOMES[call.outcome] ?? [call.outcome]);
  const flags = [
    call.model_check === "mismatch" &&
      (call.fallback ? badge("Fallback") : badge("Wrong model", "bad")),
    call.retry && badge("Retry"),
    call.operation === "side" && badge("Side request"),
  ].filter(Boolean);
  const label = call.outcome === "error" && call.status >= 400 ? `Error ${call.status}` : name;
  return tone === "plain" && flags.length ? flags : [badge(label, tone), ...flags];
}

export function verdict({ name, value, source, passed }) {
  if (value == null) return badge("Unscored");
  if (source === "check") return value ? badge("Passed", "good") : badge("Failed", "bad");
  if (name === MARK) return value ? badge("Good", "good") : badge("Bad", "bad");
  if (passed === false) return badge(`Failed: ${format.score(value)}`, "bad");
  return badge(format.score(value), passed ? "good" : "accent");
}

export function calibrationBadge({ calibration }) {
  return (
    calibration && badge(format.sentenceCase(calibration), ...(CALIBRATIONS[calibration] ?? []))
  );
}
