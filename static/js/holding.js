// Brings live updates into the page, without moving the list that the person is on or taking away a form in use.
import { advanceTo, shownSeq, steadily, underPointer } from "./aiming.js";
import { bringBack, draftsIn, isDraft, isSameField, sayKept } from "./drafts.js";

const ROW = "main :is(ul, ol) > li[id]";
// For each region: what the server last sent, and what the page holds back of it.
const latest = new Map();
const held = new Map();
let arrived = [];
let reaching = 0;
let overtaken = false;
// The result of the person's own action is never held back.
let underWay = 0;
let awaitedSeq = 0;

const focused = () => document.querySelector(":focus-visible");
const listsInUse = () => [underPointer(), focused()].map((each) => each?.closest(ROW)?.parentElement).filter(Boolean);
const byId = (root, id) => root.querySelector(`#${CSS.escape(id)}`);

function counterpart(element, region, fresh) {
  if (element === region) return fresh;
  if (element.id) return byId(fresh, element.id);
  const anchor = element.parentElement.closest("[id]");
  const alike = (root) => [...root.querySelectorAll(element.localName)].filter((each) => each.className === element.className);
  const freshAnchor = counterpart(anchor, region, fresh);
  return freshAnchor && alike(freshAnchor)[alike(anchor).indexOf(element)];
}

// A stand-in tells the morph to leave the element as it is. Its controls go on carrying what they showed.
function standIn(element) {
  const copy = element.cloneNode(true);
  copy.dataset.seen ??= shownSeq();
  copy.dataset.gone = "";
  return copy;
}

// The rows keep their order and their places, and new ones wait at the end. Returns how many those are, if it holds.
function keepRows(list, freshList, fresh) {
  const rows = (parent) => [...parent.children].filter(({ id }) => id);
  const wanted = rows(freshList).map(({ id }) => id);
  const inUse = (row) => row.contains(underPointer()) || row.contains(focused());
  const kept = rows(list).filter((row) => wanted.includes(row.id) || !row.matches("[data-came]") || inUse(row));
  const placed = kept.map((row) => {
    if (!wanted.includes(row.id)) byId(fresh, row.id)?.remove();
    const next = byId(freshList, row.id) ?? standIn(row);
    next.toggleAttribute("data-came", row.matches("[data-came]"));
    return next;
  });
  const came = rows(freshList).filter((row) => !placed.includes(row));
  freshList.querySelector(":scope > .empty")?.remove();
  freshList.prepend(...placed, ...came);
  const holds = rows(freshList).some(({ id }, index) => id !== wanted[index]);
  for (const row of holds ? came : placed) row.toggleAttribute("data-came", holds);
  return holds ? freshList.querySelectorAll("[data-came]").length : null;
}

// A form that holds a draft stays, even though what it is about has moved on.
function keepDrafts(region, fresh) {
  for (const field of draftsIn(region)) {
    if (draftsIn(fresh).some((other) => isSameField(field, other))) continue;
    let block = field.form;
    for (let above = block; above !== region; above = above.parentElement) {
      if (above.id && !byId(fresh, above.id)) block = above;
    }
    block.id ||= `draft-${Math.random().toString(36).slice(2)}`;
    const parent = counterpart(block.parentElement, region, fresh) ?? fresh;
    sayKept(field.form);
    if (block !== field.form || !byId(fresh, block.id)) {
      parent.insertBefore(standIn(block), parent.children[[...block.parentElement.children].indexOf(block)] ?? null);
    }
  }
}

// A log is held as a whole, also while it is scrolled or has a row open.
function logIsBeingRead(log) {
  const list = log.querySelector("ol");
  const scrolled = list.scrollTop > 0 || list.firstElementChild?.getBoundingClientRect().top < 0;
  return scrolled || listsInUse().includes(list) || Boolean(list.querySelector("details[open], li:focus-within"));
}

