// Dialogs, lists and menus, which lie over the remote page.

import { call, send, setup, warn } from "./connection.js";
import { action, byId, element, focusPage, remote } from "./dom.js";

const TYPING_PAUSE_MS = 1000;

const overlay = byId("overlay");
let pointer = { left: 0, top: 0 };
let shownId = null; // Of the remote dialog that was last opened here.
let cancelShown = null;

export function notePointer(left, top) {
  pointer = { left, top };
}

function close() {
  const hadFocus = overlay.contains(document.activeElement);
  overlay.replaceChildren();
  overlay.hidden = true;
  cancelShown = null;
  if (hadFocus || document.activeElement === document.body) focusPage();
}

function open(content, cancel, isPopup = false) {
  overlay.replaceChildren(content);
  overlay.hidden = false;
  overlay.className = isPopup ? "" : "dims";
  cancelShown = cancel;
  if (!setup.drive)
    for (const control of content.querySelectorAll("button, input")) control.disabled = true;
  // A site must not be able to take the keyboard from the address bar.
  if (document.activeElement !== byId("address")) focusPage();
}

// Wraps a handler so that it first closes what is open.
const closing = (handler) => () => {
  close();
  handler();
};

// Lists and menus

function followListKeys(list) {
  let [typed, typedAt] = ["", 0];
  list.addEventListener("keydown", (event) => {
    const items = [...list.querySelectorAll("button:enabled")];
    const at = items.indexOf(document.activeElement);
    let next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1 }[event.key];
    if (event.timeStamp - typedAt > TYPING_PAUSE_MS) typed = "";
    if (event.key.length === 1 && (typed || event.key !== " ")) {
      [typed, typedAt] = [typed + event.key.toLowerCase(), event.timeStamp];
      next = items.findIndex((one) => one.textContent.toLowerCase().startsWith(typed));
    }
    if (next === undefined) return;
    event.preventDefault();
    items[next]?.focus();
  });
}

function openList(role, items, cancel, at = pointer) {
  const list = element("div", { className: "panel list", role }, ...items);
  const chosen = list.querySelector("[aria-selected=true]:enabled");
  const first = chosen ?? list.querySelector(":enabled");
  if (first) first.autofocus = true;
  followListKeys(list);
  open(list, cancel, true);
  const fit = (wanted, room) => `${Math.max(0, Math.min(wanted, room))}px`;
  list.style.left = fit(at.left, overlay.clientWidth - list.offsetWidth);
  list.style.top = fit(at.top, overlay.clientHeight - list.offsetHeight);
}

// Takes each item's handler by its label. An item without one is left out.
export function openMenu(handlers, at) {
  const items = Object.entries(handlers)
    .filter(([, handler]) => handler)
    .map(([label, handler]) => action(label, closing(handler), { role: "menuitem" }));
  cancelShown?.();
  openList("menu", items, () => {}, at);
}

const origin = (site) => element("p", { className: "origin" }, "Remote site: ", remote(site));

function openSelect({ options, site }, answer) {
  const items = options.flatMap(({ label, group, disabled, hidden, selected }, index) => {
    const choose = closing(() => answer(true, { index }));
    const properties = { role: "option", disabled, hidden, ariaSelected: String(selected) };
    const isNewGroup = group !== "" && group !== options[index - 1]?.group;
    const item = !hidden && action(remote(label), choose, properties);
    return [isNewGroup && remote(group, "group"), item];
  });
  openList("listbox", [origin(site), ...items], () => answer(false));
}

// Dialogs

function openBox({ site, title, body = [], buttons, cancel }) {
  const row = element("div", { className: "buttons" }, ...buttons);
  const heading = title && element("h2", {}, title);
  const properties = { className: "panel box", role: "dialog", ariaLabel: title };
  const box = element("div", properties, site !== undefined && origin(site), heading, ...body, row);
  (box.querySelector("input:not([hidden])") ?? row.querySelector(".main")).autofocus = true;
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || event.target.localName !== "input") return;
    event.preventDefault();
    row.querySelector(".main").click();
  });
  open(box, cancel);
}

const mainAction = (label, onclick) => action(label, onclick, { className: "action main" });

// Asks a question of the view page's own. Takes each choice's handler by its label.
export function askLocally(title, handlers) {
  const buttons = Object.entries(handlers).map(([label, handler], index) =>
    (index === 0 ? mainAction : action)(label, closing(handler)));
  openBox({ title, buttons, cancel: () => {} });
}

function field(label, properties) {
  return element("input", { ariaLabel: label, autocomplete: "off", ...properties });
}

