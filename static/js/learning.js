// The whole drop zone takes files, and not only its file field. Dropped files are previewed at once.
import { refusesFolder } from "./files.js";

const zone = document.querySelector(".drop-zone");
const field = zone.querySelector("input");

zone.addEventListener("dragover", (event) => {
  event.preventDefault();
  zone.classList.add("over");
});
zone.addEventListener("dragleave", () => zone.classList.remove("over"));
zone.addEventListener("drop", (event) => {
  event.preventDefault();
  zone.classList.remove("over");
  if (refusesFolder(event, field.form, "Drop the files in it, or run “hivecenter learn” on the folder.")) return;
  field.files = event.dataTransfer.files;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.form.elements.preview.click(); // htmx knows a form's button only by its click.
});
