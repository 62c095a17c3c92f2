// The calls to the service, and the signs of how they are going.

import { byId } from "./dom.js";

const BATCH_MAX = 64;
const RETRY_MS = 1000;
const NOTICE_MS = 8000;
const SLOW_INPUT_MS = 2000;
// The guest answers a poll of the state within 5 seconds, and one of a frame within 20.
const SILENCE_MS = 9000;
const GIVE_UP_MS = 65000;
// The only events that a sandbox of the first release knows.
const BASIC_EVENTS = ["navigate", "back", "forward", "reload", "mouse", "wheel", "key", "text"];

// In order of precedence, with the word in the bar.
const SIGNS = {
  invalid: "No such link",
  ended: "Ended",
  retrying: "Reconnecting",
  silent: "No answer",
  connecting: "Connecting",
  hung: "Page not responding",
  waiting: "Waiting",
  loading: "Loading",
  watching: "Watching",
  live: "Live",
};

// What this link may do. `basic` means that the guest reports no state.
export const setup = { drive: false, basic: false };

const signs = new Set(["connecting", "live"]);
const queue = [];
let isSending = false;
let lastingNotice = "";
let noticeTimer;

export function setSign(name, isOn) {
  signs[isOn ? "add" : "delete"](name);
  const shown = Object.keys(SIGNS).find((one) => signs.has(one));
  document.body.dataset.state = shown;
  if (byId("status").textContent !== SIGNS[shown]) byId("status").textContent = SIGNS[shown];
}

const hasEnded = () => signs.has("ended") || signs.has("invalid");

export function warn(message) {
  if (hasEnded()) return;
  clearTimeout(noticeTimer);
  byId("notice").textContent = message || lastingNotice;
  noticeTimer = setTimeout(() => (byId("notice").textContent = lastingNotice), NOTICE_MS);
}

function setLastingNotice(message) {
  if (message !== lastingNotice && !hasEnded()) byId("notice").textContent = message;
  if (!hasEnded()) lastingNotice = message;
}

// The service does not say whether a token was ever valid.
function end() {
  const neverOpened = signs.has("connecting");
  setLastingNotice(
    neverOpened
      ? "This link opens no browser. Check that you have all of it; otherwise its sandbox is gone."
      : "This sandbox has ended.",
  );
  setSign(neverOpened ? "invalid" : "ended", true);
  for (const control of document.querySelectorAll("button, input")) control.disabled = true;
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

export async function call(url, options) {
  const usual = { cache: "no-store", signal: AbortSignal.timeout(GIVE_UP_MS) };
  const response = await fetch(url, { ...usual, ...options }).catch(() => {
    throw new Error("Cannot reach the service.");
  });
  if (response.ok) return response;
  if (response.status === 404) end();
  const body = await response.json().catch(() => null);
  const message = sentence(body?.error || `the service answered with status ${response.status}`);
  throw Object.assign(new Error(message), { status: response.status });
}

export const post = (url, value) => call(url, { method: "POST", body: JSON.stringify(value) });

// Repeats `step` until it returns false or the sandbox ends. `reset` runs after each failure.
export async function repeat(step, reset = () => {}) {
  for (let hasFailed = false; !hasEnded(); ) {
    try {
      const goesOn = await step();
      if (hasFailed) {
        setSign("retrying", false);
        setLastingNotice("");
      }
      hasFailed = false;
      if (goesOn === false) return;
    } catch (error) {
      hasFailed = true;
      setSign("retrying", true);
      setLastingNotice(error.message);
      reset();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function withSign(name, afterMs, work) {
  const timer = setTimeout(() => setSign(name, true), afterMs);
  try {
    return await work();
  } finally {
    clearTimeout(timer);
    setSign(name, false);
  }
}

export const expectAnswer = (work) => withSign("silent", SILENCE_MS, work);

function takeWork() {
  if (typeof queue[0] === "function") return queue.shift();
  const task = queue.findIndex((one) => typeof one === "function");
  const events = queue.splice(0, Math.min(BATCH_MAX, task < 0 ? queue.length : task));
  return () => post("input", events);
}

// Work that fails is not sent again, nor is what waited behind it: a late click would land on a
// page that the viewer has not seen.
async function flush() {
  isSending = true;
  try {
    while (queue.length > 0) await withSign("waiting", SLOW_INPUT_MS, takeWork());
  } catch (error) {
    queue.length = 0;
    warn(error.message);
  }
  isSending = false;
}

function supersedes(event, last) {
  if (event.type !== last?.type) return false;
  return event.type === "size" || (event.action === "move" && last.action === "move");
}

// Sends input events in order. A function among them is called when its turn comes.
export function send(...events) {
  if (hasEnded() || !setup.drive) return;
  for (const event of events) {
    const last = queue.at(-1);
    if (typeof event === "function") {
      queue.push(event);
    } else if (setup.basic && !BASIC_EVENTS.includes(event.type)) {
      continue;
    } else if (event.type === "wheel" && last?.type === "wheel") {
      Object.assign(last, event, { dx: last.dx + event.dx, dy: last.dy + event.dy });
    } else if (supersedes(event, last)) {
      Object.assign(last, event);
    } else {
      queue.push(event);
    }
  }
  if (!isSending) flush();
}
