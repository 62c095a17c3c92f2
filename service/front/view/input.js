// The mouse, touches and keys that go to the remote page.

import { copyWith } from "./clipboard.js";
import { send, setup } from "./connection.js";
import { notePointer } from "./dialogs.js";
import { byId, focusPage } from "./dom.js";
import { canvas, changeZoom, isTouchScreen, position } from "./screen.js";

const LINE_PIXELS = 40;
const BUTTONS = ["left", "middle", "right"];
const HISTORY_BUTTONS = { 3: "back", 4: "forward" };
const BUTTON_BITS = { left: 1, right: 2, middle: 4 };
const [ALT, CTRL, META, SHIFT] = [1, 2, 4, 8];
const [KEY_INSERT, KEY_DELETE, KEY_C, KEY_V, KEY_X] = [45, 46, 67, 86, 88];
const KEY_OF_INPUT_METHOD = 229;
const EDITS = {
  deleteContentBackward: { key: "Backspace", keyCode: 8 },
  deleteContentForward: { key: "Delete", keyCode: KEY_DELETE },
  insertLineBreak: { key: "Enter", keyCode: 13 },
};
const LONG_PRESS_MS = 500;
const TAP_PIXELS = 8;
const ZOOM_STEP_PIXELS = 50;

export const IS_MAC = navigator.platform.startsWith("Mac");

const keys = byId("keys");

// The remote browser runs on Linux, where Ctrl does the job of a Mac's Command. AltGr, and a Mac's
// Option, only choose a character.
function modifiers(event) {
  const shift = event.shiftKey ? SHIFT : 0;
  const composes = event.getModifierState("AltGraph") || (IS_MAC && event.altKey);
  if (composes && event.key?.length === 1) return shift;
  const meta = IS_MAC ? CTRL : META;
  return shift | (event.altKey ? ALT : 0) | (event.ctrlKey ? CTRL : 0) | (event.metaKey ? meta : 0);
}

// An input method shows its candidates beside the field that has the focus.
function pointAt(point) {
  const box = byId("stage").getBoundingClientRect();
  const [left, top] = [point.clientX - box.left, point.clientY - box.top];
  Object.assign(keys.style, { left: `${left}px`, top: `${top}px` });
  notePointer(left, top);
}

// The mouse

let zoomWheel = 0;

function sendMouse(action, button, event) {
  const clicks = action === "move" ? 0 : event.detail;
  send({ type: "mouse", action, ...position(event), button, clicks, modifiers: modifiers(event) });
}

// Without preventDefault, a middle click on Linux would paste the local selection.
function onButton(action, event) {
  event.preventDefault();
  if (action === "down") {
    pointAt(event);
    focusPage();
  }
  if (event.button in BUTTONS) sendMouse(action, BUTTONS[event.button], event);
  else if (action === "up" && event.button in HISTORY_BUTTONS)
    send({ type: HISTORY_BUTTONS[event.button] });
}

function onMove(event) {
  const held = BUTTONS.find((button) => event.buttons & BUTTON_BITS[button]);
  sendMouse("move", held ?? "none", event);
}

function onWheel(event) {
  event.preventDefault();
  const unit = [1, LINE_PIXELS, canvas.clientHeight][event.deltaMode];
  const [dx, dy] = [event.deltaX, event.deltaY].map((delta) => Math.round(delta * unit));
  if (!event.ctrlKey) {
    send({ type: "wheel", ...position(event), dx, dy });
  } else if (Math.abs((zoomWheel -= dy)) >= ZOOM_STEP_PIXELS) {
    changeZoom(Math.sign(zoomWheel));
    zoomWheel = 0;
  }
}

// Touches. The start of one is held back until it moves, ends or lasts, because a delay on the way
// would turn a tap into a long press.

let held = null;

function touchEvent(action, event) {
  const points = [...event.targetTouches].map((one) => ({ id: one.identifier, ...position(one) }));
  return { type: "touch", action, points };
}

function releaseHeld() {
  clearTimeout(held?.timer);
  const events = held ? [held.event] : [];
  held = null;
  return events;
}

function click(button, at) {
  return ["down", "up"].map((action) => ({ type: "mouse", action, ...at, button }));
}

