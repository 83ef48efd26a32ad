// Every action goes out once, with what the person had been shown, and its answer is put where they will see it.
import { isSettling, seenFor, settle, shownSeq } from "./aiming.js";
import { forgetAll, override, sending, shownValues } from "./drafts.js";
import { withdrawChangedFiles } from "./files.js";
import { acting } from "./holding.js";
import { notify } from "./notices.js";
import { clearRefusal, showRefusal } from "./refusals.js";

const LEAVING = 10000;
const underWay = new WeakSet();
// A key lasts until its request is answered, so that trying again after a timeout cannot do the thing twice.
const keys = new WeakMap();

const on = (name, handle) => document.addEventListener(name, handle);
const isAction = ({ verb, triggeringEvent }) => verb === "post" && ["click", "submit"].includes(triggeringEvent?.type);
const buttonsOf = (element) => (element.matches("form") ? element.querySelectorAll("button:not([type=button])") : [element]);

// The form whose fields an action saves. A button with an action of its own saves none of another action's form.
function savedForm(element) {
  const form = element.closest("form");
  return form === element || !form?.matches("[hx-post]") ? form : null;
}

on("htmx:confirm", (event) => isAction(event.detail) && underWay.has(event.detail.elt) && event.preventDefault());
on("input", ({ target }) => keys.delete(target.form));
on("htmx:afterSwap", ({ target }) => target.closest("dialog") && (target.dataset.seen = shownSeq()));

on("htmx:configRequest", ({ detail }) => {
  if (!isAction(detail)) return;
  const { elt, headers, path, triggeringEvent } = detail;
  if (!keys.has(elt)) keys.set(elt, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const choice = [...buttonsOf(elt)].indexOf(triggeringEvent.submitter ?? elt);
  headers["Idempotency-Key"] = `${keys.get(elt)} ${choice} ${encodeURI(path).slice(-180)}`;
  headers["Hivecenter-Seen"] = seenFor(elt);
  if (savedForm(elt)) detail.parameters._shown = JSON.stringify(shownValues(savedForm(elt)));
});

function refusalIn(xhr) {
  if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
    return { text: xhr.responseText, ...JSON.parse(xhr.getResponseHeader("Hivecenter-Parts")) };
  }
  if (xhr.status === 413) return { text: "Nothing was done, because that is too large to send. Choose fewer or smaller files." };
  if (!xhr.status) return { text: "The server did not answer, so this may not have happened. You can try again." };
  return { text: `The server answered ${xhr.status}, so this may not have happened. Reload the page and check.` };
}

function follow(element, xhr) {
  const form = savedForm(element);
  const saved = form && sending(form, { resets: Boolean(form.matches("[data-resets]") || form.closest(".region")) });
  const answered = acting(element);
  underWay.add(element);
  return () => {
    const seq = Number(xhr.getResponseHeader("Hivecenter-Seq") ?? 0);
    const code = xhr.getResponseHeader("Hivecenter-Refusal");
    const notice = xhr.getResponseHeader("Hivecenter-Notice");
    underWay.delete(element);
    if (xhr.status && xhr.status < 500) keys.delete(element);
    if (xhr.status >= 200 && xhr.status < 300) {
      saved?.();
      if (element.matches("[data-signs-out]")) forgetAll();
      answered(seq);
      const wait = xhr.getResponseHeader("HX-Redirect") ? LEAVING : undefined;
      for (const button of buttonsOf(element)) if (wait || !isSettling(button)) settle(button, "sent", wait);
      if (notice) notify({ ...JSON.parse(notice), seen: seq });
      return;
    }
    answered(xhr.status === 409 ? seq : undefined);
    if (code === "changed_since_shown") {
      // The item may be about to leave the page, so this stands apart from it. It has now been seen.
      if (element.closest("[data-seen]")) element.closest("[data-seen]").dataset.seen = seq;
      if (!element.closest("dialog")) return notify({ ...refusalIn(xhr), refused: true });
    }
    const fields = showRefusal(element, refusalIn(xhr));
    if (code === "edit_conflict") fields.forEach(override);
  };
}

on("htmx:beforeRequest", ({ detail: { elt, xhr, requestConfig } }) => {
  if (isAction(requestConfig) || !elt.closest("form[hx-post]")) clearRefusal(elt);
  if (isAction(requestConfig)) {
    // This comes before htmx swaps the reply in, and is heard even if an update has removed the element.
    const finish = follow(elt, xhr);
    xhr.addEventListener("readystatechange", () => xhr.readyState === xhr.DONE && finish());
    return;
  }
  // A request that a newer one replaced has not failed, and is not among these.
  for (const name of ["load", "error", "timeout"]) {
    xhr.addEventListener(name, () => (xhr.status && xhr.status < 400) || showRefusal(elt, refusalIn(xhr)));
  }
});

on("htmx:sendError", ({ detail: { elt } }) => withdrawChangedFiles(elt));

on("htmx:afterRequest", ({ detail: { elt, successful } }) => {
  if (!successful) return;
  if (elt.matches("[data-closes]")) elt.closest("dialog").close();
  document.getElementById(elt.dataset.shows)?.showModal();
});
