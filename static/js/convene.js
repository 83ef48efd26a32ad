// The Convene form: the fields of the chosen flow, the kind of question, dropped files, and a preview of the seats.
const form = document.getElementById("run-form");
const ASKS_OPENLY = /^\s*(what|where|which|how|why|who|when)\b/i;

function showFields() {
  for (const field of form.querySelectorAll("[data-for]")) {
    field.hidden = !field.dataset.for.split(" ").includes(form.elements.flow.value);
  }
}

// Until the person chooses, the kind follows what she has typed. Listing options always makes it a choice.
let kindChosen = false;
function suggestKind({ name }) {
  const { objective, options, open } = form.elements;
  if (name === "open") kindChosen = true;
  else if (name === "options" && options.value.trim()) open.value = "false";
  else if (name === "objective" && !kindChosen) open.value = String(ASKS_OPENLY.test(objective.value) && !options.value);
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

function chip(file) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "btn quiet" });
  button.textContent = `${file.name} ×`;
  button.setAttribute("aria-label", `Remove ${file.name}`);
  button.addEventListener("click", () => attach(files.filter((other) => other !== file)));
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
    const onlyText = ["objective", "diff"].includes(target.name) && kind === form.elements.open.value;
    if (!onlyText) htmx.trigger("#convene-preview", "preview");
  });
  for (const name of ["dragover", "drop"]) {
    form.closest("dialog").addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (name === "drop") attach([...files, ...event.dataTransfer.files]);
    });
  }
}
