// Everything that was put to a person, with what waits first.
const STATE_TONES = { waiting: "needs_input", rejected: "refused", cancelled: "cancelled", withdrawn: "cancelled" };
const stateOf = (asked) => (isWaiting(asked) ? "waiting for a person" : asked.state);

const drawObjection = ([question, ...reasons]) => [
  el("p", "", question, " ", badge("needs_input", "untrusted text")),
  el("ul", "reasons", reasons.map((reason) => el("li", "", reason)))];

function drawAsked(asked, heading) {
  const card = el("div", "card", heading,
    el("p", "", badge(STATE_TONES[asked.state] ?? "ok", stateOf(asked)),
      asked.decided && [" by ", el("b", "", asked.by), ` at ${moment(asked.decided)}`],
      !asked.decided && !isWaiting(asked) && " before anybody decided"),
    block(asked.text),
    asked.steered ? drawObjection(asked.question.split("\n")) : el("p", "", asked.question),
    block(asked.arguments),
    asked.changes && [el("div", "faint", "With these changes"), block(asked.changes)],
    el("p", "faint", `${asked.kind} ${asked.id}, asked ${moment(asked.time)}`),
    asked.commands && options.nextSteps !== false && [
      el("p", "faint", "To decide, run one of these, with --store if the run is not in the default store:"),
      asked.commands.map((command) => block(command, "command"))]);
  card.dataset.item = asked.id;
  return card;
}

function drawApprovals() {
  const all = calls.flatMap((call) => (call.asked ?? []).map((asked) => ({ call, asked })));
  const listed = all.filter(({ call }) => !tree.matches || tree.matches.has(call))
    .sort((a, b) => isWaiting(b.asked) - isWaiting(a.asked) || a.asked.time - b.asked.time);
  $("view-approvals").textContent = all.length ? `Approvals (${number(all.length)})` : "Approvals";
  const card = ({ call, asked }) => drawAsked(asked, button("link", () => choose(call), lineage(call).map(labelOf).join(" \u203a ")));
  const nothing = all.length ? "No approval matches." : "Nothing in this run was put to a person.";
  patch($("approvals"), listed.length ? batched("approvals", listed, card, drawApprovals) : el("p", "empty", nothing));
}
