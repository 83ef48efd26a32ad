// The whole drop zone takes files, and not only its file field. Dropped files are previewed at once.
import { showRefusal } from "./refusals.js";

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
  const folder = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).find((each) => each?.isDirectory);
  if (folder) {
    showRefusal(field.form, { text: `${folder.name} is a folder. Drop the files in it, or run “hivecenter learn” on the folder.` });
    return;
  }
  field.files = event.dataTransfer.files;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.form.elements.preview.click(); // htmx knows a form's button only by its click.
});

// A browser will not send a file that has changed since it was chosen, and reports that as a failure of the network.
field.form.addEventListener("htmx:sendError", async () => {
  for (const file of field.files) {
    try {
      await file.slice(0, 1).arrayBuffer();
    } catch {
      field.value = "";
      showRefusal(field.form, { text: `${file.name} has changed or moved since you chose it, so nothing was sent. Choose it again.` });
      return;
    }
  }
});
