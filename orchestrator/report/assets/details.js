// All that is known of one call.
const PAST = { approve: "approved", reject: "rejected", answer: "answered" };
const BATCH = 100;

const part = (title, ...body) => el("section", "", el("h3", "", title), ...body);
const block = (text, classes = "") => text && el("pre", classes, text);

function batched(items, draw, from = 0) {
  const left = items.length - from - BATCH;
  const more = left > 0 && button("", () => more.replaceWith(batched(items, draw, from + BATCH)), `Show more (${number(left)} left)`);
  return el("div", "", items.slice(from, from + BATCH).map(draw), more);
}

const drawObjection = ([question, ...reasons]) => [
  el("p", "", question, " ", badge("needs_input", "untrusted text")),
  el("ul", "reasons", reasons.map((reason) => el("li", "", reason)))];

function drawAsked(asked) {
  return el("div", "card",
    el("div", "faint", `${asked.kind} ${asked.id}, asked ${moment(asked.time)}`),
    asked.steered ? drawObjection(asked.question.split("\n")) : el("p", "", asked.question),
    asked.action && el("p", "", badge(asked.action === "reject" ? "refused" : "ok", PAST[asked.action]), " by ", el("b", "", asked.by), ` at ${moment(asked.decided)}`),
    block(asked.text),
    asked.changes && [el("div", "faint", "With these changes"), block(asked.changes)],
    asked.pending && el("p", "", badge("needs_input", "waiting for a person")));
}

function drawClaim(claim) {
  return el("div", "card",
    badge("plain", claim.kind), " ", claim.counts ? el("b", "", tally(claim.counts)) : badge(claim.supports ? "ok" : "against", claim.supports ? "for" : "against"),
    el("p", "", claim.statement),
    claim.quote && el("blockquote", "", claim.quote));
}

function drawRequest(request) {
  const cached = request.cached ? ` (${number(request.cached)} cached)` : "";
  const figures = [`${number(request.input)} in${cached}`, `${number(request.output)} out`, duration(request.end - request.start), dollars(request.cost)];
  return el("div", "line", el("b", "", request.model), el("span", "faint", figures.filter(Boolean).join(" \u00b7 ")), block(request.error, "bad"));
}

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
    (message.calls ?? []).map((wish) => block(`\u2192 ${wish}`)));
}

function drawDetails(call) {
  const path = lineage(call), goal = path.findLast((each) => "goal" in each).goal, root = path.length === 1;
  const figures = [call.kind, call.status !== "interrupted" && duration(call.end - call.start), call.calls && `${plural(call.calls, "call")} below`,
    call.tokens && plural(call.tokens, "token"), call.unpriced ? "cost unknown" : dollars(call.cost)];
  $("details").replaceChildren(el("div", "",
    el("div", "path", path.slice(0, -1).map((above) => [button("link", () => (select(above), $("details").focus()), above.name), " \u203a "])),
    el("h2", "", call.name, " ", badge(call.status), " ", call.rule && badge(call.status, call.rule)),
    el("div", "faint", figures.filter(Boolean).join(" \u00b7 ")),
    el("div", "faint", `Started ${moment(call.start)}`),
    call.error && part("Error", block(call.error, "bad"), call.traceback && el("details", "", el("summary", "", "Traceback"), block(call.traceback))),
    call.partial && part("Unfinished answer", block(call.partial)),
    call.doubt && part("Outcome unknown", el("p", "", "This effect was started, and its end is not on record.")),
    call.asked && part("People", batched(call.asked, drawAsked)),
    root && run.cancelled.map((each) => part("Cancelled", el("p", "", `By ${each.by} at ${moment(each.time)}`))),
    goal && part("Goal", el("p", "", goal)),
    root && run.constraints.length && part("Constraints", run.constraints.map((each) => el("p", "", each))),
    call.claims && part("Claims", batched(call.claims, drawClaim)),
    call.arguments && part("Arguments", block(call.arguments)),
    call.editedFrom && part("Arguments before a person's edit", block(call.editedFrom)),
    call.value && part("Result", block(call.value)),
    call.restarts && part("Restarts", batched(call.restarts, (each) => [el("div", "faint", moment(each.time)), block(each.error, "bad")])),
    call.compactions && part("Compactions", batched(call.compactions, drawCompaction)),
    call.requests && part("Model requests", batched(call.requests, drawRequest)),
    call.messages && part(call.repliesOnly ? "The model's replies" : "Conversation", batched(call.messages, drawMessage)),
    root && axis.marks.length && part("Pauses", batched(axis.marks, ([kind, time]) => el("div", "line", el("b", "", kind), el("span", "faint", moment(time))))),
    root && run.limits && part("Limits", block(run.limits))));
  $("details").scrollTop = 0;
}
