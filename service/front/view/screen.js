// The remote page's pictures, and their size.

import { call, repeat, send, setSign, setup } from "./connection.js";
import { byId } from "./dom.js";

const SIDE_MAX = 4096;
const PIXELS_MAX = 4_000_000; // Past this, a dense screen gets a picture that is enlarged.
const DENSITY_MAX = 2;
const ZOOMS = [0.5, 0.67, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3];
const RESIZE_MS = 100;

export const canvas = byId("screen");
export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

let zoom = 1;
let resizeTimer;

function wantedSize() {
  const { clientWidth: width, clientHeight: height } = byId("stage");
  const density = Math.min(
    devicePixelRatio,
    DENSITY_MAX,
    SIDE_MAX / Math.max(width, height),
    Math.sqrt(PIXELS_MAX / (width * height)),
  );
  const side = (length) => Math.max(1, Math.floor(length * density));
  return { width: side(width), height: side(height), scale: density * zoom };
}

export function sendSize() {
  if (!document.hidden) send({ type: "size", ...wantedSize(), touch: isTouchScreen() });
}

// Takes a step of -1 or 1, or 0 to return to the usual size.
export function changeZoom(step) {
  zoom = step === 0 ? 1 : (ZOOMS[ZOOMS.indexOf(zoom) + step] ?? zoom);
  byId("zoom").textContent = `${Math.round(zoom * 100)}%`;
  byId("zoom").hidden = zoom === 1;
  sendSize();
}

// Returns the pixel of the picture that is under a mouse event or a touch.
export function position({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const scale = (share, size) => Math.max(0, Math.min(size - 1, Math.round(share * size)));
  return {
    x: scale((clientX - box.left) / box.width, canvas.width),
    y: scale((clientY - box.top) / box.height, canvas.height),
  };
}

async function draw(jpeg) {
  const image = await createImageBitmap(jpeg);
  if (canvas.width !== image.width) canvas.width = image.width;
  if (canvas.height !== image.height) canvas.height = image.height;
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
}

function becomeVisible() {
  return new Promise((resolve) => {
    document.addEventListener("visibilitychange", resolve, { once: true });
  });
}

// Calls `onUrl` with each frame's URL.
export function followFrames(onUrl) {
  let after = 0;
  async function step() {
    if (document.hidden) await becomeVisible();
    const response = await call(`frame?after=${after}`);
    if (response.status !== 200) return;
    await draw(await response.blob());
    after = Number(response.headers.get("X-Frame"));
    onUrl(response.headers.get("X-Url") ?? "");
    if (setup.basic) setSign("connecting", false);
  }
  // A restarted guest numbers its frames from the start.
  repeat(step, () => (after = 0));
}

export function followSize() {
  new ResizeObserver(() => {
    clearTimeout(resizeTimer);
    resizeTimer = setTimeout(sendSize, RESIZE_MS);
  }).observe(byId("stage"));
  // Of several people who drive one browser, the last to turn to it sets its size.
  addEventListener("focus", sendSize);
  document.addEventListener("visibilitychange", sendSize);
}
