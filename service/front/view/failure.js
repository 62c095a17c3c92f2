// Says why a page could not be loaded. Chromium's own error pages are blank here.

import { send, setup } from "./connection.js";
import { action, byId, element, onChange, remote } from "./dom.js";

// The first whose pattern fits Chromium's code explains it.
const CAUSES = [
  [/^CRASHED/, "The page has crashed", "It may have run out of memory."],
  [/^ERR_NAME_/, "There is no such site", "Check the spelling of its name."],
  [/^ERR_INTERNET_DISCONNECTED/, "The sandbox has no network", "Its egress policy allows none."],
  [/^ERR_CERT_DATE/, "This connection is not private", "The site's certificate is out of date."],
  [/^ERR_CERT_COMMON_NAME/, "This connection is not private", "The certificate is another site's."],
  [/^ERR_CERT/, "This connection is not private", "The site's certificate is not trusted."],
  [/^ERR_SSL/, "There is no secure connection", "The site may speak only plain HTTP."],
  [/^ERR_CONNECTION_REFUSED/, "The site refused the connection", "Check the address and the port."],
  [/TIMED_OUT/, "The site did not answer in time", ""],
  [/^ERR_UNSAFE_PORT/, "Chromium does not use that port", "Another kind of service has it."],
  [/^ERR_CACHE_MISS/, "This page was the answer to a form", "Reload it to send the form again."],
  [/^ERR_HTTP_RESPONSE_CODE|^ERR_INVALID_AUTH/, "The site answered with an error", ""],
  [/^ERR_TOO_MANY_REDIRECTS/, "The site redirects without end", ""],
  [/^/, "The page could not be loaded", ""],
];

function explain({ code, denial }) {
  if (denial) return ["The sandbox's egress policy denied this site", `The reason: ${denial}.`];
  return CAUSES.find(([pattern]) => pattern.test(code)).slice(1);
}

export const showFailure = onChange((failure) => {
  byId("failure").hidden = failure === null;
  if (failure === null) return;
  const [title, advice] = explain(failure);
  const canTrust = !failure.denial && failure.code.startsWith("ERR_CERT");
  const buttons = [
    action("Reload", () => send({ type: "reload" })),
    canTrust && action("Continue unsafely", () => send({ type: "trust" })),
  ];
  const facts = [failure.host, !failure.denial && failure.code].filter(Boolean).join("  ");
  byId("failure").replaceChildren(
    element("h1", {}, title),
    element("p", {}, advice),
    remote(facts, "quote"),
    element("div", { className: "buttons" }, ...(setup.drive ? buttons : [])),
  );
});
