// A click on a line's number starts a comment on that line. All of them are one text, which is what Send back takes.
// Every form that sends a run back posts to the same address, so they all hold that text as one draft.
document.addEventListener("click", ({ target }) => {
  const number = target.closest(".diff i button");
  const field = document.getElementById("comments")?.elements.text;
  if (!number || !field) return;
  const place = `${number.closest("[data-path]").dataset.path}:${number.value}: `;
  // A place that nothing was written about gives way to the new one.
  const written = field.value.replace(/(^|\n)[^\n]*:\d+( \(removed\))?: $/, "").trimEnd();
  field.value = written ? `${written}\n${place}` : place;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus({ preventScroll: true });
  field.scrollTop = field.scrollHeight;
});
