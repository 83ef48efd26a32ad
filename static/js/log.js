// Shows one step's log as it grows. Entries are only ever added, so the reader keeps her place and her selection.
const EVERY = 1000;
// A step's last entries may arrive after it has ended, so its log is still asked for, but rarely.
const IDLE_EVERY = 10000;
const MOST_SHOWN = 1000;
const [view, list, earlier] = ["view", "entries", "earlier"].map((name) => document.getElementById(`log-${name}`));
let shown = {};
let chosen = false;
let turn = Promise.resolve();

const buttons = () => [...document.querySelectorAll("[data-log]")];
const atEnd = () => view.scrollHeight - view.scrollTop - view.clientHeight < 8;
// Each change starts from what the last one left. The page's own indicator says when the server is away.
const inTurn = (change) => (turn = turn.then(change).catch(() => {}));

async function fetched(url, query = {}) {
  const reply = await fetch(`${url}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(IDLE_EVERY) });
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("ol");
  for (const time of page.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleTimeString([], { hourCycle: "h23" });
  }
  for (const text of page.querySelectorAll("[data-kind=edit] > div")) text.replaceChildren(...coloured(text.textContent));
  return page;
}

const coloured = (edit) =>
  edit.split(/(?<=\n)/).map((textContent) => {
    const className = { "+": "ok", "-": "bad" }[textContent[0]] ?? "";
    return Object.assign(document.createElement("span"), { textContent, className });
  });

function markAttempts() {
  let attempt = "1";
  for (const { dataset } of list.children) {
    if (dataset.attempt === attempt) delete dataset.heading;
    else dataset.heading = `Attempt ${(attempt = dataset.attempt)}`;
  }
}

function markButtons() {
  for (const button of buttons()) button.ariaPressed = button.dataset.log === shown.url;
}

async function open(url) {
  const page = await fetched(url);
  shown = { url, erasures: page.dataset.erasures, asked: Date.now() };
  list.replaceChildren(...page.children);
  earlier.hidden = !page.dataset.next;
  markAttempts();
  markButtons();
  view.scrollTop = view.scrollHeight;
}

async function addNew() {
  const page = await fetched(shown.url, { after: list.lastElementChild?.dataset.position ?? 0 });
  if (page.dataset.erasures !== shown.erasures) return open(shown.url);
  const following = atEnd();
  // One who follows a log that has run ahead wants its end.
  if (following && page.dataset.next) return open(shown.url);
  shown.asked = page.dataset.next ? 0 : Date.now();
  list.append(...page.children);
  while (following && list.children.length > MOST_SHOWN) {
    list.firstElementChild.remove();
    earlier.hidden = false;
  }
  markAttempts();
  if (following) view.scrollTop = view.scrollHeight;
}

async function addEarlier() {
  const page = await fetched(shown.url, { before: list.firstElementChild.dataset.position });
  const fromEnd = view.scrollHeight - view.scrollTop;
  list.prepend(...page.children);
  earlier.hidden = !page.dataset.next;
  markAttempts();
  view.scrollTop = view.scrollHeight - fromEnd;
}

// Until she picks a step, the log moves on to the next that runs, unless she is reading or writing about this one.
async function look() {
  const button = buttons().find(({ dataset }) => dataset.log === shown.url);
  const running = buttons().filter(({ dataset }) => dataset.status === "running");
  const engaged = chosen || !atEnd() || document.querySelector("#log-note [name=text]")?.value;
  const next = running[0] ?? buttons().at(-1);
  if (next && (!button || (!engaged && running.length && !running.includes(button)))) return open(next.dataset.log);
  if (!button) return;
  const changed = shown.status !== (shown.status = button.dataset.status);
  if (changed || running.includes(button) || Date.now() - shown.asked > IDLE_EVERY) await addNew();
}

async function keepLooking() {
  if (!document.hidden) await inTurn(look);
  setTimeout(keepLooking, EVERY);
}

document.getElementById("log").addEventListener("click", ({ target }) => {
  const url = target.closest("[data-log]")?.dataset.log;
  if (url) chosen = true;
  if (url) inTurn(() => open(url));
  else if (target === earlier) inTurn(addEarlier);
});
// A live update draws the buttons afresh.
for (const name of ["htmx:wsAfterMessage", "region:updated"]) document.addEventListener(name, markButtons);
keepLooking();
