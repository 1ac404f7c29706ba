// Conversations, to read.
import { address, follow, get, viewer } from "./api.js";
import { badge, el, empty, fill, heading, inUse, link, loading, moment } from "./dom.js";
import { filtered } from "./filters.js";

const SPEAKERS = { user: "User", assistant: "Assistant", runtime: "Note from the runtime, not from a person" };

function results(page) {
  let drawn;
  const drawRow = ({ id, owner, title, status, updated }) => link("row chat", address(`conversations/${encodeURIComponent(id)}`, { owner }),
    el("span", "what", el("b", "clipped", title || id), el("span", "faint clipped", moment(updated), owner !== null && ` \u00b7 ${owner}`)),
    el("span", "status", badge(status)));
  follow(page, 5, () => get("conversations", { owner: page.params.owner }), ({ conversations }) => {
    if (drawn && (drawn === JSON.stringify(conversations) || (drawn !== "[]" && inUse(page.root)))) return;
    drawn = JSON.stringify(conversations);
    const hint = viewer.operator ? "To read an owner's, type their name above." : "Yours appear here once you have written to the agent.";
    fill(page.root, conversations.length ? el("div", "panel", conversations.map(drawRow)) : empty("No conversations", hint));
  });
}

export function conversations(page) {
  fill(page.root, heading("Conversations"), filtered(page, "conversations", ["owner"], results)).className = "narrow";
}

const folded = (summary, text) => el("details", "", el("summary", "", summary), el("pre", "", text));

function drawMessage({ role, text, name, calls, files }) {
  return el("li", `message ${role}`,
    role === "tool" ? folded(`Result of ${name}`, text) : [el("h2", "", SPEAKERS[role]), text && el("p", "text", text)],
    calls?.map((call) => folded(`Calls ${call.name}`, call.arguments)),
    files?.map((file) => el("p", "faint", `Attached: ${file}`)));
}

export function conversation(page) {
  const { id, params: { owner } } = page, list = el("ol", "messages", loading());
  let drawn = [];
  fill(page.root, heading("Conversation"), el("p", "", link("", address("conversations", { owner }), "All conversations", owner && ` of ${owner}`)), list).className = "narrow";
  follow(page, 3, () => get("conversation", { id, owner }), ({ messages }) => {
    // Only what differs is drawn again, so that what a reader has unfolded stays open.
    const latest = messages.map((message) => JSON.stringify(message));
    let same = 0;
    while (same < drawn.length && drawn[same] === latest[same]) same++;
    for (const stale of [...list.children].slice(same)) stale.remove();
    for (const message of messages.slice(same)) list.append(drawMessage(message));
    drawn = latest;
  });
}
