from orchestrator import Orchestrator


def run(call):
    return Orchestrator().run_sync(call)


def put(path, text="SECRET"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path