function show(region, { holding }) {
  const fresh = latest.get(region).cloneNode(true);
  const log = region.querySelector("[data-holds]");
  held.delete(region);
  if (log) {
    const waits = holding && logIsBeingRead(log) && log.querySelector("li")?.id !== fresh.querySelector("li")?.id;
    log.querySelector("[data-releases]").hidden = !waits;
    if (waits) return held.set(region, { lasts: () => logIsBeingRead(log) });
  }
  for (const list of new Set(holding && !log ? listsInUse().filter((each) => region.contains(each)) : [])) {
    const freshList = counterpart(list, region, fresh);
    const came = freshList ? keepRows(list, freshList, fresh) : 0;
    if (came !== null) held.set(region, { came, lasts: () => listsInUse().includes(list) });
    if (!freshList) return (region.dataset.seen ??= shownSeq());
  }
  delete region.dataset.seen;
  keepDrafts(region, fresh);
  Idiomorph.morph(region, fresh.childNodes, { morphStyle: "innerHTML" });
  htmx.process(region);
  bringBack(region);
}

function update(regions, { holding }) {
  const change = () => {
    for (const region of regions) if (latest.has(region)) show(region, { holding });
    document.dispatchEvent(new Event("region:updated"));
  };
  steadily(change, { byPerson: !holding, reaching });
  const lists = [...held.values()].filter(({ came }) => came !== undefined);
  const came = lists.reduce((sum, each) => sum + each.came, 0);
  const offer = document.getElementById("held");
  if (!offer) return;
  offer.hidden = !lists.length;
  offer.textContent = came ? `Show ${came} new in order` : "Show the changes to this list";
}

const unsettled = () => [...latest.keys()].filter((region) => held.has(region) || region.querySelector("[data-gone]"));

// Returns what to call with the answer: the place in the log that the action has led to, if the page should catch up.
export function acting(element) {
  const region = element.closest(".region");
  underWay++;
  return (seq) => {
    underWay--;
    if (seq === undefined) return;
    awaitedSeq = Math.max(awaitedSeq, seq);
    update(new Set([region, ...unsettled()]), { holding: false });
  };
}

Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed(old, fresh) {
    if (!old.matches) return true;
    if (fresh.matches("[data-gone]") && old.id === fresh.id) {
      Object.assign(old.dataset, { gone: "", seen: fresh.dataset.seen });
      return false;
    }
    if (old.matches("time[data-style]")) return old.dateTime !== fresh.dateTime || old.dataset.style !== fresh.dataset.style;
    return !(old.matches("[data-keep]") && fresh.matches("[data-keep]")) && !(isDraft(old) && isSameField(old, fresh));
  },
  // These are the page's own additions to a form.
  beforeNodeRemoved: (node) => !node.matches?.("[data-field-fault], [data-kept]"),
  // The person opens things, the keys give a row its tabindex, and a control that has just moved is marked.
  beforeAttributeUpdated: (name) => !["open", "tabindex", "aria-disabled", "aria-invalid"].includes(name),
});

document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  if (!detail.target.matches(".region")) return;
  detail.shouldSwap = false;
  if (overtaken) return;
  latest.set(detail.target, detail.fragment.firstElementChild);
  arrived.push(detail.target);
});

document.addEventListener(
  "htmx:wsAfterMessage",
  ({ detail }) => {
    const [, seq = 0, furthest = reaching] = detail.message.match(/<!-- seq (\d+) to (\d+) -->$/) ?? [];
    reaching = Number(furthest);
    if (arrived.length) update(arrived, { holding: !underWay && shownSeq() >= awaitedSeq });
    arrived = [];
    advanceTo(Number(seq));
  },
  { capture: true },
);

// An action's reply may bring a region with it. If the socket has come that far already, its own is no older.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const seq = detail.xhr.getResponseHeader("Hivecenter-Seq");
  overtaken = seq !== null && Number(seq) <= shownSeq();
  detail.xhr.addEventListener("loadend", () => (overtaken = false));
});
document.addEventListener("htmx:afterRequest", () => arrived.length && update(arrived.splice(0), { holding: false }));

document.addEventListener("draft:discarded", () => update(unsettled(), { holding: false }));
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-releases]");
  const log = button?.closest(".region");
  if (button) update(log ? [log] : [...held.keys()], { holding: false });
  log?.querySelector("li").scrollIntoView({ block: "center" });
});

setInterval(() => {
  const free = [...held].filter(([, hold]) => !hold.lasts()).map(([region]) => region);
  if (free.length) update(free, { holding: true });
}, 500);
