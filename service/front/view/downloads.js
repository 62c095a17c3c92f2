// The list of downloads. Each waits in the sandbox until the person saves it.

import { send, setup } from "./connection.js";
import { action, byId, element, onChange, remote } from "./dom.js";

function describeSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const unit = ["bytes", "kB", "MB", "GB"][power];
  return `${(bytes / 1000 ** power).toFixed(power > 0 ? 1 : 0)} ${unit}`;
}

function describeState({ id, state }) {
  if (state !== "ready") return state === "loading" ? "Downloading" : "Failed";
  if (!setup.drive) return "In the sandbox";
  if (!setup.download) return "The operator has turned off saving";
  return element("a", { className: "action", href: `download?id=${id}`, download: "" }, "Save");
}

function describe(download) {
  const forget = () => send({ type: "forget_download", id: download.id });
  const size = download.state === "ready" && describeSize(download.size);
  return element(
    "li",
    {},
    remote(download.name, "name"),
    element("span", {}, size),
    describeState(download),
    setup.drive && action("×", forget, { ariaLabel: "Remove from the list", className: "close" }),
  );
}

const render = onChange((list) => byId("downloads").replaceChildren(...list.map(describe)));

export function showDownloads(downloads) {
  render(downloads.map((one) => (one.state === "ready" ? one : { ...one, size: 0 })).reverse());
}
