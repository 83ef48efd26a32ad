// Dialogs, filters, and refusals shown beside the control that caused them.
(() => {
  const on = (name, handle) => document.addEventListener(name, handle);

  function showRefusal(element, text) {
    const control = element.closest("[data-control]");
    const slot = [...(control?.querySelectorAll(".refusal") ?? [])].find(
      (each) => each.closest("[data-control]") === control,
    );
    if (slot) slot.textContent = text;
  }

  on("htmx:beforeRequest", (event) => showRefusal(event.detail.elt, ""));
  on("htmx:afterRequest", ({ detail: { elt, xhr, successful } }) => {
    if (successful) {
      if (elt.matches("[data-resets]")) elt.reset();
    } else if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
      showRefusal(elt, xhr.responseText);
    } else {
      const cause = xhr.status ? `The server answered ${xhr.status}` : "The server did not answer";
      showRefusal(elt, `${cause}, so this may not have happened. Reload the page and check.`);
    }
  });

  on("click", ({ target }) => document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal());
  document.querySelector("dialog[data-open]")?.showModal();
  on("change", ({ target }) => target.matches("[data-submits]") && target.form.requestSubmit());
  on("input", ({ target }) => target.form?.querySelector("[data-fades]")?.replaceChildren());
  // These forms only hold a reason for their buttons, and Enter must not choose one.
  on("submit", (event) => event.target.matches("[data-inert]") && event.preventDefault());

  // Opening or closing an entry loads the page again, and the list should stay where it was.
  const scroller = document.querySelector("main.with-drawer > .stack") ?? document.querySelector("main");
  const place = new URL(location);
  place.searchParams.delete("entry");
  if (sessionStorage.place === place.href) scroller.scrollTop = Number(sessionStorage.scroll);
  addEventListener("pagehide", () => Object.assign(sessionStorage, { place: place.href, scroll: scroller.scrollTop }));
})();
