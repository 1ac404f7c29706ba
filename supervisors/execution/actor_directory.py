"""Starting Actors, under names that stay the same across a restart or a resume."""

import re
from typing import Any

from actors.calls.call import call_to
from actors.calls.mailbox import Ref
from actors.definitions.skill import ActorDefinition
from actors.values.copying import BadValue, Portable
from actors.values.ids import dotted
from supervisors.execution.actor_cell import ActorCell
from supervisors.execution.actor_replay import rebuild
from supervisors.execution.resume_order import Gates, ResumeOrder
from supervisors.execution.services import services_of
from supervisors.journal.class_lookup import Unreadable
from supervisors.policy.refusal import Refusal
from supervisors.replay.call_record import record_of
from supervisors.replay.memory_recorder import start_was_refused
from supervisors.replay.recovered import Recovered
from supervisors.tree.admission import check_start
from supervisors.tree.conclusion import take
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import submit


class ActorDirectory:
    """The Refs of one run that recorded values may hold. Only a resumed run has `gates` and `recovered`."""

    def __init__(self, gates: Gates | None = None, recovered: Recovered | None = None) -> None:
        self.gates, self._recovered = gates, recovered
        self._refs: dict[str, Ref[Any, Any]] = {}
        self._awaited: dict[str, ActorCell] = {}  # Actors that others know of, until they are started again

    def recorded_ref(self, name: str, label: str) -> Ref[Any, Any]:
        """A Ref in a recorded value. Its Actor has ended, or its starter has yet to start it again."""
        assert self.gates is not None and self._recovered is not None
        if label not in self._refs:
            definition = self.gates.run.authority.directory.get(name)
            if not isinstance(definition, ActorDefinition):
                raise Unreadable(f"the Actor {name!r} is not registered")
            cell = ActorCell(definition, label)
            numbers = re.search(r"#(\d{1,9})-(\d{1,9})$", label)
            starter = self._recovered.records.get(int(numbers[1])) if numbers else None
            if numbers and starter is not None and starter.is_open:
                cell.address, cell.order = (starter, int(numbers[2]) - 1), ResumeOrder(self.gates)
                self._awaited[label] = cell
            elif starter is not None:
                cell.explain_stop(f"its starter {starter.name!r} has ended")
            self._refs[label] = Ref(cell, label)
        return self._refs[label]

    def add(
        self, definition: ActorDefinition, arguments: dict[str, Any], starter: Invocation
    ) -> tuple[ActorCell, Ref[Any, Any]]:
        record, task = record_of(starter), starter.task
        number = len(task.owned)
        # Free of timing and of attempts, so that a Ref is the same argument after a restart or a resume.
        label = f"{definition.name} #{record.number if record else dotted(starter.id)}-{number + 1}"
        cell = self._awaited.pop(label, None) or ActorCell(definition, label)
        cell.begin(arguments, starter)
        cell.address = (record, number) if record else None
        task.owned = owned = task.owned or []
        owned.append(cell.starter_ended)
        ref: Ref[Any, Any] = Ref(cell, label)
        if record is not None and (record.keeps or self._recovered is not None):
            ref = self._refs.setdefault(label, ref)
            ref._rebind(cell)
        return cell, ref


async def start_actor(
    starter: Invocation, definition: ActorDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Ref[Any, Any]:
    refusal = check_start(starter, definition)
    handed: list[Portable] = []
    try:
        arguments = definition.constructor.accept(args, kwargs, handed)
    except BadValue as error:
        refusal = refusal or Refusal("invalid_arguments", str(error))
    # It is reported like any other call that may not run.
    if refusal or starter.task.stop_reason or start_was_refused(starter, definition):
        take(starter, submit(starter, call_to(definition, (), {}), refusal=refusal)).unwrap()
    claims = starter.provenance().learn(handed) if handed else []
    services = services_of(starter)
    directory = services.actors = services.actors or ActorDirectory()
    cell, ref = directory.add(definition, arguments, starter)
    cell.knowledge.unread.append(claims)
    inbox = cell.address[0].inboxes.get(cell.address[1]) if cell.address else None
    if inbox is not None and not services.recorder.replaying:
        assert directory.gates is not None
        cell.order = cell.order or ResumeOrder(directory.gates)
        cell.order.is_rebuilding = True
        await rebuild(starter, cell, inbox)
        cell.order.rebuilt(inbox.waiting)
    elif cell.order is not None:
        cell.order.rebuilt(())
    return ref
