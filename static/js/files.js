// What a browser lets a person choose, and then cannot send.
import { showRefusal } from "./refusals.js";

export function refusesFolder(drop, form, advice) {
  const folder = [...drop.dataTransfer.items].map((item) => item.webkitGetAsEntry()).find((each) => each?.isDirectory);
  if (folder) showRefusal(form, { text: `${folder.name} is a folder. ${advice}` });
  return Boolean(folder);
}

// A file that has changed since it was chosen is reported as a failure of the network. It is taken out of its field.
export async function withdrawChangedFiles(form) {
  for (const field of form.querySelectorAll("input[type=file]")) {
    const [kept, changed] = [new DataTransfer(), []];
    for (const file of field.files) {
      await file.slice(0, 1).arrayBuffer().then(() => kept.items.add(file), () => changed.push(file.name));
    }
    if (!changed.length) continue;
    field.files = kept.files;
    field.dispatchEvent(new Event("files:withdrawn"));
    const lines = changed.map((name) => `${name} has changed or moved since you chose it, so nothing was sent. Choose it again.`);
    showRefusal(form, { text: lines.join("\n") });
  }
}
