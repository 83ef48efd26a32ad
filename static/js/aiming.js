// A click counts only for the control that the person aimed at, and only for what they had time to read.
import { notify } from "./notices.js";

const CONTROLS = ":is(button, a)[hx-post], form[hx-post] button:not([type=button])";
// In milliseconds. A finger or a hand that is on its way cannot react to anything newer than this.
const REACTION = 600;
const LONGEST_WAIT = 10000;
// In pixels. A hand at rest moves less than this.
const TREMOR = 12;

// How far into the hive's log the page has been brought, and when.
const progress = [{ seq: Number(document.getElementById("connection")?.dataset.seq ?? 0), at: -Infinity }];
const settling = new WeakMap();
// New controls that may show more than the page is known to have reached, and how far it must come for each.
const early = new Map();
let pointer = null;
// The control that lay under the pointer when it came to rest, and how current the page was then.
let aim = null;
let clicked = null;
let ownScroll = null;

export const shownSeq = () => progress.at(-1).seq;
export const underPointer = () => pointer && document.elementFromPoint(pointer.x, pointer.y);
const forgetAim = () => (aim = null);

export function advanceTo(seq) {
  if (seq > shownSeq()) progress.push({ seq, at: performance.now() });
  for (const [control, needed] of early) {
    if (seq < needed) continue;
    early.delete(control);
    settle(control, "new");
  }
  while (progress[1]?.at < performance.now() - REACTION) progress.shift();
}

const readSeq = () => progress.findLast(({ at }) => at < performance.now() - REACTION + 100).seq;

export function seenFor(element) {
  const fixed = element.closest("[data-seen]")?.dataset.seen;
  if (fixed && !element.closest(".region")) return Number(fixed);
  return Math.min(fixed ?? Infinity, clicked?.seen ?? Infinity, readSeq());
}

// Updates reuse elements, so a control is known by what it would do.
const purpose = (control) =>
  control && [control.closest("[hx-post]").getAttribute("hx-post"), control.value, control.getAttribute("hx-vals")].join();

const isGone = (control) => Boolean(control.closest("[data-gone]"));

export function settle(control, why, milliseconds = REACTION) {
  clearTimeout(settling.get(control)?.timer);
  control.ariaDisabled = true;
  const timer = setTimeout(() => {
    settling.delete(control);
    control.ariaDisabled = null;
  }, milliseconds);
  settling.set(control, { why, timer });
}
export const isSettling = (control) => settling.has(control);

function scrollerOf(element) {
  const scrolls = element.scrollHeight > element.clientHeight && getComputedStyle(element).overflowY === "auto";
  return scrolls || !element.parentElement ? element : scrollerOf(element.parentElement);
}

// Changes the page. The control under the pointer stays there if scrolling can keep it, and any that moved settle.
export function steadily(change, { byPerson = false, reaching = 0 } = {}) {
  const controls = () => [...document.querySelectorAll(CONTROLS)];
  const before = new Map(controls().map((each) => [each, [purpose(each), each.getBoundingClientRect(), isGone(each)]]));
  const aimedAt = underPointer()?.closest(CONTROLS);
  if (byPerson) aim = null;
  else if (aimedAt) aim ??= { ...pointer, purpose: purpose(aimedAt), seen: readSeq() };
  change();
  if (aimedAt?.isConnected && !byPerson) {
    const scroller = scrollerOf(aimedAt);
    scroller.scrollTop += aimedAt.getBoundingClientRect().top - before.get(aimedAt)[1].top;
    ownScroll = { scroller, top: scroller.scrollTop };
  }
  const after = controls().map((each) => [each, each.getBoundingClientRect()]);
  for (const [control, { x, y }] of after) {
    const [did, place, wasGone] = before.get(control) ?? [];
    if (did !== purpose(control) || (wasGone && !isGone(control))) early.set(control, reaching);
    if (early.has(control)) settle(control, "new", LONGEST_WAIT);
    else if (Math.hypot(x - place.x, y - place.y) > TREMOR / 3) settle(control, settling.get(control)?.why ?? "moved");
  }
  advanceTo(shownSeq());
}

function guard(event) {
  const control = event.target.closest(CONTROLS);
  const aimed = event.detail > 0 && event.pointerType !== "touch" ? aim : null;
  aim = clicked = null;
  if (!control) return;
  const why = settling.get(control)?.why;
  const repeated = event.detail > 1 || why === "sent";
  // A key press goes to the control that has the focus, wherever that has moved.
  const astray = why === "new" || (why === "moved" && event.detail > 0) || (aimed && aimed.purpose !== purpose(control));
  if (!repeated && !astray) {
    clicked = aimed;
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  if (!repeated) notify({ text: "Nothing was done, because the page changed just before your click.", refused: true });
}

const listen = (name, handle) => document.addEventListener(name, handle, { capture: true });
listen("click", guard);
listen("keydown", forgetAim);
listen("input", forgetAim);
listen("pointermove", ({ pointerType, clientX: x, clientY: y }) => {
  pointer = pointerType === "touch" ? null : { x, y };
  if (aim && Math.hypot(x - aim.x, y - aim.y) > TREMOR) aim = null;
});
listen("pointerout", ({ relatedTarget }) => relatedTarget || (pointer = aim = null));
listen("scroll", ({ target }) => {
  const scroller = target === document ? document.documentElement : target;
  if (scroller !== ownScroll?.scroller || scroller.scrollTop !== ownScroll.top) aim = null;
});
