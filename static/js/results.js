// Whatever answers a click or a submitted form is scrolled into view: its refusal, or the part of the page that it fills.
const isAsked = ({ triggeringEvent }) => ["click", "submit"].includes(triggeringEvent?.type);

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
    if (xhr.status === 200 && elt.matches("[hx-target]")) reveal(target);
    else if (!xhr.status || xhr.status >= 400) reveal(control?.querySelector(".refusal:not(:empty)"));
  });
});
