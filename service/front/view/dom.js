// Builds the page's elements. Any string may come from a hostile guest, so none becomes markup.

export const byId = (id) => document.getElementById(id);

// Strings among `children` become text nodes. Empty values are left out.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// The remote site's words, in a box of their own that its writing direction cannot leave.
export const remote = (text, className = "") => element("bdi", { className }, text);

export function action(label, onclick, properties = {}) {
  return element("button", { type: "button", className: "action", onclick, ...properties }, label);
}

// Returns a function that calls `render` only when its argument has changed, so that an element is
// not replaced under the pointer or while it has the focus.
export function onChange(render) {
  let last;
  return (value) => {
    const text = JSON.stringify(value);
    if (text !== last) render(value);
    last = text;
  };
}

// Gives the keyboard back to the remote page, or to the dialog that covers it.
export function focusPage() {
  const inDialog = byId("overlay").querySelector("[autofocus]:enabled");
  (inDialog ?? byId("keys")).focus({ preventScroll: inDialog === null });
}
