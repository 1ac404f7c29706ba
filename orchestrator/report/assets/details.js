// All that is known of one call.
const part = (title, ...body) => el("section", "", el("h3", "", title), ...body);
const stanceOf = (claim) => (claim.counts ? tally(claim.counts) : claim.supports ? "for" : "against");
let detailed;

function drawClaim(claim) {
  return el("div", "card",
    badge("plain", claim.kind), " ", claim.counts ? el("b", "", stanceOf(claim)) : badge(claim.supports ? "ok" : "against", stanceOf(claim)),
    el("p", "", claim.statement),
    claim.quote && el("blockquote", "", claim.quote));
}

function drawRequest(request) {
  const cached = request.cached ? ` (${number(request.cached)} cached)` : "";
  const figures = [`${number(request.input)} in${cached}`, `${number(request.output)} out`, duration(request.end - request.start), dollars(request.cost)];
  return el("div", "line", el("b", "", request.model), el("span", "faint", figures.filter(Boolean).join(" \u00b7 ")), block(request.error, "bad"));
}

const drawRestart = (restart) => [el("div", "faint", moment(restart.time)), block(restart.error, "bad")];
const drawPause = ([kind, time]) => el("div", "line", el("b", "", kind), el("span", "faint", moment(time)));

function drawCompaction(compaction) {
  return el("div", "card",
    el("div", "faint", moment(compaction.time)),
    el("p", "", `From ${compaction.what}`),
    compaction.summary && [badge("plain", "INFERENCE"), block(compaction.summary)]);
}

function drawMessage(index) {
  const message = messages[index];
  return el("div", `message ${message.role}`,
    el("div", "faint", message.role, message.name && ` ${message.name}`),
    block(message.text, message.failed ? "bad" : ""),
    (message.calls ?? []).map((each) => [el("div", "", "\u2192 ", el("b", "", each.name), " ", el("span", "faint", each.id)), each.text !== "{}" && block(each.text)]));
}

function drawDetails(call) {
  const path = lineage(call), goal = path.findLast((each) => "goal" in each).goal, root = path.length === 1;
  const own = (call.requests ?? []).reduce((sum, request) => sum + request.input + request.output, 0);
  const figures = [call.kind, call.status !== "interrupted" && duration(call.end - call.start), call.calls && `${plural(call.calls, "call")} below`,
    call.tokens && plural(call.tokens, "token") + (own < call.tokens ? ` with its children, ${number(own)} of its own` : ""),
    call.unpriced ? "cost unknown" : dollars(call.cost)];
  const list = (items, draw) => batched(`${call.id} ${draw.name}`, items, draw, () => drawDetails(call));
  const conversation = [call.instructions ?? [], call.messages ?? []].flat();
  if (call !== detailed) set($("details"), { textContent: "", scrollTop: 0 });
  detailed = call;
  patch($("details"), el("div", "",
    set(button("widen", toggleDetails, isWide() ? "\u2190 Back" : "Widen"), { title: "Key: w" }),
    el("div", "path", path.slice(0, -1).map((above) => [button("link", () => (select(above), $("details").focus()), labelOf(above)), " \u203a "])),
    el("h2", "", labelOf(call), " ", badge(call.status), " ", call.rule && badge(call.status, call.rule)),
    el("div", "faint", figures.filter(Boolean).join(" \u00b7 ")),
    el("div", "faint", `Call ${call.id} \u00b7 started ${moment(call.start)}`),
    call.error && part("Error", block(call.error, "bad"), call.traceback && el("details", "", el("summary", "", "Traceback"), block(call.traceback))),
    call.partial && part("Unfinished answer", block(call.partial)),
    call.doubt && part("Outcome unknown", el("p", "", "This effect was started, and its end is not on record.")),
    call.asked && part("People", list(call.asked, drawAsked)),
    root && run.cancelled.map((each) => part("Cancelled", el("p", "", `By ${each.by} at ${moment(each.time)}`))),
    goal && part("Goal", el("p", "", goal)),
    root && run.constraints.length && part("Constraints", run.constraints.map((each) => el("p", "", each))),
    call.claims && part("Claims", list(call.claims, drawClaim)),
    call.arguments && part("Arguments", block(call.arguments)),
    call.editedFrom && part("Arguments before a person's edit", block(call.editedFrom)),
    call.value && part("Result", block(call.value)),
    call.restarts && part("Restarts", list(call.restarts, drawRestart)),
    call.compactions && part("Compactions", list(call.compactions, drawCompaction)),
    call.requests && part("Model requests", list(call.requests, drawRequest)),
    conversation.length && part("Conversation", call.repliesOnly && el("p", "faint", "The results are under the calls that it made."), list(conversation, drawMessage)),
    root && axis.marks.length && part("Pauses", list(axis.marks, drawPause)),
    root && run.limits && part("Limits", block(run.limits))));
}
