// Keeps the page's socket honest.
import { steadily } from "./aiming.js";

(() => {
  const indicator = document.getElementById("connection");
  if (!indicator) return;

  // The server sends something every few seconds. A socket can die without closing, so silence is the signal.
  const SILENCE = 7000;
  const OFFLINE = 30000;
  const RETRY = 3000;
  // The server closes the socket for good with these.
  const ENDINGS = { 4401: "signed-out", 4403: "removed" };
  const hasEnded = () => Object.values(ENDINGS).includes(indicator.dataset.state);
  let heard = Date.now();
  let tried = Date.now();
  let socket, wrapper;
  // A new password ends this socket's login, and the tab in which it was changed gets the browser another a moment later.
  const SIGN_IN_TRIES = 3;
  let refused = 0;

  function show(state) {
    if (indicator.dataset.state === state || hasEnded()) return;
    steadily(() => {
      indicator.dataset.state = state;
      document.getElementById("stale").hidden = state === "live" || hasEnded();
      for (const ending of Object.values(ENDINGS)) document.getElementById(ending).hidden = state !== ending;
    });
  }

  htmx.createWebSocket = (url) => {
    tried = Date.now();
    socket = new WebSocket(url);
    socket.addEventListener("close", ({ target, code }) => {
      if (target !== socket || !(code in ENDINGS)) return;
      if (ENDINGS[code] !== "signed-out" || ++refused === SIGN_IN_TRIES) show(ENDINGS[code]);
    });
    return socket;
  };
  // The extension retries after only some kinds of close, so all retries are made here.
  htmx.config.wsReconnectDelay = () => 2 ** 31 - 1;
  for (const name of ["htmx:wsOpen", "htmx:wsClose", "htmx:wsError"]) {
    indicator.addEventListener(
      name,
      ({ detail }) => (wrapper = detail.socketWrapper.publicInterface ?? detail.socketWrapper),
    );
  }

  setInterval(() => {
    const silence = Date.now() - heard;
    if (hasEnded() || !socket) return;
    if (silence < SILENCE && socket.readyState <= WebSocket.OPEN) return;
    show(silence > OFFLINE || !navigator.onLine ? "offline" : "reconnecting");
    if (Date.now() - tried > (socket.readyState === WebSocket.CLOSED ? RETRY / 3 : RETRY * 2)) {
      socket.close();
      wrapper?.reconnect();
    }
  }, 500);

  indicator.addEventListener("htmx:wsAfterMessage", () => {
    heard = Date.now();
    refused = 0;
    show("live");
  });

  // Not every control is in a region, so a new rank or an archived hive needs the whole page again. Drafts outlast that.
  const switcher = document.querySelector(".switcher").closest(".region");
  const powers = () => switcher.firstElementChild.dataset.powers;
  const loadedWith = powers();
  // A reload would cut off a request that waits for its answer, or the way to the page that the answer names.
  let requests = 0;
  let leaving = false;
  function reloadIfOutdated() {
    if (powers() === loadedWith || requests || leaving) return;
    leaving = true;
    location.reload();
  }
  document.addEventListener("region:updated", reloadIfOutdated);
  document.addEventListener("htmx:beforeSend", ({ detail: { xhr } }) => {
    requests++;
    xhr.addEventListener("loadend", () => {
      requests--;
      leaving ||= ["HX-Redirect", "HX-Refresh"].some((name) => xhr.getResponseHeader(name));
      reloadIfOutdated();
    });
  });
})();
