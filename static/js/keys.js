// The keyboard: moving through lists, search, help and the command palette.
(() => {
  const palette = document.getElementById("palette");
  if (!palette) return;
  const input = palette.querySelector("input");
  const ROWS = "main :is(.list, .feed) > li:not(.empty)";
  const FIELDS = "textarea, select, input:not([type=checkbox], [type=radio], [type=range])";

  function move(step) {
    const rows = [...document.querySelectorAll(ROWS)].filter((row) => row.checkVisibility());
    const index = rows.indexOf(document.activeElement.closest(ROWS));
    const row = rows[index < 0 ? 0 : index + step];
    if (!row) return;
    row.tabIndex = -1;
    row.focus();
  }

  function search() {
    const own = document.querySelector("main [role=search] input[name=q]");
    if (own) own.select();
    else palette.showModal();
  }

  const KEYS = {
    j: () => move(1),
    k: () => move(-1),
    "/": search,
    "?": () => document.getElementById("keys").showModal(),
  };

  function actionFor({ key, target, ctrlKey, metaKey, altKey }) {
    if (document.querySelector("dialog[open]")) return null;
    if (ctrlKey || metaKey) return key.toLowerCase() === "k" && (() => palette.showModal());
    // A field keeps the focus for a moment after its dialog has closed.
    if (target.matches(FIELDS) && target.checkVisibility()) return key === "Escape" && (() => target.blur());
    // Only a link or a disclosure: a stray Enter must not cast a vote.
    if (key === "Enter") return target.matches(ROWS) && (() => target.querySelector("a[href], summary")?.click());
    return !altKey && KEYS[key];
  }

  document.addEventListener("keydown", (event) => {
    const action = !event.isComposing && event.key && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });

  document.querySelector("[data-skips]").addEventListener("click", () => {
    const main = document.querySelector("main");
    main.tabIndex = -1;
    main.focus();
  });

  const options = () => [...palette.querySelectorAll("[role=option]")];
  let chosen = 0;
  let awaited = false;

  function choose(index) {
    const all = options();
    if (!all.length) return;
    chosen = (index + all.length) % all.length;
    all.forEach((option, position) => option.setAttribute("aria-selected", position === chosen));
    input.setAttribute("aria-activedescendant", all[chosen].id);
    all[chosen].scrollIntoView({ block: "nearest" });
  }

  // Enter may come before the answer to what was typed, and must not run what the older list showed.
  function run() {
    const option = options()[chosen];
    awaited = option?.dataset.for !== input.value.trim();
    if (!awaited) option.click();
  }

  input.addEventListener("keydown", (event) => {
    const action = { ArrowDown: () => choose(chosen + 1), ArrowUp: () => choose(chosen - 1), Enter: run }[event.key];
    awaited = false;
    if (!action || event.isComposing) return;
    event.preventDefault();
    action();
  });
  palette.addEventListener("htmx:afterSettle", () => {
    choose(0);
    if (awaited) run();
  });
  palette.addEventListener(
    "click",
    ({ target }) => (target === palette || target.closest("[href]")) && palette.close(),
  );
  // Heard here and not on the command, which a late answer to the typing may have replaced meanwhile.
  palette.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.successful && detail.requestConfig.verb === "post") palette.close();
  });
  palette.addEventListener("close", () => {
    input.value = "";
    input.removeAttribute("aria-activedescendant");
    awaited = false;
    palette.querySelector("[role=listbox]").replaceChildren();
  });
})();
