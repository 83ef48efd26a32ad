// What the person has typed stays until it is saved or discarded: through live updates, reloads and other pages.
const FIELDS = ":is(textarea, select, input)[name]:not([type=hidden], [type=password], [type=file])";
const FILES = "input[type=file][name]";
// A file field's draft holds only the names of its files, because a page cannot choose them again.
const drafts = new Map(JSON.parse(sessionStorage.drafts ?? "[]"));

const save = () => (sessionStorage.drafts = JSON.stringify([...drafts]));
const isBox = (field) => field.type === "checkbox" || field.type === "radio";
const valueOf = (field) => (isBox(field) ? field.checked : field.value);
const posts = (form) => form?.matches("[hx-post], :has([hx-post])");
const fieldsIn = (root) => [...root.querySelectorAll(FIELDS)].filter((field) => posts(field.form));

function storedValue(field) {
  if (isBox(field)) return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

// A field is known by where its form posts to and by its name, so it is found again after its elements are replaced.
function keyOf(field) {
  const { form, name } = field;
  const place = form.getAttribute("hx-post") ?? `${location.pathname}#${field.closest("[id]")?.id}`;
  const hidden = [...form.querySelectorAll("[type=hidden]:not([name=csrfmiddlewaretoken])")].map(({ value }) => value);
  const namesakes = [...form.elements].filter((other) => other.name === name);
  return JSON.stringify([place, hidden, name, isBox(field) ? field.value : namesakes.indexOf(field)]);
}

export const isDraft = (node) => drafts.size > 0 && node.matches?.(FIELDS) && posts(node.form) && drafts.has(keyOf(node));
export const isSameField = (old, fresh) => posts(fresh.form) && keyOf(old) === keyOf(fresh);
export const draftsIn = (root) => (drafts.size ? fieldsIn(root).filter(isDraft) : []);

// Two forms that post to the same address share their drafts, so each shows what it would send.
function mirror(field) {
  const address = field.form.getAttribute("hx-post");
  const twins = [...document.forms].filter((form) => address && form !== field.form && form.getAttribute("hx-post") === address);
  for (const other of twins.flatMap(fieldsIn)) if (!isBox(other) && isSameField(field, other)) other.value = field.value;
}

function rememberFiles(field, names = [...field.files].map(({ name }) => name)) {
  if (names.length) drafts.set(keyOf(field), { names });
  else drafts.delete(keyOf(field));
  for (const note of field.form.querySelectorAll("[data-lost]")) note.remove();
}

function remember({ target }) {
  if (!target.matches(`${FIELDS}, ${FILES}`) || !posts(target.form)) return;
  if (target.matches(FILES)) rememberFiles(target);
  else mirror(target);
  // One field can change others, which hear nothing of it: a radio button does, and so may the page's scripts.
  for (const field of fieldsIn(target.form)) {
    if (field.name !== target.name && valueOf(field) === (drafts.get(keyOf(field))?.value ?? storedValue(field))) continue;
    const key = keyOf(field);
    const draft = { shown: storedValue(field), ...drafts.get(key), value: valueOf(field) };
    if (draft.value === draft.shown && draft.value === storedValue(field)) drafts.delete(key);
    else drafts.set(key, draft);
  }
  save();
}

// For the server, which saves only the fields that differ from these.
export function shownValues(form) {
  const values = {};
  for (const field of fieldsIn(form).filter(({ disabled }) => !disabled)) {
    const { shown, overrides } = drafts.get(keyOf(field)) ?? { shown: storedValue(field) };
    if (overrides || values[field.name] === null) values[field.name] = null;
    else (values[field.name] ??= []).push(...(isBox(field) ? (shown ? [field.value] : []) : [shown ?? ""]));
  }
  return values;
}

// The person has been shown another's change to this field, so saving again replaces it.
export function override(field) {
  for (const each of draftsIn(field.form)) if (each.name === field.name) drafts.get(keyOf(each)).overrides = true;
  save();
}

// Returns what to call once the form has been saved. Whatever is typed while it is under way remains a draft.
export function sending(form, { resets }) {
  const sent = fieldsIn(form).map((field) => [field, keyOf(field), valueOf(field)]);
  return () => {
    const later = sent.filter(([, key, value]) => drafts.has(key) && drafts.get(key).value !== value);
    for (const each of sent) {
      const [field, key, value] = each;
      if (!later.includes(each)) drafts.delete(key);
      if (resets) continue;
      if (drafts.has(key)) drafts.get(key).shown = value;
      if (isBox(field)) field.defaultChecked = value;
      else if (!field.options) field.defaultValue = value;
      else for (const option of field.options) option.defaultSelected = option.value === value;
    }
    for (const field of form.querySelectorAll(FILES)) rememberFiles(field, []);
    if (resets) form.reset();
    if (resets) fieldsIn(form).forEach(mirror);
    form.querySelector("[data-kept]")?.remove();
    restore(form);
    save();
  };
}

let notes = 0;
export function sayKept(form) {
  if (form.querySelector("[data-kept]")) return;
  const note = document.getElementById("kept").content.firstElementChild.cloneNode(true);
  form.append(Object.assign(note, { id: `kept-${++notes}` }));
}

// Returns the fields that had lost their draft.
export function restore(root) {
  const emptied = draftsIn(root).filter((field) => valueOf(field) !== drafts.get(keyOf(field)).value);
  for (const field of emptied) field[isBox(field) ? "checked" : "value"] = drafts.get(keyOf(field)).value;
  return emptied;
}

export function bringBack(root) {
  for (const field of restore(root)) {
    sayKept(field.form);
    field.closest("details")?.setAttribute("open", "");
  }
  for (const field of root.querySelectorAll(FILES)) sayLost(field);
}

// It is said beside the field, and again in the note that says what is kept.
function sayLost(field) {
  const names = posts(field.form) && !field.files.length && drafts.get(keyOf(field))?.names;
  if (!names || field.form.querySelector("[data-lost]")) return;
  const note = Object.assign(document.createElement("span"), { className: "wide sm you" });
  note.textContent = `Files are not kept. Choose ${new Intl.ListFormat("en").format(names)} again.`;
  note.dataset.lost = "";
  field.closest("label").after(note);
  field.form.querySelector("[data-kept] [data-discards]")?.before(note.cloneNode(true));
}

export function forgetAll() {
  drafts.clear();
  save();
}

document.addEventListener("input", remember);
document.addEventListener("htmx:afterSwap", ({ target }) => bringBack(target));
document.addEventListener("click", ({ target }) => {
  const form = target.closest("[data-discards]")?.form;
  if (!form) return;
  sending(form, { resets: true })();
  document.dispatchEvent(new Event("draft:discarded"));
});
bringBack(document);
