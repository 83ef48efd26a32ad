// Shows a refusal where the person is looking: a line about a field beside that field, the rest by the control.
import { notify, withLinks } from "./notices.js";

let faults = 0;

function slotOf(element) {
  const control = element.closest("[data-control]");
  return [...(control?.querySelectorAll(".refusal:not([data-field-fault])") ?? [])].find(
    (each) => each.closest("[data-control]") === control,
  );
}

function labelOf(field) {
  const label = field.closest("fieldset")?.querySelector("legend") ?? null;
  const source = field.type === "checkbox" && label ? label : field.labels[0];
  const words = [...(source?.childNodes ?? [])].filter(({ nodeType }) => nodeType === Node.TEXT_NODE);
  return words.map(({ data }) => data).join("").trim() || field.ariaLabel || field.name;
}

function fieldCalled(form, name) {
  const fields = [...(form?.querySelectorAll(":is(input, select, textarea)[name]:not([type=hidden])") ?? [])];
  // A form is flat where its schema is nested, so a field has the whole path or one of its parts as its name.
  const named = [name, ...name.split(".").reverse()].map((each) => fields.find((field) => field.name === each));
  return named.find(Boolean) ?? fields.find((field) => labelOf(field) === name);
}

function showBeside(field, words, links) {
  const fault = Object.assign(document.createElement("p"), { className: "refusal", id: `fault-${++faults}` });
  // A label may go on to explain itself, as in "Options, separated by commas".
  fault.append(...withLinks(`${labelOf(field).split(/[,:]| \(/)[0]}: ${words}`, links));
  fault.role = "alert";
  fault.dataset.fieldFault = field.name;
  field.closest("details")?.setAttribute("open", "");
  // The fault stands inside the label, and must not become part of the field's name.
  if (field.type !== "checkbox") field.ariaLabel ??= labelOf(field);
  field.ariaInvalid = true;
  field.setAttribute("aria-errormessage", fault.id);
  const group = field.type === "checkbox" && field.closest("fieldset");
  if (group || field.closest("label")) (group || field.closest("label")).append(fault);
  else (field.closest(".row") ?? field).after(fault);
}

export function clearRefusal(element) {
  slotOf(element)?.replaceChildren();
  for (const fault of element.closest("form")?.querySelectorAll("[data-field-fault]") ?? []) fault.remove();
  for (const field of element.closest("form")?.querySelectorAll("[aria-invalid]") ?? []) field.ariaInvalid = null;
}

// Returns the fields that it names.
export function showRefusal(element, { text, fields: paths = [], links = [] }) {
  if (element.matches("[data-quiet]")) return [];
  const fields = [];
  const lines = text.split("\n");
  const rest = lines.filter((line, index) => {
    const [, name, words] = line.match(/^([^:]{1,200}): (.+)/) ?? [];
    const field = name && element.isConnected && fieldCalled(element.closest("form"), paths[index] ?? name);
    if (!field || (!field.checkVisibility() && !field.closest("details"))) return true;
    // A fault inside a field of JSON names its key.
    const key = paths[index]?.split(`${field.name}.`)[1]?.match(/^\D.*/);
    if (!fields.includes(field)) showBeside(field, key ? `“${key[0]}”: ${words}` : words, lines.length === 1 ? links : []);
    fields.push(field);
  });
  const slot = element.isConnected && slotOf(element);
  if (slot) slot.replaceChildren(...(rest.length ? withLinks(rest.join("\n"), links) : []));
  else if (rest.length) notify({ text: rest.join("\n"), links, refused: true });
  fields[0]?.focus();
  return fields;
}
