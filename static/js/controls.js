// Dialogs, filters and copy buttons.
(() => {
  const on = (name, handle) => document.addEventListener(name, handle);

  on("click", ({ target }) => document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal());
  document.querySelector("dialog[data-open]")?.showModal();

  // A link to a dialog opens it, and a link to a form's panel puts the cursor in it.
  function followFragment() {
    const target = document.getElementById(location.hash.slice(1));
    if (!target?.matches("dialog")) return target?.querySelector(":scope > form .field")?.focus();
    target.showModal();
    history.replaceState(null, "", location.pathname + location.search);
  }
  followFragment();
  addEventListener("hashchange", followFragment);

  on("click", async ({ target }) => {
    const button = target.closest("[data-copies]");
    if (!button) return;
    const source = button.previousElementSibling;
    const label = button.querySelector("span");
    getSelection().selectAllChildren(source);
    // Browsers offer the clipboard only on localhost and over HTTPS.
    const copied = await navigator.clipboard?.writeText(source.textContent).then(
      () => true,
      () => false,
    );
    label.textContent = copied ? "Copied" : "Press Ctrl-C";
    setTimeout(() => (label.textContent = "Copy"), 3000);
  });
  on(
    "click",
    ({ target }) => target.closest(".switcher") || document.querySelector(".switcher")?.removeAttribute("open"),
  );
  on("change", ({ target }) => target.matches("[data-submits]") && target.form.requestSubmit());
  on("input", ({ target }) => target.form?.querySelector("[data-fades]")?.replaceChildren());
  // These forms only hold a reason for their buttons, and Enter must not choose one.
  on("submit", (event) => event.target.matches("[data-inert]") && event.preventDefault());

  // Opening or closing an entry loads the page again, and the list should stay where it was.
  const scroller = document.querySelector("main.with-drawer > .stack") ?? document.querySelector("main");
  const place = new URL(location);
  place.searchParams.delete("entry");
  if (sessionStorage.place === place.href && !location.hash) scroller.scrollTop = Number(sessionStorage.scroll);
  addEventListener("pagehide", () => Object.assign(sessionStorage, { place: place.href, scroll: scroller.scrollTop }));
})();