const quote = (text) => text && remote(text, "quote");

// Each returns the parts of a box. `fields` returns what an accepting answer carries.
const QUESTIONS = {
  alert: ({ message }) => ({ title: "The site says", body: [quote(message)], no: null }),
  confirm: ({ message }) => ({ title: "The site asks", body: [quote(message)] }),
  beforeunload: () => ({
    title: "Leave this page?",
    body: ["Changes that you have made may not be saved."],
    yes: "Leave",
    no: "Stay",
  }),
  resubmit: () => ({
    title: "Send the form again?",
    body: ["Reloading this page repeats what the form did, such as an order or a payment."],
    yes: "Send again",
  }),
  external: ({ message }) => ({
    title: "This link needs another program",
    body: [quote(message)],
    no: null,
  }),
  prompt({ message, value }) {
    const input = field("Answer", { value, onfocus: () => input.select() });
    const fields = () => ({ text: input.value });
    return { title: "The site asks", body: [quote(message), input], fields };
  },
  login({ message }) {
    const name = field("User name", { placeholder: "User name", autocapitalize: "off" });
    // This page's origin is shared by all sites, so the local browser must not fill in a password.
    const hidden = { type: "password", autocomplete: "new-password" };
    const password = field("Password", { placeholder: "Password", ...hidden });
    const fields = () => ({ text: name.value, password: password.value });
    const body = [quote(message), name, password];
    return { title: "The site asks you to sign in", body, fields, yes: "Sign in" };
  },
  picker({ type, value, min, max, step }) {
    const input = field("Value", { type, min, max, step, value });
    return { title: "Choose a value", body: [input], fields: () => ({ text: input.value }) };
  },
};

function openQuestion(dialog, answer) {
  const { title, body, fields, yes = "OK", no = "Cancel" } = QUESTIONS[dialog.kind](dialog);
  const cancel = () => answer(false);
  const accept = closing(() => answer(true, fields?.()));
  const buttons = [no && action(no, closing(cancel)), mainAction(yes, accept)];
  openBox({ site: dialog.site, title, body, buttons, cancel });
}

function openFileChooser({ id, site, multiple }, answer) {
  const stop = new AbortController();
  const cancel = () => {
    stop.abort();
    answer(false);
  };
  const progress = element("p", { role: "status" });
  const input = element("input", { type: "file", multiple, hidden: true });
  const choose = mainAction(multiple ? "Choose files" : "Choose a file", () => input.click());
  input.addEventListener("change", async () => {
    choose.disabled = true;
    try {
      for (const file of input.files) {
        progress.textContent = `Sending ${file.name}`;
        const query = new URLSearchParams({ dialog: id, name: file.name });
        await call(`upload?${query}`, { method: "POST", body: file, signal: stop.signal });
      }
      answer(true);
    } catch (error) {
      if (!stop.signal.aborted) warn(error.message);
      cancel();
    }
  });
  const refusal = "The operator has turned off sending files to this browser.";
  openBox({
    site,
    title: "The site asks for a file",
    body: setup.upload || !setup.drive ? [progress, input] : [refusal],
    buttons: setup.upload
      ? [action("Cancel", closing(cancel)), choose]
      : [mainAction("OK", closing(cancel))],
    cancel,
  });
}

// Shows the dialog of the state, which may be null. `menuFor` returns a context menu's handlers.
export function showDialog(dialog, menuFor) {
  const id = dialog?.id ?? null;
  if (id === shownId) return;
  // A context menu is answered as soon as it opens, and stays when the state drops it.
  if (id !== null || !overlay.querySelector("[role=menu]")) close();
  shownId = id;
  const answer = (accept, fields) => send({ type: "answer", id, accept, ...fields });
  if (dialog?.kind === "menu" && setup.drive) {
    answer(false);
    openMenu(menuFor(dialog));
  } else if (dialog?.kind === "select") {
    openSelect(dialog, answer);
  } else if (dialog?.kind === "file") {
    openFileChooser(dialog, answer);
  } else if (Object.hasOwn(QUESTIONS, dialog?.kind)) {
    openQuestion(dialog, answer);
  }
}

// Lets the next state open its dialog again, since an answer may have been lost.
export function forgetDialog() {
  if (overlay.hidden) shownId = null;
}

overlay.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) closing(cancelShown)();
});
overlay.addEventListener("mousedown", (event) => {
  if (event.target !== overlay) return;
  event.preventDefault();
  if (setup.drive && !overlay.className) closing(cancelShown)();
});
overlay.addEventListener("contextmenu", (event) => {
  if (event.target.localName !== "input") event.preventDefault();
});
