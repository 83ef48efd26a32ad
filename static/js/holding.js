// A list of events stands still while the person reads it, and offers what came meanwhile.
(() => {
  const waiting = new Map();

  function beingRead(list) {
    const scrolled =
      list.querySelector("ol").scrollTop > 0 || list.querySelector("li")?.getBoundingClientRect().top < 0;
    return scrolled || list.querySelector("details[open], li:focus-within");
  }

  function release(region) {
    htmx.swap(region, waiting.get(region), { swapStyle: "morph:innerHTML" }, { contextElement: region });
    region.querySelector("[data-releases]").hidden = true;
    waiting.delete(region);
  }

  document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
    const list = detail.target.querySelector("[data-holds]");
    if (!list) return;
    const fresh = detail.fragment.firstElementChild;
    const held = Boolean(beingRead(list)) && list.querySelector("li")?.id !== fresh.querySelector("li")?.id;
    detail.shouldSwap = !held;
    list.querySelector("[data-releases]").hidden = !held;
    if (held) waiting.set(detail.target, fresh.innerHTML);
    else waiting.delete(detail.target);
  });

  document.addEventListener("click", ({ target }) => {
    const region = target.closest("[data-releases]")?.closest(".region");
    if (!region) return;
    release(region);
    region.querySelector("li").scrollIntoView({ block: "center" });
  });

  setInterval(() => {
    for (const region of waiting.keys()) if (!beingRead(region.querySelector("[data-holds]"))) release(region);
  }, 500);
})();
