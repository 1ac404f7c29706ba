"""Turns the operator's words, from flags and the configuration, into what skills and the main agent get."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from actors.definitions import Use
from actors.signature import suggestion
from orchestrator import Workspace
from orchestrator.cli.problems import WrongUsage
from orchestrator.cli.servers import Servers
from orchestrator.skillfiles.grants import registry_name


class Granting:
    def __init__(self, workspace: Workspace, servers: Servers, defined: Collection[str]) -> None:
        """`defined` has the names in the Python file, which go before those of built-in tools."""
        self._servers, self._defined = servers, defined
        self._built_in = {tool.name: tool for tool in workspace if tool.name not in defined}
        self.reading = [tool for tool in workspace.read_only if tool.name not in defined]
        self.names: dict[str, str] = {}
        """Every name or glob that was granted, and where."""

    def uses(self, words: Iterable[str], where: str) -> list[Use]:
        uses: list[Use] = []
        for word in words:
            name = word if word in self._defined else registry_name(word)
            if "(" in name:
                raise WrongUsage(
                    f"{where}: a pattern such as {word!r} cannot be enforced. Grant whole tools."
                )
            if name in self._servers.usable and name not in self._defined and name not in self._built_in:
                name += ".*"
            if name.partition(".")[0] not in self._servers.left_out:
                self.names[name] = where
                uses += [tool for key, tool in self._built_in.items() if fnmatchcase(key, name)]
                uses += [] if name in self._built_in else [name]
        return uses

    def require_known(self, registry: Collection[str]) -> None:
        known = [*self._built_in, *registry]
        for name, where in self.names.items():
            on_server = "." in name and f"{name.partition('.')[0]}.*" in registry
            if not on_server and not any(fnmatchcase(each, name) for each in known):
                raise WrongUsage(f"{where}: there is no tool or skill {name!r}.{suggestion(name, known)}")
