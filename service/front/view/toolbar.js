// The tabs, the address bar, find, and the keys that a browser keeps for itself.

import { send, setup, warn } from "./connection.js";
import { openMenu } from "./dialogs.js";
import { action, byId, element, focusPage, onChange, remote } from "./dom.js";
import { IS_MAC } from "./input.js";
import { changeZoom } from "./screen.js";

const BLANK = "about:blank";
// In "localhost:8000", what comes before the colon is no scheme.
const SCHEME = /^[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))/i;

const address = byId("address");
let remoteUrl = "";
let isAddressEdited = false;

// Tabs

function describeTab({ id, title, url, loading, shown, asks }) {
  const name = title && title !== BLANK ? title : url.replace(BLANK, "") || "New tab";
  const sending = (type) => () => {
    send({ type, id });
    focusPage();
  };
  const properties = { role: "tab", ariaSelected: String(shown), ariaBusy: String(loading) };
  const tab = action(remote(name), sending("select_tab"), { ...properties, className: "" });
  const closer = { ariaLabel: "Close tab", className: "close drives" };
  const made = element("div", { className: "tab" }, tab, action("×", sending("close_tab"), closer));
  made.classList.toggle("asks", asks && !shown);
  made.addEventListener("auxclick", (event) => event.button === 1 && sending("close_tab")());
  return made;
}

// Elements are kept where they can be, so that a changing title does not swallow a click.
const showTabs = onChange((tabs) => {
  const strip = byId("tabs");
  const made = tabs.map(describeTab);
  made.forEach((tab, index) => {
    const old = strip.children[index];
    tab.dataset.id = tabs[index].id;
    if (!old) strip.append(tab);
    else if (!old.isEqualNode(tab)) old.replaceWith(tab);
  });
  while (strip.children.length > made.length) strip.lastChild.remove();
  strip.querySelector("[aria-selected=true]")?.parentNode.scrollIntoView({ block: "nearest" });
});

export function showToolbar(state, tab) {
  showTabs(state.tabs);
  showUrl(tab.url);
  const hasTitle = tab.title && tab.url !== BLANK;
  document.title = hasTitle ? `Remote: ${tab.title}` : "Dayfly remote browser";
  byId("back").disabled = !state.back;
  byId("forward").disabled = !state.forward;
  byId("reload").hidden = tab.loading;
  byId("stop").hidden = !tab.loading;
  byId("absent").hidden = state.found;
}

// The address bar

export function showUrl(url = remoteUrl) {
  const shown = url === BLANK ? "" : url;
  remoteUrl = url;
  byId("insecure").hidden = isAddressEdited || !url.startsWith("http:");
  if (!isAddressEdited && address.value !== shown) address.value = shown;
}

// Returns the event that opens what a person has typed, or throws an error that says what is wrong.
function readAddress(text) {
  const guess = !SCHEME.test(text);
  const whole = guess ? `https://${text}` : text;
  if (text === BLANK) return { type: "navigate", url: BLANK };
  if (/^[^/?#]*\s/.test(text))
    throw new Error("That is not an address, and this bar does not search. Try example.com.");
  if (!/^https?:/i.test(whole)) throw new Error("Only http and https addresses can be opened.");
  if (URL.canParse(whole)) return { type: "navigate", url: new URL(whole).href, guess };
  if (Number(/^[^/]*\/\/[^/?#]*:(\d+)/.exec(whole)?.[1]) > 65535)
    throw new Error("That address is not valid: a port is at most 65535.");
  throw new Error("That address is not valid.");
}

function onAddressKey(event) {
  const text = address.value.trim();
  if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && text))) return;
  event.preventDefault();
  try {
    if (event.key === "Enter") send(readAddress(text));
    warn("");
    focusPage();
  } catch (error) {
    address.ariaInvalid = "true";
    warn(error.message);
  }
}

function setAddressEdited(isEdited) {
  isAddressEdited = isEdited;
  address.ariaInvalid = "false";
  showUrl();
}

// Find

const find = (step) => send({ type: "find", text: byId("sought").value, step });

function openFinder() {
  byId("finder").hidden = false;
  byId("sought").focus();
  byId("sought").select();
}

function closeFinder() {
  byId("finder").hidden = true;
  focusPage();
}

function onFinderKey(event) {
  if (event.key === "Enter" && !event.isComposing) find(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") closeFinder();
}

// Keys

const go = (type) => () => send({ type });
const focusAddress = () => address.focus();
const SHORTCUTS = {
  "f5": go("reload"),
  "ctrl+f5": go("reload"),
  "ctrl+r": go("reload"),
  [IS_MAC ? "ctrl+[" : "alt+arrowleft"]: go("back"),
  [IS_MAC ? "ctrl+]" : "alt+arrowright"]: go("forward"),
  "f6": focusAddress,
  "ctrl+l": focusAddress,
  "ctrl+f": openFinder,
  "f3": (event) => find(event.shiftKey ? -1 : 1),
  "ctrl+g": (event) => find(event.shiftKey ? -1 : 1),
  "ctrl++": () => changeZoom(1),
  "ctrl+=": () => changeZoom(1),
  "ctrl+-": () => changeZoom(-1),
  "ctrl+0": () => changeZoom(0),
};

function onShortcut(event) {
  const control = IS_MAC ? event.metaKey : event.ctrlKey;
  const name = `${control ? "ctrl+" : ""}${event.altKey ? "alt+" : ""}${event.key?.toLowerCase()}`;
  if (!Object.hasOwn(SHORTCUTS, name)) return;
  event.preventDefault();
  SHORTCUTS[name](event);
}

// A button gives the keyboard back, or else Space would press it again.
function onClick(id, handler) {
  byId(id).addEventListener("click", () => {
    focusPage();
    handler();
  });
}

function openTab() {
  send({ type: "open_tab" });
  focusAddress();
}

function openMore() {
  const handlers = {
    "Find": openFinder,
    "Zoom in": () => changeZoom(1),
    "Zoom out": () => changeZoom(-1),
  };
  openMenu(handlers, { left: Infinity, top: 0 });
}

export function followToolbar() {
  address.readOnly = !setup.drive;
  if (!setup.drive) return;
  for (const type of ["back", "forward", "reload", "stop"]) onClick(type, go(type));
  onClick("new-tab", openTab);
  onClick("more", openMore);
  onClick("zoom", () => changeZoom(0));
  byId("find-previous").addEventListener("click", () => find(-1));
  byId("find-next").addEventListener("click", () => find(1));
  byId("find-close").addEventListener("click", closeFinder);
  byId("sought").addEventListener("input", () => find(0));
  byId("sought").addEventListener("keydown", onFinderKey);
  addEventListener("keydown", onShortcut, true);

  address.addEventListener("keydown", onAddressKey);
  address.addEventListener("focus", () => address.select());
  address.addEventListener("input", () => setAddressEdited(true));
  // The address stays active when only the window loses the focus.
  address.addEventListener("blur", () => {
    if (document.activeElement !== address) setAddressEdited(false);
  });
}
