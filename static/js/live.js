// Keeps the page's socket honest.
import { steadily } from "./aiming.js";

(() => {
  const indicator = document.getElementById("connection");
  if (!indicator) return;

  // The server sends something every few seconds. A socket can die without closing, so silence is the signal.
  const SILENCE = 7000;
  const OFFLINE = 30000;
  const RETRY = 3000;
  const SIGNED_OUT = 4401;
  let heard = Date.now();
  let tried = Date.now();
  let socket, wrapper;

  function show(state) {
    if (indicator.dataset.state === state) return;
    steadily(() => {
      indicator.dataset.state = state;
      document.getElementById("stale").hidden = state === "live" || state === "signed-out";
      document.getElementById("signed-out").hidden = state !== "signed-out";
    });
  }

  htmx.createWebSocket = (url) => {
    tried = Date.now();
    socket = new WebSocket(url);
    socket.addEventListener("close", ({ target, code }) => {
      if (target === socket && code === SIGNED_OUT) show("signed-out");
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
    if (indicator.dataset.state === "signed-out" || !socket) return;
    if (silence < SILENCE && socket.readyState <= WebSocket.OPEN) return;
    show(silence > OFFLINE || !navigator.onLine ? "offline" : "reconnecting");
    if (Date.now() - tried > (socket.readyState === WebSocket.CLOSED ? RETRY / 3 : RETRY * 2)) {
      socket.close();
      wrapper?.reconnect();
    }
  }, 500);

  indicator.addEventListener("htmx:wsAfterMessage", () => {
    heard = Date.now();
    show("live");
  });
})();
