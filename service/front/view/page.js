// Shows the frames of a sandbox's browser, and sends it the viewer's input.
// All that the service passes on may come from a hostile guest, so none of it becomes markup.

const MAX_BATCH = 64;
const RETRY_MS = 1000;
const NOTICE_MS = 5000;
const LINE_PIXELS = 40;
const BUTTONS = ["left", "middle", "right"];
const BUTTON_BITS = { left: 1, right: 2, middle: 4 };
const [ALT, CTRL, META, SHIFT] = [1, 2, 4, 8];
const STATES = { live: "Live", retrying: "Reconnecting", ended: "Ended" };
const IS_MAC = navigator.platform.startsWith("Mac");

const address = document.getElementById("address");
const canvas = document.getElementById("screen");
const notice = document.getElementById("notice");
const statusLabel = document.getElementById("status");

const queue = [];
let sending = false;
let remoteUrl = "";
let addressEdited = false;
let noticeTimer;

// State

function hasEnded() {
  return document.body.dataset.state === "ended";
}

function setState(state, message = "") {
  if (hasEnded() || (state === "live" && document.body.dataset.state === "live")) return;
  document.body.dataset.state = state;
  statusLabel.textContent = STATES[state];
  clearTimeout(noticeTimer);
  notice.textContent = message;
}

function end() {
  setState("ended", "This sandbox has ended.");
  for (const control of document.querySelectorAll("button, input")) control.disabled = true;
}

function warn(message) {
  if (hasEnded()) return;
  clearTimeout(noticeTimer);
  notice.textContent = message;
  noticeTimer = setTimeout(() => (notice.textContent = ""), NOTICE_MS);
}

async function call(url, options) {
  const response = await fetch(url, { cache: "no-store", ...options }).catch(() => {
    throw new Error("Cannot reach the service.");
  });
  if (response.ok) return response;
  if (response.status === 404) end();
  const body = await response.json().catch(() => null);
  throw new Error(body?.error ?? `The service answered with status ${response.status}.`);
}

// Frames

function decodeUrl(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function showUrl() {
  const shown = remoteUrl === "about:blank" ? "" : remoteUrl;
  if (!addressEdited && address.value !== shown) address.value = shown;
}

async function draw(jpeg) {
  const image = await createImageBitmap(jpeg);
  if (canvas.width !== image.width) canvas.width = image.width;
  if (canvas.height !== image.height) canvas.height = image.height;
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
}

async function watch() {
  let after = 0;
  while (!hasEnded()) {
    try {
      const response = await call(`frame?after=${after}`);
      if (response.status === 200) {
        await draw(await response.blob());
        after = Number(response.headers.get("X-Frame"));
        remoteUrl = decodeUrl(response.headers.get("X-Url") ?? "");
        showUrl();
      }
      setState("live");
    } catch (error) {
      setState("retrying", error.message);
      after = 0; // A restarted service numbers its frames from the start.
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

// Input

// A batch that fails is not sent again, nor is what waited behind it: a late click would land
// on a page that the viewer has not seen.
async function flush() {
  sending = true;
  try {
    while (queue.length > 0) {
      const body = JSON.stringify(queue.splice(0, MAX_BATCH));
      const headers = { "Content-Type": "application/json" };
      await call("input", { method: "POST", headers, body });
    }
  } catch (error) {
    queue.length = 0;
    warn(error.message);
  }
  sending = false;
}

function send(event) {
  if (hasEnded()) return;
  const last = queue.at(-1);
  if (event.action === "move" && last?.action === "move") {
    Object.assign(last, event);
  } else if (event.type === "wheel" && last?.type === "wheel") {
    Object.assign(last, event, { dx: last.dx + event.dx, dy: last.dy + event.dy });
  } else {
    queue.push(event);
  }
  if (!sending) flush();
}

// The remote browser runs on Linux, where Ctrl does the job of a Mac's Command. AltGr, and a Mac's
// Option, only choose a character.
function modifiers(event) {
  const shift = event.shiftKey ? SHIFT : 0;
  const composes = event.getModifierState("AltGraph") || (IS_MAC && event.altKey);
  if (composes && event.key?.length === 1) return shift;
  const meta = IS_MAC ? CTRL : META;
  return shift | (event.altKey ? ALT : 0) | (event.ctrlKey ? CTRL : 0) | (event.metaKey ? meta : 0);
}

function position(event) {
  const box = canvas.getBoundingClientRect();
  const scale = (share, size) => Math.max(0, Math.min(size - 1, Math.round(share * size)));
  return {
    x: scale((event.clientX - box.left) / box.width, canvas.width),
    y: scale((event.clientY - box.top) / box.height, canvas.height),
  };
}

function sendMouse(action, button, event) {
  const clicks = action === "move" ? 0 : event.detail;
  send({ type: "mouse", action, ...position(event), button, clicks, modifiers: modifiers(event) });
}

function onButton(action, event) {
  if (event.button >= BUTTONS.length) return;
  event.preventDefault();
  canvas.focus();
  sendMouse(action, BUTTONS[event.button], event);
}

function onMove(event) {
  const held = BUTTONS.find((button) => event.buttons & BUTTON_BITS[button]);
  sendMouse("move", held ?? "none", event);
}

function onWheel(event) {
  event.preventDefault();
  const unit = [1, LINE_PIXELS, canvas.height][event.deltaMode];
  const [dx, dy] = [event.deltaX, event.deltaY].map((delta) => Math.round(delta * unit));
  send({ type: "wheel", ...position(event), dx, dy });
}

function onKey(action, event) {
  const { key, code, keyCode } = event;
  const held = modifiers(event);
  // Left to this browser, these keys raise "paste" with the viewer's clipboard.
  if ((held & CTRL && key.toLowerCase() === "v") || (held === SHIFT && key === "Insert")) return;
  event.preventDefault();
  if (key === "F6" || (held === CTRL && key === "l")) {
    if (action === "down") address.focus();
  } else {
    send({ type: "key", action, key, code, keyCode, modifiers: held });
  }
}

function onPaste(event) {
  const text = event.clipboardData.getData("text/plain");
  if (document.activeElement === canvas && text) send({ type: "text", text });
}

// In "localhost:8000", what comes before the colon is no scheme.
function withScheme(text) {
  return /^[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))/i.test(text) ? text : `https://${text}`;
}

function onAddressKey(event) {
  const text = address.value.trim();
  if (event.isComposing) return;
  if (event.key === "Enter" && text) {
    remoteUrl = withScheme(text);
    send({ type: "navigate", url: remoteUrl });
  } else if (event.key !== "Escape") {
    return;
  }
  event.preventDefault();
  canvas.focus();
}

for (const type of ["back", "forward", "reload"]) {
  document.getElementById(type).addEventListener("click", () => send({ type }));
}

address.addEventListener("keydown", onAddressKey);
address.addEventListener("focus", () => address.select());
address.addEventListener("input", () => (addressEdited = true));
address.addEventListener("blur", () => {
  if (document.activeElement === address) return; // Only the window lost the focus.
  addressEdited = false;
  showUrl();
});

// With the capture, a drag that leaves the canvas still ends on it.
canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
canvas.addEventListener("mousedown", (event) => onButton("down", event));
canvas.addEventListener("mouseup", (event) => onButton("up", event));
canvas.addEventListener("mousemove", onMove);
canvas.addEventListener("wheel", onWheel, { passive: false });
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
canvas.addEventListener("keydown", (event) => onKey("down", event));
canvas.addEventListener("keyup", (event) => onKey("up", event));
document.addEventListener("paste", onPaste);

watch();
