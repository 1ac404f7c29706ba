"""Which file gets a name, and whether grants to that name can be taken to mean that file."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from orchestrator.skillfiles.header import Header, is_agent_file, plain_name, usual_name
from orchestrator.skillfiles.problems import SkillProblem


class Naming:
    """`is_addressed` tells whether a grant picks a name out, and is not simply for all skills."""

    def __init__(
        self,
        headers: Sequence[Header],
        broken: Sequence[Path],
        roots: Collection[Path],
        is_addressed: Callable[[str], bool],
    ) -> None:
        self._roots, self._is_addressed = roots, is_addressed
        paths = (*broken, *(header.path for header in headers))
        self._folders = {path.parent for path in paths if not is_agent_file(path)}
        self._broken = {plain_name(usual_name(path)): path for path in broken}
        self.chosen: dict[str, Header] = {}
        self.contested: set[str] = set()
        self.left_out: list[SkillProblem] = []
        rivals: dict[str, list[Header]] = {}
        for header in headers:
            rivals.setdefault(header.name, []).append(header)
        for same in rivals.values():
            self._settle(sorted(same, key=self._rank))

    def _rank(self, header: Header) -> tuple[bool, ...]:
        """An agent's file need not bear its name, so among agents only the order of their folders counts."""
        return (
            self._host(header) is not None,
            header.is_agent,
            not (header.is_agent or header.named_as_folder),
        )

    def _host(self, header: Header) -> Path | None:
        """The folder of the skill that bundles this file, unless the operator named a folder in between."""
        folder = header.path.parent
        while header.path not in self._roots and folder not in self._roots and folder != folder.parent:
            if (folder := folder.parent) in self._folders:
                return folder
        return None

    def _settle(self, same: Sequence[Header]) -> None:
        first, name = same[0], same[0].name
        addressed = self._is_addressed(name)
        if addressed and (doubt := self._doubt(first)):
            for header in same:
                self._leave_out(header, f"{name!r} has grants of its own and {doubt}", error=True)
            return
        self.chosen[name] = first
        for header in same[1:]:
            if not first.path.samefile(header.path):
                self.contested.add(name)
                cost = ", and neither gets the grants to that name" if addressed else ""
                self._leave_out(header, f"{first.path} is also named {name!r}{cost}. Rename one.", addressed)

    def _doubt(self, header: Header) -> str | None:
        if host := self._host(header):
            return f"this name is claimed from within the skill in {host}. Move it out, or name its folder."
        if rival := self._broken.get(header.name):
            return f"may mean {rival}. Mend that file, or rename one."
        return None

    def _leave_out(self, header: Header, why: str, error: bool) -> None:
        cause = f"Left out, since {why}"
        self.left_out.append(
            SkillProblem(header.path, header.name_line, cause, "error" if error else "warning")
        )
