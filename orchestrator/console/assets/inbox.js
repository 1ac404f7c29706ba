// What waits for a person. Cards are only added at the end, and only removed on request, so no button moves.
import { follow, get, runAddress } from "./api.js";
import { card } from "./card.js";
import { button, el, empty, fill, heading, link, loading, number, set, write } from "./dom.js";

export function inbox(page) {
  const cards = new Map(), { run } = page.params;
  const list = el("div", "cards"), end = el("div", "", loading()), count = set(el("span", "faint clipped grow"), { role: "status" });
  const nothing = empty("Nothing waits for you", "Requests to approve and questions appear here by themselves.");
  const more = el("p", "empty faint", "More are waiting. They appear here as these are decided.");
  const finished = () => [...list.querySelectorAll(".settled, .gone")];
  const clear = button("unseen", () => {
    for (const node of finished()) node.remove();
    clear.classList.add("unseen");
    page.root.focus();
  }, "Clear finished");
  fill(page.root, heading("Inbox", count, clear),
    run && el("p", "faint", "Only what waits in ", link("", runAddress(run), "one run"), ". ", link("", "#/inbox", "Show everything")), list, end).className = "narrow";

  follow(page, 2, () => get("inbox", { run }), (data) => {
    const waiting = new Map(data.items.map((item) => [`${item.run} ${item.id}`, item]));
    for (const [key, item] of waiting) {
      if (!cards.has(key)) list.append(cards.set(key, card(item)).get(key).node);
    }
    for (const [key, { node, update }] of cards) {
      if (node.isConnected || waiting.has(key)) update(waiting.get(key), data.now);
      else cards.delete(key);
    }
    const total = `${number(waiting.size)}${data.more ? "+" : ""}`;
    write(count, `${total} waiting`);
    document.title = `${waiting.size ? `(${total}) ` : ""}Inbox \u00b7 Orchestrator`;
    clear.classList.toggle("unseen", !finished().length);
    fill(end, data.more ? more : !waiting.size && nothing);
  });
}
