// One run: the report, kept up to date, under a bar with what can be done about it.
import { mountReport } from "../report.js";
import { address, follow, get, post, query, runAddress } from "./api.js";
import { button, el, fill, link, loading, set, write } from "./dom.js";

const OUTLINE = "An outline: only operators see arguments and results.";

function confirmation(act) {
  const dialog = set(el("dialog", "", el("div", "stack",
    el("h2", "", "Cancel this run?"),
    el("p", "", "It stops for good. What it has already done is not undone."),
    el("div", "buttons", button("", () => dialog.close(), "Keep it"), button("danger", () => (dialog.close(), act()), "Yes, cancel it")))), { ariaLabel: "Cancel this run?" });
  return dialog;
}

export function run(page) {
  const host = el("div", "report"), waiting = loading(), about = el("span", "faint clipped grow");
  const next = set(el("p", "next text"), { role: "status" });
  let status, reply;

  // The reply to a press is shown until the run's status changes.
  async function act(action) {
    reply = await post(action, { run: page.id }).then((done) => done.next, (error) => error.message);
    write(next, reply);
  }

  const dialog = confirmation(() => act("cancel"));
  const decide = link("button unseen", address("inbox", { run: page.id }), "See what waits");
  const actions = { retry: button("", () => act("retry"), "Retry"), cancel: button("", () => dialog.showModal(), "Cancel run") };
  for (const each of Object.values(actions)) each.disabled = true;
  fill(page.root, el("div", "bar", el("div", "about", about, next), el("div", "buttons", decide, Object.values(actions))), waiting, host, dialog).className = "wide";

  const onAddress = (inner) => history.replaceState(null, "", [runAddress(page.id), inner].filter(Boolean).join("?"));
  const report = mountReport(host, { address: query(page.params), onAddress, nextSteps: false });
  page.signal.addEventListener("abort", () => report.destroy());

  follow(page, 1, () => get("run", { id: page.id, cursor: report.cursor }), (data) => {
    if (status !== data.run.status) reply = null;
    status = data.run.status;
    waiting.remove();
    report.update(data.report);
    document.title = `${data.run.skill} \u00b7 Orchestrator`;
    write(about, [data.outline && OUTLINE, data.run.owner !== null && `Owner: ${data.run.owner}`].filter(Boolean).join(" "));
    write(next, reply ?? data.next);
    // One call may wait while others run, so the link is there for as long as the run is.
    decide.classList.toggle("unseen", data.finished);
    decide.classList.toggle("primary", status === "needs_input");
    for (const [action, each] of Object.entries(actions)) each.disabled = !data.actions.includes(action);
  });
}
