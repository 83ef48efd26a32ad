// Reorder the backlog's cards by dragging, with their arrow buttons, or with Alt and an arrow key.
(() => {
  const CARD = ".card[data-move]";
  // An update that left the server before a move may still arrive this many milliseconds after it, and must not undo it.
  const IN_FLIGHT = 1000;
  const recent = new Set();
  let dragged = null;

  function place({ card, side, neighbour }) {
    if (!card.isConnected || card.parentNode !== neighbour.parentNode) return;
    const focused = document.activeElement;
    if (side === "above") neighbour.before(card);
    else neighbour.after(card);
    focused.focus();
  }

  // The card moves at once, so that several presses in a row each start from where the last one left it.
  let sent = Promise.resolve();
  function move(card, side, neighbour) {
    const made = { card, side, neighbour };
    place(made);
    recent.add(made);
    const values = { [side]: neighbour.dataset.id };
    sent = sent
      .then(() => htmx.ajax("POST", card.dataset.move, { source: card, values, swap: "none" }))
      .catch(() => {})
      .then(() => void setTimeout(() => recent.delete(made), IN_FLIGHT));
  }

  document.addEventListener("region:updated", () => recent.forEach(place));

  function step(card, by) {
    const neighbour = by < 0 ? card.previousElementSibling : card.nextElementSibling;
    if (neighbour?.matches(CARD)) move(card, by < 0 ? "above" : "below", neighbour);
  }

  function target(event) {
    const card = event.target.closest?.(CARD);
    if (!dragged || !card || card === dragged || card.parentNode !== dragged.parentNode) return null;
    const { top, height } = card.getBoundingClientRect();
    return { card, side: event.clientY < top + height / 2 ? "above" : "below" };
  }

  function unmark() {
    for (const card of document.querySelectorAll("[data-drop]")) delete card.dataset.drop;
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest(`${CARD} [data-step]`);
    if (button) step(button.closest(CARD), Number(button.dataset.step));
  });
  document.addEventListener("keydown", (event) => {
    const by = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const card = by && event.target.closest(CARD);
    if (!card) return;
    event.preventDefault();
    step(card, by);
  });
  document.addEventListener("dragstart", (event) => {
    dragged = event.target.closest?.(CARD);
    if (dragged) event.dataTransfer.setData("text/plain", dragged.querySelector("a").textContent);
  });
  document.addEventListener("dragover", (event) => {
    unmark();
    const over = target(event);
    if (!over) return;
    event.preventDefault();
    over.card.dataset.drop = over.side;
  });
  document.addEventListener("drop", (event) => {
    const over = target(event);
    if (!over) return;
    event.preventDefault();
    move(dragged, over.side, over.card);
  });
  document.addEventListener("dragend", () => {
    dragged = null;
    unmark();
  });
})();
