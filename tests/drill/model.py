"""The clerk's model, over HTTP. Like a real one, it knows only what each request tells it."""

import json
import re
import time

from tests.models.server import Handler, Reply, ScriptedServer


def reply_to(messages):
    """Each edition of the prompt posts in another order, and odd ones post two entries at a time."""
    text = json.dumps(messages)
    edition = int(re.search(r"edition (\d+)", text)[1])
    wanted = re.search(r"Post these entries: ([\w -]+)", text)[1].split()
    receipts = re.findall(r"receipt for [\w-]+", json.dumps([m for m in messages if m["role"] == "tool"]))
    left = [entry for entry in wanted if f"receipt for {entry}" not in receipts]
    if not left:
        return Reply(text=("\n".join(receipts),))
    first = edition % len(left)
    chosen = (left[first:] + left[:first])[: 1 + edition % 2]
    calls = [("post_large" if "large" in entry else "post", json.dumps({"entry": entry})) for entry in chosen]
    return Reply(text=(f"As edition {edition} says, ", "I will post what is left."), calls=tuple(calls))


class Clerk(Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        time.sleep(0.02)  # so that some faults land during a request
        self.stream(reply_to(body["messages"]))


def clerk_server():
    server = ScriptedServer()
    server.RequestHandlerClass = Clerk
    return server
