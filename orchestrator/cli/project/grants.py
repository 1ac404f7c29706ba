"""Turns the operator's words, from flags and the configuration, into what skills and the main agent get."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from actors.definitions.skill import Definition, Narrowed, Skill, Use
from actors.values.options import suggestion
from orchestrator import Policy, Workspace
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.project.mcp_servers import Servers
from orchestrator.config.loader import place_of
from orchestrator.config.settings import PolicySettings, Rules
from orchestrator.skillfiles.grants import command_pattern, registry_name, restricted_names
from supervisors.execution.abilities import ABILITIES
from supervisors.policy.conditions import AssumedCondition, CelCondition, Condition, Option

_PATTERNS = (
    "Name whole tools. The built-in bash takes patterns in grants, and in .claude/settings.json's deny."
)


class Granting:
    def __init__(self, workspace: Workspace, servers: Servers, defined: Mapping[str, Definition]) -> None:
        """`defined` has the names in the Python file, which go before those of built-in tools."""
        self._servers, self._defined, self._settings = servers, defined, workspace.claude_settings
        self._built_in = {tool.name: tool for tool in workspace if tool.name not in defined}
        # Granted as objects, so that metadata.uses can tell them from tools.
        self._skills = [each for each in defined.values() if isinstance(each, Skill)]
        self.reading = [tool for tool in workspace.read_only if tool.name not in defined]
        self.names: dict[str, str] = {}
        """Every name or glob that was granted, and where."""

    def _name(self, word: str, where: str) -> str:
        """The registry's name for Bash, mcp__git__log or a server as a whole."""
        if word in self._defined:
            return word
        name = registry_name(word)
        if "(" in name:
            raise WrongUsage(f"{where}: a pattern such as {word!r} cannot be enforced. {_PATTERNS}")
        is_server = name in self._servers.usable or name in self._servers.left_out
        return f"{name}.*" if is_server and name not in self._built_in else name

    def policy(self, written: PolicySettings, path: Path, skills: Collection[str]) -> Policy:
        """It takes the same spellings as a grant, or else `deny` or `approve` would miss what was granted."""
        where = f"{path}: policy"

        def names(words: list[str]) -> list[str]:
            read = [self._name(word, where) for word in words]
            return list(dict.fromkeys([*read, *(word for word in words if word in skills)]))

        def covered(words: list[str], more: Iterable[str] = ()) -> list[str]:
            """With the tools that would be a way round these."""
            shell = any(self._name(w, where) == "bash" and w != "bash" for w in words)
            return names([*words, *["run_script"] * shell, *more])

        def restricted(rules: Rules, others: list[str]) -> list[str]:
            """Another program's settings also name tools that only it has."""
            theirs = [name for word in others for name in restricted_names(word) if "(" not in name]
            theirs += ["write_file"] if "edit_file" in theirs else []  # there, Edit covers every change
            known = [name for name in theirs if not self.unknown(name, [*self._defined, *skills, *toolsets])]
            return covered(_always(rules), known)

        def conditions(option: Option, rules: Rules) -> Iterator[Condition]:
            for word, text in rules.items() if isinstance(rules, dict) else ():
                if not isinstance(text, str):
                    continue
                place = place_of(("policy", option, word), path)
                own = [CelCondition(option, name, text, place) for name in names([word])]
                yield from own
                # A way round has other arguments, so it is closed until it has an entry of its own.
                for name in covered([word]) if option != "allow_steered" else ():
                    if not any(fnmatchcase(name, glob) for glob in names(list(rules))):
                        why = f"it was written for {word!r}, which {name!r} could get round. "
                        why += f"Give {name} a condition of its own in policy.{option}"
                        yield AssumedCondition(option, name, str(own[0]), why)

        toolsets = [server.name for server in self._servers.usable.values()]
        policy = Policy(
            indirect={skill: names(words) for skill, words in written.indirect.items()},
            deny=restricted(written.deny, self._settings.denied),
            approve=restricted(written.approve, self._settings.held),
            allow_steered=names(_always(written.allow_steered)),
        )
        policy.conditions = (
            *conditions("deny", written.deny),
            *conditions("approve", written.approve),
            *conditions("allow_steered", written.allow_steered),
        )
        return policy

    def uses(self, words: Iterable[str], where: str) -> list[Use]:
        uses: list[Use] = []
        for word in words:
            if (pattern := command_pattern(word)) and "bash" in self._built_in:
                self.names["bash"] = where
                uses.append(Narrowed(self._built_in["bash"], pattern))
                continue
            name = self._name(word, where)
            server, dot, _ = name.partition(".")
            if not dot or name in self._defined or server not in self._servers.left_out:
                self.names[name] = where
                uses += [tool for key, tool in self._built_in.items() if fnmatchcase(key, name)]
                uses += [skill for skill in self._skills if fnmatchcase(skill.name, name)]
                is_ability = name in ABILITIES and name not in self._defined
                uses += [] if name in self._built_in or is_ability else [name]
        return uses

    def unknown(self, name: str, registry: Collection[str]) -> str | None:
        """What to say of a name or a glob that matches nothing. A server's tools get the benefit of doubt."""
        known = [*self._built_in, *ABILITIES, *registry]
        server, dot, _ = name.partition(".")
        on_server = dot and (f"{server}.*" in registry or server in self._servers.left_out)
        if on_server or any(fnmatchcase(each, name) for each in known):
            return None
        return f"there is no tool or skill {name!r}.{suggestion(name, known)}"


def _always(rules: Rules) -> list[str]:
    """The entries that have no condition."""
    return rules if isinstance(rules, list) else [word for word, rule in rules.items() if rule is True]
