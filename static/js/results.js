// Whatever answers a click or a submitted form is scrolled into view: its refusal, or the part of the page that it fills.
const isAsked = ({ triggeringEvent }) => ["click", "submit"].includes(triggeringEvent?.type);
// The action's own update may come just after its answer and move it, unless the person has moved on.
const UPDATE_WITHIN = 3000;
let latest = null;

function reveal(result) {
  if (!result || result.matches("dialog")) return;
  // An element without a box of its own is where its content is.
  if (!result.getClientRects().length) return reveal(result.firstElementChild);
  // Of a result that is taller than the window, the start matters most.
  result.scrollIntoView({ block: result.offsetHeight > innerHeight * 0.8 ? "start" : "nearest" });
}

document.addEventListener("htmx:beforeRequest", ({ detail: { elt, target, xhr, requestConfig } }) => {
  if (!isAsked(requestConfig)) return;
  const control = elt.closest("[data-control]") ?? elt.closest("form");
  xhr.addEventListener("loadend", () => {
    const filled = xhr.status === 200 && elt.matches("[hx-target]") ? target : null;
    const result = !xhr.status || xhr.status >= 400 ? control?.querySelector(".refusal:not(:empty)") : filled;
    latest = { result, at: performance.now() };
    reveal(result);
  });
});

document.addEventListener("region:updated", () => latest?.at > performance.now() - UPDATE_WITHIN && reveal(latest.result));
for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, () => (latest = null), { passive: true });
