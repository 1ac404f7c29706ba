"""Skill folders and scripted runs."""

from orchestrator import Orchestrator
from orchestrator.testing import ScriptedModel


def write_skill(root, name, header="", body="Do it.", **files):
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    text = f"---\nname: {folder.name}\ndescription: About {folder.name}\n{header}\n---\n{body}\n"
    (folder / "SKILL.md").write_text(text)
    for file, content in files.items():
        (folder / file).parent.mkdir(exist_ok=True, parents=True)
        (folder / file).write_text(content)
    return folder


def play(skills, call, scripts):
    """The result, and the model with its record of requests."""
    with ScriptedModel(scripts) as model:
        return Orchestrator(skills, model=model).run_sync(call), model


def offered(model, agent):
    return {tool.name for request in model.requests if request.agent == agent for tool in request.tools}


def heard(model, agent):
    last = [request for request in model.requests if request.agent == agent][-1]
    return "\n".join(message.text for message in last.messages)
