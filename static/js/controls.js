// Dialogs, the focus in editors, fields that follow one another, filters and copy buttons.
(() => {
  const on = (name, handle) => document.addEventListener(name, handle);

  const FIELDS = ":is(input, select, textarea):not([type=hidden], :disabled)";

  // Whatever opens an editor puts the cursor in it.
  function enter(editor, name) {
    const fields = [...(editor?.querySelectorAll(FIELDS) ?? [])].filter((field) => field.checkVisibility());
    const field = fields.find((each) => (name ? each.name === name : each.autofocus)) ?? fields[0];
    field?.focus();
    return field;
  }
  new MutationObserver((changes) => changes.forEach(({ target }) => target.matches("dialog[open]") && enter(target))).observe(document.body, {
    subtree: true,
    attributeFilter: ["open"],
  });
  on("htmx:afterSwap", ({ target, detail }) => {
    const { verb, triggeringEvent } = detail.requestConfig ?? {};
    if (verb === "get" && triggeringEvent?.type === "click") enter(target.querySelector(":scope > form"));
  });
  on("click", ({ target }) => {
    const details = target.closest("summary")?.parentElement;
    if (details && !details.open) setTimeout(() => enter(details.querySelector(":scope > form")));
  });

  on("click", ({ target }) => document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal());
  document.querySelector("dialog[data-open]")?.showModal();

  // A link opens a dialog, or leads into a form or its panel. One such as #budget:policy.daily_usd names the field.
  function followFragment() {
    const [id, name] = location.hash.slice(1).split(":");
    const target = document.getElementById(id);
    if (target?.matches("dialog")) target.showModal();
    else {
      const field = enter(target?.matches("form") ? target : target?.querySelector(":scope > form"), name);
      if (!field) return name && target?.scrollIntoView();
      field.scrollIntoView({ block: "center" });
    }
    // With the fragment in the address, the browser would take the focus away, and the link would work only once.
    history.replaceState(null, "", location.pathname + location.search);
  }
  const linked = Boolean(location.hash);
  followFragment();
  addEventListener("hashchange", followFragment);

  // These run before a draft is taken, so the draft holds what they set.
  on("input", ({ target }) => {
    const { output, open } = target.form?.elements ?? {};
    if (target.name === "provider" && output?.value) output.value = target.selectedOptions[0].dataset.output;
    if (target.name === "options" && open && target.value.trim()) open.value = "false";
  });

  // Time zones are offered with the browser's first. A list shows only what matches the text, so it has a button too.
  const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zoneOf = (offer) => offer.previousElementSibling.control;
  function offerZones() {
    for (const offer of document.querySelectorAll("[data-own-zone]")) {
      offer.firstElementChild.textContent ||= `Use mine: ${ownZone}`;
      offer.hidden = (zoneOf(offer).value || zoneOf(offer).placeholder) === ownZone;
      if (document.getElementById("time-zones")) continue;
      const list = document.body.appendChild(Object.assign(document.createElement("datalist"), { id: "time-zones" }));
      for (const zone of new Set([ownZone, "UTC", ...Intl.supportedValuesOf("timeZone")])) list.append(new Option("", zone));
    }
  }
  for (const name of ["DOMContentLoaded", "region:updated", "input"]) on(name, offerZones);
  on("click", ({ target }) => {
    const field = target.matches("[data-own-zone] > button") && zoneOf(target.parentElement);
    if (!field) return;
    field.value = ownZone;
    field.focus();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });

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
  if (sessionStorage.place === place.href && !linked) scroller.scrollTop = Number(sessionStorage.scroll);
  addEventListener("pagehide", () => Object.assign(sessionStorage, { place: place.href, scroll: scroller.scrollTop }));
})();
