// The Convene form: the fields of the chosen flow, the kind of question, dropped files, and a preview of the seats.
import { refusesFolder } from "./files.js";

const form = document.getElementById("run-form");
const ASKS_OPENLY = /^\s*(what|where|which|how|why|who|when)\b/i;

function showFields() {
  for (const field of form.querySelectorAll("[data-for]")) {
    field.hidden = !field.dataset.for.split(" ").includes(form.elements.flow.value);
  }
}

// Until the person chooses, the kind follows what she has typed. Listed options make it a choice.
const suggestedKind = ({ objective, options }) => String(ASKS_OPENLY.test(objective.value) && !options.value.trim());
let kindChosen = Boolean(form) && form.elements.open.value !== suggestedKind(form.elements);
function suggestKind({ name }) {
  if (name === "open") kindChosen = true;
  else if (name === "objective" && !kindChosen) form.elements.open.value = suggestedKind(form.elements);
}

// Seating models alone needs a model, so ticking it chooses one, and choosing none unticks it.
function matchModels({ name }) {
  const { model, models_alone: alone } = form.elements;
  if (!alone?.checked || model.value || form.querySelector("[name=models]:checked")) return;
  if (name === "models_alone") model.selectedIndex = 1;
  else alone.checked = false;
}

// A file input forgets what it held when more is chosen, so the list is kept here.
let files = [];
function attach(wanted) {
  files = [...new Map(wanted.map((file) => [file.name, file])).values()];
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  form.elements.files.files = transfer.files;
  document.getElementById("chosen-files").replaceChildren(...files.map(chip));
}

// The form hears of it as it does of files that were chosen in the field.
function change(wanted) {
  attach(wanted);
  form.elements.files.dispatchEvent(new Event("input", { bubbles: true }));
}

function chip(file) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "btn quiet" });
  button.textContent = `${file.name} ×`;
  button.setAttribute("aria-label", `Remove ${file.name}`);
  button.addEventListener("click", () => change(files.filter((other) => other !== file)));
  const item = document.createElement("li");
  item.append(button);
  return item;
}

if (form) {
  showFields();
  form.addEventListener("input", ({ target }) => {
    if (target.name === "files") return attach([...files, ...target.files]);
    const kind = form.elements.open.value;
    showFields();
    suggestKind(target);
    matchModels(target);
    const onlyText = ["objective", "diff"].includes(target.name) && kind === form.elements.open.value;
    if (!onlyText) htmx.trigger("#convene-preview", "preview");
  });
  form.elements.files.addEventListener("files:withdrawn", ({ target }) => attach([...target.files]));
  document.addEventListener("draft:discarded", () => {
    kindChosen = false;
    attach([]);
    showFields();
    htmx.trigger("#convene-preview", "preview");
  });
  for (const name of ["dragover", "drop"]) {
    form.closest("dialog").addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (name === "drop" && !refusesFolder(event, form, "Drop the files in it.")) change([...files, ...event.dataTransfer.files]);
    });
  }
}
