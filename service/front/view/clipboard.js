// Moves text between the two clipboards, and only when the person asks for it.

import { post, send, setup, warn } from "./connection.js";
import { askLocally } from "./dialogs.js";
import { byId, focusPage } from "./dom.js";

const CTRL = 2;
const PASTE_MAX = 2 ** 20;

let copiesUnderWay = 0;
let siteHasCopied = false; // The remote clipboard has text that was never fetched.
let isStranded = false; // The last copy has not reached the local clipboard.
let fetched = ""; // The text of that copy, if it got this far.
let isDeclined = false;
let mayHaveCopiedLocally = false; // Since the last remote copy.
let lastWritten = { text: null };

function pressWithControl(letter) {
  const capital = letter.toUpperCase();
  const key = { key: letter, code: `Key${capital}`, keyCode: capital.charCodeAt(0) };
  return ["down", "up"].map((action) => ({ type: "key", action, ...key, modifiers: CTRL }));
}

function showOffer() {
  const isOnOffer = (siteHasCopied || fetched !== "") && copiesUnderWay === 0;
  byId("copied").hidden = !(isOnOffer && setup.copy && !isDeclined);
}

// Unlike navigator.clipboard, this also works on plain HTTP. It needs a recent key or click.
export function writeLocally(text) {
  const write = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("copy", write, true);
  const isWritten = document.execCommand("copy");
  removeEventListener("copy", write, true);
  if (isWritten) lastWritten = { text };
  return isWritten;
}

function keep(text) {
  isStranded = !writeLocally(text);
  fetched = isStranded ? text : "";
}

// Fetches what the input before it has made the page copy.
function fetchCopy() {
  copiesUnderWay++;
  showOffer();
  send(async () => {
    try {
      const { text } = await (await post("copy", {})).json();
      // Without text, a picture may have been copied, or nothing. A paste then has to ask.
      [isStranded, fetched, mayHaveCopiedLocally] = [true, "", text === ""];
      isDeclined = false;
      if (text !== "") keep(text);
    } catch (error) {
      [isStranded, fetched, mayHaveCopiedLocally] = [true, "", false];
      warn(error.message);
    } finally {
      copiesUnderWay--;
      showOffer();
    }
  });
}

// Sends the keys of a copy or a cut. What a site has copied before them is not fetched.
export function copyWith(...keys) {
  send({ type: "forget_copy" }, ...keys);
  fetchCopy();
}

export const copyRemotely = (letter) => copyWith(...pressWithControl(letter));

export const selectAll = () => send(...pressWithControl("a"));

const pasteRemotely = () =>
  post("input", setup.basic ? pressWithControl("v") : [{ type: "paste" }]);

async function pasteLocalText(text) {
  if (text === "") return warn("Only text can be pasted into the remote browser.");
  if (new Blob([JSON.stringify({ text })]).size > PASTE_MAX)
    return warn("The text is too long to paste; the limit is 1 MiB.");
  await (setup.basic ? post("input", [{ type: "text", text }]) : post("paste", { text }));
  [isStranded, fetched] = [false, ""];
  showOffer();
}

// The local clipboard goes to the site only if it is surely the newer of the two.
function paste(text) {
  const writtenBefore = lastWritten;
  send(() => {
    const remoteIsNewer = siteHasCopied || isStranded;
    if (lastWritten !== writtenBefore) return pasteRemotely();
    if (!setup.paste) {
      if (remoteIsNewer || text === lastWritten.text) return pasteRemotely();
      return warn("The operator has turned off pasting into this browser.");
    }
    if (!remoteIsNewer) return pasteLocalText(text);
    if (!mayHaveCopiedLocally) return pasteRemotely();
    return askLocally("Which text should be pasted?", {
      "What I copied in this browser": () => send(pasteRemotely),
      "My own clipboard": () => send(() => pasteLocalText(text)),
    });
  });
}

export async function pasteFromMenu() {
  try {
    paste(await navigator.clipboard.readText());
  } catch {
    warn("Your browser does not let this page read the clipboard. Paste with the keyboard.");
  }
}

export function showClipboard(state) {
  if (state.copied && !siteHasCopied) [mayHaveCopiedLocally, isDeclined] = [false, false];
  siteHasCopied = state.copied;
  showOffer();
}

byId("keys").addEventListener("paste", (event) => {
  event.preventDefault();
  paste(event.clipboardData.getData("text/plain"));
});

// The fields of a dialog belong to the site too.
const WAYS = { paste: "paste", drop: "paste", copy: "copy", cut: "copy" };
for (const [type, way] of Object.entries(WAYS)) {
  byId("overlay").addEventListener(type, (event) => {
    if (setup[way]) return;
    event.preventDefault();
    warn("The operator has turned that off.");
  });
}

for (const type of ["blur", "copy", "cut"])
  addEventListener(type, () => (mayHaveCopiedLocally = true));

byId("take-copy").addEventListener("click", () => {
  if (siteHasCopied) fetchCopy();
  else keep(fetched);
  showOffer();
  focusPage();
});

byId("leave-copy").addEventListener("click", () => {
  isDeclined = true;
  showOffer();
  focusPage();
});
