// One thing that waits for a person. An update never changes a card's height, or anything that was typed into it.
import { post, runAddress } from "./api.js";
import { age, badge, button, el, field, fill, link, moment, set, title, write } from "./dom.js";
import { editor, pairs, parse, readable } from "./values.js";

const KINDS = {
  approval: {
    label: "Approval", why: "What is asked", hint: "Nothing happens until you decide. An approval is for this one time.",
    approve: "Approve", edit: "Edit", reject: "Reject",
  },
  question: {
    label: "Question", hint: "The run waits for your answer.",
    answer: "Send answer", answerLabel: "Your answer", reject: "Decline",
  },
  effect: {
    label: "May have happened", why: "What is known", hint: "Check whether it happened before you decide. Running it could do it twice.",
    approve: "Run it", answer: "It already happened", answerLabel: "What was its result?", reject: "Do not run it",
  },
};
const PAST = { approve: "Approved", reject: "Rejected", answer: "Answered" };
const GONE = "This no longer waits. Someone else decided it, or its run ended.";
const DIFF_LINES = { "+": "added", "-": "removed", "@": "faint" };

const section = (name, ...body) => el("section", "", el("h3", "", name), ...body);
const diffLines = (change) => change?.diff.map((line) => el("div", DIFF_LINES[line[0]], line.replace(/^@@ \S+ \+(\d+).*/, "From line $1")));

export function card(item) {
  const kind = KINDS[item.kind], isQuestion = item.kind === "question";
  const values = item.arguments.map(({ name, json }) => [name, parse(json)]);
  const waited = set(el("span", "faint waited clipped"), { title: `Since ${moment(item.since)}` });
  const diff = set(el("div", "diff", diffLines(item.change)), { tabIndex: 0, role: "group", ariaLabel: "Changes to the file" });
  const shown = el("div", "", pairs(values.map(([name, value]) => [title(name), readable(value)])));
  const controls = el("div"), error = set(el("p", "error"), { role: "alert" });
  const hint = item.actions.length ? kind.hint : `This waits for ${isQuestion ? "its owner" : "an approver"}. You can only watch it.`;
  const note = set(el("p", "", hint), { role: "status" });
  // The unseen copies hold room for the longest thing that an update can say here.
  const footer = el("footer", "", controls, error, el("div", "note faint", note, el("p", "unseen", hint), el("p", "unseen", GONE)));
  const name = isQuestion ? item.question : title(item.name);
  const node = set(el("article", "card",
    el("div", "meta", badge(item.kind, kind.label), waited),
    el("h2", "text", name),
    el("p", "faint", item.owner !== null && ["For ", el("b", "", item.owner), ", "], item.owner === null ? "In " : "in ", link("", runAddress(item.run), `a run of ${item.skill}`),
      item.path.length > 2 && [", through ", item.path.slice(1, -1).join(" \u203a ")]),
    item.goals.length > 0 && section("What it is for", item.goals.map((goal) => el("p", "text", goal))),
    !isQuestion && section(kind.why, el("p", "text", item.question)),
    item.change && section(item.change.new_file ? "New file" : "Changes to the file", el("p", "text", item.change.path), diff),
    !isQuestion && values.length > 0 && section("Details", shown),
    footer), { ariaLabel: name });
  let decided = false, sending = false, change = JSON.stringify(item.change);

  function settle(tone, headline, next) {
    decided = true;
    const outcome = set(el("div", `outcome ${tone}`, el("b", "", headline), " ", next), { tabIndex: -1, role: "status" });
    const focused = node.contains(document.activeElement) || document.activeElement === document.body;
    footer.style.minHeight = `${footer.getBoundingClientRect().height}px`;
    fill(footer, outcome);
    node.classList.remove("gone");
    node.classList.add("settled");
    write(waited, "");
    if (focused) outcome.focus({ preventScroll: true });
  }

  async function decide(action, more = {}) {
    if (sending) return;
    sending = footer.ariaBusy = true;
    write(error, "");
    try {
      const { goes_on, next } = await post("decide", { run: item.run, id: item.id, action, ...more });
      const edits = Object.entries(more.arguments_json ?? {}).map(([name, json]) => [title(name), readable(parse(json))]);
      settle(goes_on ? "ok" : "needs_input", `${PAST[action]}${edits.length ? " with your changes" : ""}.`, [next, edits.length > 0 && pairs(edits)]);
    } catch (failure) {
      if (failure.status === 409) settle("failed", "This choice was not used.", [failure.message, more.text && el("p", "text", `You wrote: ${more.text}`)]);
      else write(error, failure.message);
    }
    sending = footer.ariaBusy = false;
  }

  function form(body, label, tone, submit, other = button("", () => offer().focus(), "Back")) {
    const onsubmit = (event) => (event.preventDefault(), submit());
    // Enter in a field would otherwise approve an edit that is half made.
    const onkeydown = (event) => void (event.key === "Enter" && event.target.matches("input") && event.preventDefault());
    write(error, "");
    fill(controls, set(el("form", "stack", body, el("div", "buttons", el("button", tone, label), other)), { onsubmit, onkeydown }));
    return controls.querySelector("input, textarea, select, button");
  }

  // These outlive their forms, so Back loses nothing.
  const reason = set(el("textarea"), { rows: 2 }), answer = set(el("textarea"), { rows: 2, required: true });
  let editors;
  const answerForm = (other) => form(field(kind.answerLabel, answer), "Send answer", "primary", () => decide("answer", { text: answer.value }), other);
  const ACTIONS = {
    approve: () => decide("approve"),
    answer: () => answerForm().focus(),
    reject: () => form(field("Reason (optional)", reason), kind.reject, "danger", () => decide("reject", { text: reason.value })).focus(),
    edit() {
      editors ??= values.map(([name, value]) => [name, editor(value, title(name))]).map(([name, part]) => ({ name, ...part, before: part.json() }));
      const submit = () => {
        const changed = editors.filter((each) => each.json() !== each.before).map((each) => [each.name, each.json()]);
        decide("approve", changed.length ? { arguments_json: Object.fromEntries(changed) } : {});
      };
      const secrets = item.arguments.some((each) => each.masked) && el("p", "faint", "*** stands for a secret. Leave that value as it is to keep it.");
      form([el("h3", "", "Change what you need"), pairs(editors.map((each) => [title(each.name), each.node])), secrets], "Approve with changes", "primary", submit).focus();
    },
  };

  function offer() {
    const offered = item.actions.filter((action) => action !== "edit" || values.length);
    const buttonFor = (action) => button(action === "approve" && item.kind === "approval" ? "primary" : "", ACTIONS[action], kind[action]);
    write(error, "");
    if (isQuestion && offered.includes("answer")) return answerForm(offered.includes("reject") && buttonFor("reject"));
    return fill(controls, offered.length > 0 && el("div", "buttons", offered.map(buttonFor))).querySelector("button");
  }

  // `latest` is the item as the server has it now, or undefined. The buttons of one that is gone still work, and say who was first.
  function update(latest, now) {
    if (decided || sending) return;
    node.classList.toggle("gone", !latest);
    write(waited, latest ? `Waiting ${age(now - item.since)}` : "No longer waiting");
    if (latest && item.change && JSON.stringify(latest.change) !== change) {
      change = JSON.stringify(latest.change);
      diff.style.height = `${diff.getBoundingClientRect().height}px`;
      fill(diff, el("div", "error", "The file has changed since this was first shown."), diffLines(latest.change));
    }
    write(note, latest ? hint : GONE);
  }

  offer();
  return { node, update };
}
