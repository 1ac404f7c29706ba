// The run as far as it is known. A call stays one object through all updates, so others can hold on to it.
let run, axis, calls = [], statements = [], statementsLeftOut = 0;
const messages = [], byId = new Map();

const parentOf = (call) => byId.get(call.id.slice(0, Math.max(call.id.lastIndexOf("."), 0)));
const labelOf = (call) => call.label ?? call.name;
const isWaiting = (asked) => asked.state === "waiting";
const wasRetried = (call) => call.requests?.slice(0, -1).some((request) => request.error);

function lineage(call) {
  const path = [];
  for (let at = call; at; at = parentOf(at)) path.unshift(at);
  return path;
}

function absorb(data) {
  ({ run, axis, statements = statements, statementsLeftOut = statementsLeftOut } = data);
  messages.length = data.firstMessage;
  for (const message of data.messages) messages.push(message);
  for (const row of data.calls) {
    const call = byId.get(row.id) ?? {};
    for (const name of Object.keys(call)) delete call[name];
    const steps = row.id.split(".");
    byId.set(row.id, Object.assign(call, row, { open: !("end" in row), level: steps.length - 1, place: Number(steps.at(-1)) }));
  }
  for (const call of byId.values()) if (call.open) call.end = axis.end;
}

const MEASURES = { time: (call) => call.end - call.start, tokens: (call) => call.tokens, cost: (call) => call.cost ?? 0 };

// Parents come first. Siblings are in the order of their start, or largest first by a measure.
function order(key) {
  const measure = MEASURES[key] ?? (() => 0), children = Map.groupBy(byId.values(), parentOf);
  const reversed = (parent) => (children.get(parent) ?? []).sort((a, b) => measure(a) - measure(b) || b.place - a.place);
  calls = [];
  for (const stack = reversed(undefined); stack.length; ) {
    const call = stack.pop();
    call.branch = children.has(call);
    calls.push(call);
    for (const child of reversed(call)) stack.push(child);
  }
}