function onTouchStart(event) {
  const [touch] = event.targetTouches;
  event.preventDefault();
  pointAt(touch);
  if (event.targetTouches.length > 1) return send(...releaseHeld(), touchEvent("start", event));
  const pressLong = () => send(...click("right", releaseHeld()[0].points[0]));
  const timer = setTimeout(pressLong, LONG_PRESS_MS);
  held = { event: touchEvent("start", event), x: touch.clientX, y: touch.clientY, timer };
}

function onTouchMove(event) {
  const [{ clientX, clientY }] = event.targetTouches;
  if (held && Math.hypot(clientX - held.x, clientY - held.y) < TAP_PIXELS) return;
  send(...releaseHeld(), touchEvent("move", event));
}

function onTouchEnd(event) {
  const isTap = held !== null && event.type === "touchend";
  const start = releaseHeld();
  if (event.cancelable) event.preventDefault();
  if (isTap) focusPage();
  if (isTap && setup.basic) send(...click("left", start[0].points[0]));
  const ending = event.targetTouches.length > 0 ? "move" : event.type.slice("touch".length);
  send(...(isTap ? start : []), touchEvent(ending, event));
}

// Keys. They go to a hidden field, since only a field gets an input method or a phone's keyboard.

function isChord(event, withControl, withShift) {
  const pressed = modifiers(event);
  if (pressed & CTRL) return !(pressed & ALT) && withControl.includes(event.keyCode);
  return pressed === SHIFT && event.keyCode === withShift;
}

function onKey(action, event) {
  const { key, code, keyCode } = event;
  const isComposed = event.isComposing || keyCode === KEY_OF_INPUT_METHOD;
  if (event.defaultPrevented || isComposed || key === "Dead" || key === "Unidentified") return;
  // Left to this browser, these keys raise "paste" with the local clipboard.
  if (isChord(event, [KEY_V], KEY_INSERT)) return;
  event.preventDefault();
  const copies = action === "down" && isChord(event, [KEY_C, KEY_X, KEY_INSERT], KEY_DELETE);
  const deliver = copies ? copyWith : send;
  deliver({ type: "key", action, key, code, keyCode, modifiers: modifiers(event) });
}

function onEdit(event) {
  if (event.isComposing || event.inputType.includes("Composition")) return;
  event.preventDefault();
  const key = EDITS[event.inputType];
  if (key) send(...["down", "up"].map((action) => ({ type: "key", action, ...key })));
  else if (event.inputType === "insertText" && event.data) send({ type: "text", text: event.data });
}

function onComposed({ data: text }) {
  send({ type: text ? "text" : "compose", text });
  keys.value = "";
}

// A phone opens its keyboard for a field that has just got the focus.
function openKeyboard(kind) {
  keys.inputMode = kind;
  keys.blur();
  keys.focus({ preventScroll: true });
}

export function showKeyboard(kind) {
  const wanted = isTouchScreen() ? kind || "none" : "text";
  if (wanted === keys.inputMode) return;
  if (isTouchScreen() && document.activeElement === keys) openKeyboard(wanted);
  else keys.inputMode = wanted;
}

export function followInput() {
  // With the capture, a drag that leaves the canvas still ends on it.
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("mousedown", (event) => onButton("down", event));
  canvas.addEventListener("mouseup", (event) => onButton("up", event));
  canvas.addEventListener("mousemove", onMove);
  canvas.addEventListener("wheel", onWheel, { passive: false });
  canvas.addEventListener("touchstart", onTouchStart, { passive: false });
  canvas.addEventListener("touchmove", onTouchMove);
  canvas.addEventListener("touchend", onTouchEnd);
  canvas.addEventListener("touchcancel", onTouchEnd);
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());

  keys.addEventListener("keydown", (event) => onKey("down", event));
  keys.addEventListener("keyup", (event) => onKey("up", event));
  keys.addEventListener("beforeinput", onEdit);
  keys.addEventListener("compositionupdate", ({ data }) => send({ type: "compose", text: data }));
  keys.addEventListener("compositionend", onComposed);
  byId("keyboard").addEventListener("click", () => {
    openKeyboard(keys.inputMode === "none" ? "text" : keys.inputMode);
  });
  showKeyboard("");
}
