// Counts what needs the person in the tab's title, and tells them when more comes while they look elsewhere.
(() => {
  const indicator = document.getElementById("connection");
  if (!indicator) return;
  const { hive } = indicator.dataset;
  const [section] = document.title.split(" · ");
  const name = () => document.querySelector(".switcher").dataset.title;
  const offer = document.getElementById("notify");
  const permission = () => window.Notification?.permission;
  const needs = () => Number(document.querySelector("#region-badge [data-needs]")?.dataset.needs ?? 0);
  let known = needs();

  function notify(count) {
    const body = `${count} ${count === 1 ? "thing needs" : "things need"} you`;
    // The tag makes several tabs of one hive show one notification.
    new Notification(`Hivecenter: ${name()}`, { body, tag: hive, renotify: true }).onclick = () => {
      window.focus();
      // The page may hold a draft, so it is left only if the person then chooses to.
      document.querySelector("#region-badge").closest("a").focus();
    };
  }

  function update() {
    const count = needs();
    const grew = count > known;
    known = count;
    document.title = `${count ? `(${count}) ` : ""}${section} · ${name()} · Hivecenter`;
    if (grew && !document.hasFocus() && permission() === "granted") notify(count);
  }

  update();
  document.addEventListener("region:updated", update);

  offer.hidden = permission() !== "default";
  offer.addEventListener("click", async () => (offer.hidden = (await Notification.requestPermission()) !== "default"));
})();
