// Short messages at the foot of the window: what was done, how to undo it, or why nothing was.
const MOST = 3;
const SECONDS = 30;
const shelf = document.getElementById("notices");

export function withLinks(text, links) {
  const anchor = ({ title, address }) => Object.assign(document.createElement("a"), { className: "link", href: address, textContent: title });
  return [text, ...links.flatMap((link) => [" ", anchor(link)])];
}

export function notify({ text, links = [], undo, seen, refused = false }) {
  const notice = document.getElementById("notice").content.firstElementChild.cloneNode(true);
  notice.querySelector("p").append(...withLinks(text, links));
  notice.classList.toggle("refused", refused);
  notice.role = refused ? "alert" : "status";
  const button = notice.querySelector("[data-undoes]");
  if (undo) {
    button.setAttribute("hx-post", undo);
    button.dataset.seen = seen;
    button.addEventListener("htmx:afterRequest", ({ detail }) => detail.successful && notice.remove());
  } else button.remove();
  notice.querySelector("[data-dismisses]").addEventListener("click", () => notice.remove());
  // The newest goes on top, so that no Undo moves from where it was.
  shelf.prepend(notice);
  htmx.process(notice);
  shelf.children[MOST]?.remove();
  const timer = setInterval(() => {
    if (notice.matches(":hover, :focus-within")) return;
    notice.remove();
    clearInterval(timer);
  }, SECONDS * 1000);
}
