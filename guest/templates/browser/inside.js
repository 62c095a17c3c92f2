// Runs in each frame of a page that is being viewed, in a world that the page's own scripts cannot
// see. It reports what a browser's window would show around the page.

(() => {
  const OPTIONS_MAX = 5000;
  const LABEL_MAX = 200;
  const MIDDLE_BUTTON = 1;
  const PICKERS = ["color", "date", "datetime-local", "month", "time", "week"];
  const KEYBOARDS = {
    text: "text", password: "text", search: "search", email: "email", url: "url", tel: "tel",
    number: "decimal",
  };

  globalThis.dayfly?.ended.abort();
  const ended = new AbortController();
  const reported = {};
  let control; // The select or input whose pop-up the viewer shows.
  let textToWrite;

  function listen(types, handler) {
    const options = { capture: true, signal: ended.signal };
    const add = () => types.split(" ").forEach((type) => addEventListener(type, handler, options));
    onNewDocument(add);
  }

  // Runs `handler` now, and whenever document.open() has removed the document and all listeners.
  function onNewDocument(handler) {
    const observer = new MutationObserver(handler);
    observer.observe(document, { childList: true });
    ended.signal.addEventListener("abort", () => observer.disconnect());
    handler();
  }

  // The blank document that a pop-up starts with gets the function late.
  function report(kind, facts) {
    globalThis.dayflyReport?.(JSON.stringify({ kind, ...facts }));
  }

  function reportChange(kind, facts) {
    const text = JSON.stringify(facts);
    if (reported[kind] === text || !globalThis.dayflyReport) return;
    reported[kind] = text;
    report(kind, facts);
  }

  function elementsOf(event) {
    return event.composedPath().filter((node) => node instanceof Element);
  }

  function linkOf(event) {
    return elementsOf(event).find((one) => typeof one.href === "string" && one.href)?.href ?? "";
  }

  function focused() {
    let element = document.activeElement;
    while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
    return element;
  }

  // Returns the kind of on-screen keyboard that the element needs, or "" if it takes no text.
  function keyboardFor(element) {
    if (!element?.matches(":read-write")) return "";
    const usual = element.localName === "input" ? KEYBOARDS[element.type] : "text";
    return usual ? element.inputMode || usual : "";
  }

  // The title

  if (window === top) {
    const reportTitle = () => reportChange("title", { title: document.title });
    const observer = new MutationObserver(reportTitle);
    const observe = () => {
      const changes = { subtree: true, childList: true, characterData: true };
      if (document.head) observer.observe(document.head, changes);
      reportTitle();
    };
    onNewDocument(observe);
    listen("DOMContentLoaded load", observe);
    ended.signal.onabort = () => observer.disconnect();
  }

  // The pointer and the keyboard

  function isOverText(element, { clientX: x, clientY: y }) {
    const range = new Range();
    const holds = (box) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom;
    return [...element.childNodes].some((node) => {
      if (node.nodeType !== Node.TEXT_NODE) return false;
      range.selectNode(node);
      return [...range.getClientRects()].some(holds);
    });
  }

  listen("mouseover", () => delete reported.hover); // Another frame may have reported since.
  listen("mousemove", (event) => {
    const elements = elementsOf(event);
    if (!event.isTrusted || !elements[0]) return;
    let cursor = getComputedStyle(elements[0]).cursor.split(", ").at(-1);
    if (cursor === "auto")
      cursor = keyboardFor(elements[0]) || isOverText(elements[0], event) ? "text" : "default";
    const tooltip = elements.find((one) => one.hasAttribute("title"))?.getAttribute("title") ?? "";
    reportChange("hover", { cursor, link: linkOf(event), tooltip });
  });

  function reportFocus() {
    if (document.hasFocus() && focused()?.localName !== "iframe")
      report("focus", { keyboard: keyboardFor(focused()) });
  }

  listen("focus blur", () => setTimeout(reportFocus));
  reportFocus();

  listen("contextmenu", (event) => {
    const [element] = elementsOf(event);
    const facts = {
      link: linkOf(event),
      image: element?.localName === "img" ? element.currentSrc : "",
      editable: Boolean(keyboardFor(element)),
    };
    setTimeout(() => {
      if (event.isTrusted && !event.defaultPrevented)
        report("menu", { ...facts, selection: String(getSelection()) !== "" });
    });
  });

  // Lists and pickers. Chromium opens them in a window of their own, which no frame shows.

  function describeOption(option) {
    const group = option.closest("optgroup")?.label ?? "";
    return {
      label: option.label.slice(0, LABEL_MAX),
      group: group.slice(0, LABEL_MAX),
      disabled: option.matches(":disabled"),
      hidden: getComputedStyle(option).display === "none",
      selected: option.selected,
    };
  }

  function reportPopup() {
    const open = ":is(select, input):open";
    const element = focused()?.matches(open) ? focused() : document.querySelector(open);
    if (!element || getComputedStyle(element).appearance === "base-select") return;
    if (element.localName === "select") {
      control = element;
      report("select", { options: [...element.options].slice(0, OPTIONS_MAX).map(describeOption) });
    } else if (PICKERS.includes(element.type)) {
      control = element;
      const { type, value, min, max, step } = element;
      report("picker", { type, value, min, max, step });
    }
  }

  function change(property, value) {
    if (control[property] === value) return;
    control[property] = value;
    control.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
    control.dispatchEvent(new Event("change", { bubbles: true }));
  }

  // The clipboard

  function reportCopy(text) {
    if (text) report("copy", { text });
  }

  listen("copy cut", (event) => {
    if (!event.isTrusted) return;
    if (textToWrite !== undefined) {
      event.clipboardData.setData("text/plain", textToWrite);
      event.preventDefault();
      event.stopImmediatePropagation();
      textToWrite = undefined;
      return;
    }
    reportCopy(String(getSelection()));

    // The page may copy something else. These listeners run after its own, wherever it stops.
    const done = new AbortController();
    const look = () => event.defaultPrevented && reportCopy(event.clipboardData.getData("text"));
    for (const node of event.composedPath())
      node.addEventListener(event.type, look, { signal: done.signal });
    setTimeout(() => done.abort());
  });

  // On Linux a middle click pastes the last selection, even one from another site.
  listen("mouseup", (event) => {
    if (event.button !== MIDDLE_BUTTON) return;
    const refuse = (paste) => {
      paste.preventDefault();
      paste.stopImmediatePropagation();
    };
    addEventListener("paste", refuse, true);
    setTimeout(() => removeEventListener("paste", refuse, true));
  });

  listen("dayfly-copy", (event) => {
    if (navigator.userActivation.isActive) reportCopy(String(event.detail));
  });

  globalThis.dayfly = {
    ended,
    choose: (index) => change("selectedIndex", index),
    pick: (value) => change("value", value),
    settle: () => new Promise((resolve) => setTimeout(resolve)),
    showFocus: () => keyboardFor(focused()) && focused().scrollIntoViewIfNeeded(),

    // Returns false in a password field, where Chromium raises no copy event.
    writeClipboard(text) {
      textToWrite = text;
      document.execCommand("copy");
      const written = textToWrite === undefined;
      textToWrite = undefined;
      return written;
    },

    // A `step` of 0 searches from the start of the current match, as a person types on.
    find(text, step) {
      if (step === 0 && getSelection().rangeCount > 0) getSelection().collapseToStart();
      return text === "" || find(text, false, step < 0, true, false, true);
    },
  };

  listen("mousedown click keydown keyup", (event) => event.isTrusted && setTimeout(reportPopup));
})();
