// The frame around the views, and the address of each.
import { follow, get, viewer } from "./api.js";
import { conversation, conversations } from "./conversations.js";
import { costs } from "./costs.js";
import { $, empty, fill, link, loading, title, write } from "./dom.js";
import { inbox } from "./inbox.js";
import { run } from "./run.js";
import { runs } from "./runs.js";

// For each section, the view of the whole, and that of one thing in it.
const VIEWS = new Map([["inbox", [inbox]], ["runs", [runs, run]], ["costs", [costs]], ["conversations", [conversations, conversation]]]);
let leaving = new AbortController();

function open() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving, root = $("view");
  const fail = (error) => fill(root, empty("This cannot be shown", [error.message, " ", link("", "#/inbox", "Go to the inbox")]));
  const token = /^#token=(.+)/.exec(location.hash);
  if (token) {
    sessionStorage.token = decodeURIComponent(token[1]);
    delete viewer.name;
    history.replaceState(null, "", "#/inbox");
  }
  const [, section = "inbox", id, search] = /^#\/([^/?]+)(?:\/([^?]+))?\??(.*)/.exec(location.hash) ?? [];
  for (const each of $("top").querySelectorAll("nav a")) each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
  document.title = `${title(section)} \u00b7 Orchestrator`;
  write($("trouble"), "");
  fill(root, loading()).className = "";
  scrollTo(0, 0);

  const starting = new AbortController();
  follow({ signal: AbortSignal.any([signal, starting.signal]), fail }, 0, () => (viewer.name ? viewer : get("me")), (me) => {
    Object.assign(viewer, me);
    write($("viewer"), `${me.name}${me.operator ? " (operator)" : me.approver ? " (approver)" : ""}`);
    const view = VIEWS.get(section)?.[id ? 1 : 0];
    if (!view) throw new Error("The console has no page at this address.");
    view({ root, signal, fail, id: id && decodeURIComponent(id), params: Object.fromEntries(new URLSearchParams(search)) });
    starting.abort();
  });
}

const { style } = document.documentElement;
style.colorScheme = localStorage.theme ?? "";
$("theme").onclick = () => {
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = style.colorScheme = dark ? "light" : "dark";
};
$("sign-out").onclick = () => {
  delete sessionStorage.token;
  location.reload();
};
onhashchange = () => {
  open();
  $("view").focus({ preventScroll: true });
};
open();
