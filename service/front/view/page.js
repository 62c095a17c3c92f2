// The view page. It shows a sandbox's browser as pictures, and draws the window around them from
// the state that the service reports.

import * as clipboard from "./clipboard.js";
import { call, expectAnswer, repeat, send, setSign, setup, warn } from "./connection.js";
import { forgetDialog, showDialog } from "./dialogs.js";
import { byId, focusPage, onChange } from "./dom.js";
import { showDownloads } from "./downloads.js";
import { showFailure } from "./failure.js";
import { followInput, showKeyboard } from "./input.js";
import { canvas, followFrames, followSize, sendSize } from "./screen.js";
import { followToolbar, showToolbar, showUrl } from "./toolbar.js";

const UNSUPPORTED = 501;
const OUTDATED =
  "This sandbox comes from an older template. It has no tabs, dialogs or copying, and one size.";

function contextMenu({ link, image, editable, selection }, state) {
  const isWeb = (url) => /^https?:/.test(url);
  const opening = (url) => isWeb(url) && (() => send({ type: "open_tab", url }));
  const going = (type) => () => send({ type });
  const isPlain = !link && !editable && !selection;
  return {
    "Open link in new tab": opening(link),
    "Copy link address": link && setup.copy && (() => clipboard.writeLocally(link)),
    "Open image in new tab": opening(image),
    "Cut": editable && selection && (() => clipboard.copyRemotely("x")),
    "Copy": selection && (() => clipboard.copyRemotely("c")),
    "Paste": editable && clipboard.pasteFromMenu,
    "Back": isPlain && state.back && going("back"),
    "Forward": isPlain && state.forward && going("forward"),
    "Reload": isPlain && going("reload"),
    "Select all": clipboard.selectAll,
  };
}

const followKeyboard = onChange(showKeyboard);

function show(state) {
  const tab = state.tabs.find((one) => one.shown) ?? { url: "", title: "", loading: false };
  setSign("connecting", false);
  setSign("loading", !state.dialog && (tab.loading || !(state.drawn || state.failure)));
  setSign("hung", state.hung);
  canvas.classList.toggle("stale", !state.drawn);
  canvas.style.cursor = setup.drive ? state.cursor : "";
  canvas.title = state.tooltip && `Remote site: ${state.tooltip}`;
  byId("link").textContent = state.link;
  if (!state.sized) sendSize();
  showToolbar(state, tab);
  showFailure(state.failure);
  showDialog(state.dialog, (target) => contextMenu(target, state));
  showDownloads(state.downloads);
  clipboard.showClipboard(state);
  followKeyboard(state.keyboard);
}

function becomeBasic() {
  setup.basic = true;
  document.body.classList.add("basic");
  warn(OUTDATED);
  followFrames(showUrl);
}

function followState() {
  let after = 0;
  let hasFrames = false;
  async function step() {
    try {
      const response = await expectAnswer(() => call(`state?after=${after}`));
      if (!hasFrames) followFrames(() => {});
      hasFrames = true;
      if (response.status !== 200) return true;
      const state = await response.json();
      after = state.number;
      show(state);
      return true;
    } catch (error) {
      if (error.status !== UNSUPPORTED || hasFrames) throw error;
      becomeBasic();
      return false;
    }
  }
  repeat(step, () => {
    after = 0; // A restarted guest numbers its states from the start.
    forgetDialog();
  });
}

await repeat(async () => {
  Object.assign(setup, await (await call("setup")).json());
  return false;
});
setSign("watching", !setup.drive);
document.body.classList.toggle("watches", !setup.drive);
followToolbar();
if (setup.drive) {
  followInput();
  followSize();
  focusPage();
}
followState();
