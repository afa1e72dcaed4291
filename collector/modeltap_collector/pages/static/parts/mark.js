// A reader's verdict on a call. It is stored as feedback, which also calibrates the judge.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { MARK } from "./labels.js";
import { toast } from "./widgets.js";

export function markForm(call) {
  const saved = () => call.scores.find((score) => score.name === MARK);
  const note = h(
    "textarea",
    { rows: 1, maxlength: 4000, placeholder: "Add a note", "aria-label": "Note", oninput: update },
    call.draft ?? saved()?.reason,
  );
  const choice = (name, label, value) =>
    h(
      "button",
      { type: "button", class: name, value: String(value), onclick: () => save(value) },
      icon(name),
      label,
    );
  const choices = [choice("good", "Good", 1), choice("bad", "Bad", 0)];
  const saveNote = h("button", { type: "button", onclick: () => save(saved().value) }, "Save note");
  const hint = h("p.faint", "Choose Good or Bad to save the note.");
  let saving = Promise.resolve();

  function update() {
    call.draft = note.value; // kept while another call is looked at
    const isEdited = note.value.trim() !== (saved()?.reason ?? "");
    for (const each of choices) each.ariaPressed = String(saved()?.value === Number(each.value));
    saveNote.hidden = !(isEdited && saved());
    hint.hidden = !(isEdited && !saved());
  }

  // One after the other, so that the last click is the one that stands.
  function save(value) {
    const reason = note.value.trim() || null;
    saving = saving
      .then(async () => {
        await post("/api/feedback", { id: call.span_id, name: MARK, value, note: reason });
        call.scores = [
          ...call.scores.filter((score) => score.name !== MARK),
          { name: MARK, value, reason },
        ];
        update();
        toast(`Marked as ${value ? "good" : "bad"}.`);
      })
      .catch((error) => toast(error.message));
  }

  update();
  return h("div.mark", h("div.actions", choices, saveNote), note, hint);
}
