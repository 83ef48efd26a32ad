// What test_looks.py runs in a page. Each function that looks for faults returns them as sentences.
window.looks = (() => {
  const CONTROLS = "a[href], button, summary, select, textarea, input:not([type=hidden])";
  const TYPED_IN = "select, textarea, input:not([type=checkbox], [type=radio], [type=range], [type=file])";
  // In pixels: the least target of WCAG 2.2, the usual one for a finger, and the room to read what one types.
  const [POINTER, FINGER, FIELD] = [24, 44, 96];
  // Only these rules depend on colours, or on what a narrow page hides and scrolls.
  const RULES_OF_LOOKS = ["color-contrast", "link-in-text-block", "link-name", "button-name", "scrollable-region-focusable"];

  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const style = (element) => getComputedStyle(element);
  const shows = (element) => element.checkVisibility() && !element.closest(".unseen, .skip");
  const ancestors = (element) => (element.matches("dialog, body") ? [] : [element.parentElement, ...ancestors(element.parentElement)]);
  const tag = (element) => [element.localName, ...element.classList].join(".");
  const named = (element) => `${tag(element.parentElement)} > ${tag(element)} "${(element.name || element.textContent).trim().replace(/\s+/g, " ").slice(0, 24)}"`;
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const unique = (items, key) => [...new Map(items.map((each) => [key(each), each])).values()];
  const IDS_AND_NAMES = /[0-9a-f-]{36}|(?<=agents\/|people\/)[^/]+(?=\/.)/g;
  const kindOf = (control) => tag(control) + (control.getAttribute("hx-post") ?? control.getAttribute("hx-get")).replace(IDS_AND_NAMES, "");

  // The tab remembers what has been tried on earlier pages.
  function isNew(key) {
    if (key in sessionStorage) return false;
    sessionStorage[key] = "";
    return true;
  }

  function isSmall(control, target) {
    const { width, height } = box(target);
    if (control.matches(TYPED_IN) && box(control).width < (control.matches("select, [type=number], [inputmode]") ? FIELD * 0.6 : FIELD)) return true;
    // A link in a sentence and the number of a line of code are as high as their text.
    if (control.matches("a:not(.btn, nav *, .seg *), .diff button, .folded > summary")) return Math.min(width, height) < 12;
    return width < POINTER || height < (innerWidth <= 700 && target.matches(".btn, .field, .seg *") ? FINGER : POINTER) - 0.5;
  }

  function isClipped(control) {
    if (control.matches(".btn") && (control.scrollWidth > control.clientWidth + 1 || control.scrollHeight > control.clientHeight + 1)) return true;
    let inner = box(control);
    for (const ancestor of ancestors(control)) {
      const { overflowX, textOverflow } = style(ancestor);
      if (overflowX === "visible") continue;
      const outer = box(ancestor);
      if (overflowX === "auto" && outer.height < Math.min(inner.height, POINTER)) return true;
      const cut = Math.max(outer.left - inner.left, inner.right - outer.right, outer.top - inner.top, inner.bottom - outer.bottom) > 1;
      if (cut && overflowX !== "auto" && textOverflow !== "ellipsis") return true;
      if (cut) inner = outer;
    }
    return inner.left < -1 || inner.right > innerWidth + 1;
  }

  // Whether the start of an element can be seen and pressed, as the page stands.
  function isInSight(element) {
    const { left, top, width, height } = [...element.getClientRects()].find((line) => line.width) ?? box(element);
    return element.contains(document.elementFromPoint(left + Math.min(width / 2, 30), top + Math.min(height / 2, 30)));
  }

  function faultOf(control) {
    const target = control.matches("[type=checkbox], [type=radio], label.field > *, #palette input") ? (control.closest("label") ?? control) : control;
    if (["outset", "inset"].includes(style(control).borderTopStyle) || control.matches("select:not(.field), textarea:not(.field)")) return "unstyled";
    if (isSmall(control, target)) return `too small (${Math.round(box(target).width)} by ${Math.round(box(target).height)})`;
    if (isClipped(control)) return "clipped";
    if (!isInSight(target)) target.scrollIntoView({ block: box(target).height > innerHeight / 2 ? "start" : "center" });
    return isInSight(target) ? null : "covered";
  }

  function linesOf(text) {
    const range = new Range();
    range.selectNode(text);
    return range.getClientRects().length;
  }

  function faultOfText(element) {
    const { overflowX, textOverflow, display } = style(element);
    if (box(element).width < 50 && [...element.childNodes].some((node) => node instanceof Text && linesOf(node) > 3)) return "squeezed";
    if (display === "inline" || element.clientWidth <= 1 || element.scrollWidth <= element.clientWidth + 1) return null;
    if (element.matches("main, dialog, main > .stack, .drawer")) return "too wide";
    if (overflowX === "visible" && !element.matches("body, .switcher, .tally, .tally *")) return "spills out of its box";
    return ["hidden", "clip"].includes(overflowX) && textOverflow !== "ellipsis" ? "cuts off its content" : null;
  }

  function measure(root) {
    const visible = [root, ...all(":not(svg, svg *, option)", root)].filter(shows);
    const found = [
      ...visible.filter((each) => !each.matches(TYPED_IN)).map((each) => [each, faultOfText(each)]),
      ...unique(visible.filter((each) => each.matches(CONTROLS)), (each) => named(each) + box(each).x).map((each) => [each, faultOf(each)]),
    ].filter(([, fault]) => fault);
    const sentences = unique(found, ([element, fault]) => tag(element.parentElement) + tag(element) + fault.slice(0, 9)).map(([element, fault]) => `${named(element)}: ${fault}`);
    return document.documentElement.scrollWidth > innerWidth ? [...sentences, "the page: too wide"] : sentences;
  }

  // Looks at the page, at each dialog, and at the list of hives that drops down over the page.
  async function inEachLayer(look) {
    const found = [...(await look(document.body))];
    for (const layer of all("dialog:not(:empty), .switcher:has(.panel)")) {
      const isDialog = layer.matches("dialog");
      if (isDialog) layer.showModal();
      else layer.open = true;
      found.push(...(await look(layer)));
      if (isDialog) layer.close();
      else layer.open = false;
    }
    return found;
  }

  function rulesOf(sheet) {
    try {
      return [...sheet.cssRules].map((rule) => rule.cssText);
    } catch {
      return []; // It did not load, which is a fault of its own.
    }
  }

  function unknownClasses() {
    const rules = [...document.styleSheets].flatMap(rulesOf);
    const known = new Set(rules.join().match(/(?<=\.)[a-z][\w-]*/g));
    const used = new Set(all("[class]").flatMap((each) => [...each.classList]));
    return [...used].filter((name) => !known.has(name) && !name.startsWith("htmx-")).map((name) => `class ${name}: in no stylesheet`);
  }

  let underWay = 0;
  document.addEventListener("htmx:beforeSend", ({ detail }) => {
    underWay++;
    detail.xhr.addEventListener("loadend", () => underWay--);
  });
  async function quiet() {
    do await frame();
    while (underWay || document.querySelector(".htmx-request"));
  }

  const unfold = () => all("details:not(.switcher)").forEach((each) => (each.open = true));

  // Opens all that can be opened, and waits for what loads only once it is in sight. What all pages share is seen once.
  async function open() {
    for (const shared of all("#palette, #keys, .switcher .panel, .sections, .personal")) if (!isNew(`opened ${shared.id}${tag(shared)}`)) shared.remove();
    unfold();
    for (const button of all("button[hx-get], button[data-shows]")) if (isNew(`opened ${kindOf(button)}`)) button.click();
    document.querySelector("[data-log]")?.click();
    await quiet();
    all("dialog[open]").forEach((each) => each.close());
    await inEachLayer(async (layer) => {
      for (const lazy of all("[hx-trigger*=intersect]", layer).filter(shows)) {
        lazy.scrollIntoView();
        await frame();
      }
      if (layer.matches("dialog:has([hx-get])")) await quiet();
      return [];
    });
    await quiet();
    unfold();
  }

  // Presses each kind of action once, at the foot of the window, and looks for the answer. The action
  // goes to an address that refuses it and then, if it fills a part of the page, to one that answers with a link.
  function press(refusing, answering) {
    return inEachLayer(async (layer) => {
      const faults = [];
      for (const action of all("form[hx-post], button[hx-post]", layer).filter(shows)) {
        const button = action.matches("form") ? all("button:not([type=button], [hx-post])", action).find(shows) : action;
        if (!button || !isNew(kindOf(action))) continue;
        const fills = action.matches("[hx-target][hx-swap^=innerHTML]:not([data-shows], dialog *)");
        for (const [path, result] of [[refusing, ".refusal:not(:empty), .notice"], ...(fills ? [[answering, "[data-copies]"]] : [])]) {
          all(".refusal").forEach((each) => each.replaceChildren());
          all("[data-copies]").forEach((each) => each.remove());
          await send(action, button, path);
          const shown = document.querySelector(result);
          if (!shown || !isInSight(shown)) faults.push(`${named(button)}: its ${path === refusing ? "refusal" : "result"} is out of view`);
          all(".notice").forEach((each) => each.remove());
        }
      }
      return faults;
    });
  }

  async function send(action, button, path) {
    while (button.ariaDisabled) await frame();
    window.confirm = () => true;
    if (action.matches("form")) action.noValidate = true;
    action.addEventListener("htmx:configRequest", ({ detail }) => {
      detail.path = path;
      for (const name of [...detail.formData.keys()]) detail.formData.delete(name);
    }, { once: true });
    button.scrollIntoView({ block: "end" });
    button.click();
    await quiet();
  }

  // axe takes long, so it is spared the parts that are built like one that it has been given before. Says whether
  // anything is left.
  function thinOut() {
    for (const part of all("nav.nav, .top, dialog, main :is(.panel, li, tbody tr, .lane, .diff > div)")) {
      if (!part.isConnected || isNew([part, ...all("*", part)].map(tag).join())) continue;
      // A list keeps its first row, and what has left the shell's grid leaves its place behind.
      if (part.matches(".nav, .top")) part.replaceChildren();
      else if (part.previousElementSibling || !part.matches("li, tr")) part.remove();
    }
    return document.querySelector(".panel, .verdict") !== null;
  }

  const inaccessible = (everyRule) =>
    inEachLayer(async (layer) => {
      const options = { ...(!everyRule && { runOnly: RULES_OF_LOOKS }), resultTypes: ["violations"], selectors: false };
      const { violations } = await axe.run(layer === document.body ? document : layer, options);
      return violations.filter(({ impact }) => ["serious", "critical"].includes(impact)).map(({ id, nodes }) => `${nodes[0].html.slice(0, 160)}: ${id}`);
    });

  return { open, press, unknownClasses, thinOut, inaccessible, measure: () => inEachLayer(measure) };
})();
