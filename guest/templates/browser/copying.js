// Runs among a page's own scripts while a person drives it. It tells inside.js what the page writes
// to the clipboard, which raises no event that holds the text.

(() => {
  if (!navigator.clipboard) return;

  function after(name, readText) {
    Clipboard.prototype[name] = new Proxy(Clipboard.prototype[name], {
      async apply(write, clipboard, [content]) {
        await write.call(clipboard, content);
        dispatchEvent(new CustomEvent("dayfly-copy", { detail: await readText(content) }));
      },
    });
  }

  after("writeText", String);
  after("write", async ([item]) =>
    item?.types.includes("text/plain") ? (await item.getType("text/plain")).text() : "");
})();
