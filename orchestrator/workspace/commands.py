"""Whether a shell command fits patterns such as `git:*`, `git *` and `npm test`.

Allowing and denying err in opposite directions: a command that is in doubt is not allowed, and is denied.

A denial sees through paths, substitutions and wrappers such as `env`, `xargs` and `sh -c`. It also refuses
bad syntax, and a variable or glob where one of its words could stand. So `git push:*` refuses `git -C app
$A`, but not `git log $A`.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_BYTES = 100_000
MAX_NESTING = 4
_JOINERS = {"program", "list", "pipeline", "&&", "||", "|", ";"}
_TEXT = {"command_name", "word", "number", "raw_string", "string", "string_content", '"', "concatenation"}
# The parser and bash disagree on whether some of these separate words.
_ODD = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\ufeff]|\\\n")
# Programs that read an argument as a script.
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "eval", "source", "trap", "watch", "su", "flock", "parallel"}
# Programs, and actions of `find`, that run the command which follows them.
_WRAPPERS = {
    *("builtin", "busybox", "command", "coproc", "doas", "env", "exec", "ionice", "nice", "nohup", "setsid"),
    *("stdbuf", "sudo", "time", "timeout", "xargs", "-exec", "-execdir", "-ok", "-okdir"),
}


def fits(command: str, patterns: Iterable[str]) -> bool:
    """Whether it is only plain commands, joined by `&&`, `||`, `|` or `;`, each of which fits a pattern."""
    if (root := _parsed(command)) is None or _ODD.search(command):
        return False
    globs, found = [glob for pattern in patterns for glob in _globs(pattern)], False
    waiting = [root]
    for node in waiting:
        if node.type in _JOINERS:
            waiting += node.children
            continue
        words = [_literal(child) for child in node.children]
        if node.type != "command" or None in words or words != _split(_text(node)):
            return False
        line, found = "\0".join(map(str, words)), True
        if not any(fnmatchcase(line, glob) for glob in globs):
            return False
    return found


def may_fit(command: str, pattern: str, depth: int = 0) -> bool:
    """Whether any part of its text may run what the pattern names. What a program does is not seen."""
    wanted = _words(pattern)
    # A backslash joins two lines, unless it is escaped or ends a comment.
    joined = re.sub(r"\\(.)", lambda each: "" if each[1] == "\n" else each[0], command, flags=re.DOTALL)
    if (
        not wanted
        or depth > MAX_NESTING
        or re.search(r"#.*\\\n", command)
        or (root := _parsed(joined)) is None
    ):
        return True
    return any(_may_run(_arguments(node), wanted, pattern, depth) for node in _commands(root))


def is_within(pattern: str, others: Iterable[str]) -> bool:
    """Whether one of the others takes in all that this pattern does."""
    line = "\0".join(_words(pattern))
    return any(fnmatchcase(line, glob) for other in others for glob in _globs(other))


def pattern_for(command: str) -> str:
    """One to suggest to the operator: the command's last program if it is plain, or else the whole tool."""
    root = _parsed(command)
    programs = [_arguments(node)[0] for node in _commands(root)] if root and fits(command, ["*"]) else []
    return f"{programs[-1]}:*" if programs and programs[-1] else "*"


def _may_run(words: list[str | None], wanted: list[str], pattern: str, depth: int) -> bool:
    """None stands for a word that is known only when the command runs.

    Behind a wrapper any word may be a program, and so may an unknown one until the program has surely come.
    """
    words = _with_placeholders(words)
    wrapper, awaits_program, piped = "", True, list[None]()
    for after, (before, word) in enumerate(pairwise([None, *words]), 1):
        if word is None:
            if awaits_program:
                return True
            continue
        name = _program(word)
        if _like(name, _program(wanted[0])) and _may_have([*words[after:], *piped], wanted[1:]):
            return True
        if wrapper == "env" and awaits_program and re.match(r"-\w*S|--s", word):
            return True  # `env -S` splits its text by rules of its own
        if name in ("xargs", "parallel"):
            piped = [None]
        if name in _SHELLS or (word == "." and awaits_program):
            scripts = _scripts([*words[after:], *piped])
            if not scripts or any(may_fit(script, pattern, depth + 1) for script in scripts):
                return True
            wrapper, awaits_program = name, False
        elif name in _WRAPPERS or name == "find":
            wrapper, awaits_program = name, name != "find"
        elif not wrapper:
            return False
        elif _is_operand(word, before):
            awaits_program = False
    # In `xargs env`, the program comes from the pipe.
    return awaits_program and bool(piped) and wrapper != "xargs"


def _with_placeholders(words: list[str | None]) -> list[str | None]:
    """What `find` or `xargs -I` fills in is unknown. The option that names the placeholder is left out."""
    found: list[str | None] = []
    mark, is_xargs = "", False
    for before, word in pairwise([None, *words]):
        if is_xargs and word and (option := re.match(r"-[Ii]|--replace=?", word)):
            mark = word[option.end() :] or "{}"
        elif is_xargs and word and before == "-I":
            mark = word
        else:
            found.append(None if word and mark and mark in word else word)
            name = _program(word or "")
            is_xargs = name == "xargs" or (is_xargs and not _is_operand(word or "", before))
            mark = "{}" if name == "find" and not mark else mark
    return found


def _scripts(arguments: Sequence[str | None]) -> set[str]:
    """What a shell may run: each operand, or all from the first on. Empty if that cannot be seen."""
    words = [word for word in arguments if word is not None]
    operands = [
        word
        for before, word in pairwise(["", *words])
        if not word.startswith(("-", "+")) and not re.fullmatch(r"[-+]\w*[oO]", before)
    ]
    if None in arguments or not operands:
        return set()
    first = words.index(operands[0])
    if any(re.match(r"-\w*s|/dev/|/proc/", word) for word in words[: first + 1]):
        return set()  # it reads a pipe
    return {*operands, " ".join(words[first:])}


def _may_have(arguments: Sequence[str | None], wanted: list[str]) -> bool:
    """Other words may stand between the wanted ones, as in `git -C app push`.

    An unknown word may be any of them, unless another subcommand has surely come, as in `git log $A`.
    """
    left = [word for word in wanted if word != "*"]
    awaits_subcommand, is_other = bool(left) and not wanted[0].startswith(("-", "*")), False
    for before, word in pairwise([None, *arguments]):
        if word is None:
            if not is_other:
                return True
        elif left and _like(word, left[0]):
            del left[0]
            awaits_subcommand = is_other = False
        elif awaits_subcommand and _is_operand(word, before):
            is_other = True
    return not left


def _is_operand(word: str, before: str | None) -> bool:
    """Whether it is surely no option, option's value, assignment or number."""
    may_be_value = before not in _WRAPPERS and re.fullmatch(r"-[\w-]*[A-Za-z]", before or "")
    return not (may_be_value or "=" in word or re.match(r"[-+]|\.?\d", word))


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _parsed(command: str) -> Node | None:
    from tree_sitter import Parser

    if len(source := command.encode(errors="replace")) > MAX_BYTES:
        return None
    root = Parser(_bash()).parse(source).root_node
    return None if root.has_error or any(map(_is_misread, _below(root))) else root


def _is_misread(node: Node) -> bool:
    """The parser sometimes joins what bash keeps apart, such as an argument and the next line's command."""
    text = _text(node)
    match node.type:
        case "word":
            return "\n" in text
        case "simple_expansion":
            return len(text.split()) > 1
        case "file_redirect":
            return len(node.children_by_field_name("destination")) > 1
        case "command":
            between = text.count("\n") - sum(_text(child).count("\n") for child in node.children)
            return between > 0 or any(a.end_byte == b.start_byte for a, b in pairwise(_words_of(node)))
    return False


def _below(node: Node) -> list[Node]:
    found = [node]
    for each in found:
        found += each.children
    return found


def _commands(root: Node) -> Iterator[Node]:
    return (node for node in _below(root) if node.type == "command")


def _words_of(command: Node) -> list[Node]:
    return [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]


def _arguments(command: Node) -> list[str | None]:
    """Its program and arguments. A glob or braces may turn into anything, as a variable may."""
    nodes = _words_of(command)
    return [None if _expands(node) else _literal(node) for node in nodes] or [None]


def _expands(node: Node) -> bool:
    bare = "".join(_text(part) for part in _below(node) if part.type == "word")
    return bool(re.search(r"[*?[]", bare)) or ("{" in bare and ("," in bare or ".." in bare))


def _literal(node: Node) -> str | None:
    """The word without its quotes, unless it has a substitution or is no word at all."""
    for part in _below(node):
        is_read = part.type in ("word", "string_content")
        if part.type not in _TEXT or (is_read and re.search(r"[$`]", re.sub(r"\\.", "", _text(part)))):
            return None
    words = _split(_text(node))
    return words[0] if len(words) == 1 else None


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _words(pattern: str) -> list[str]:
    return _split(re.sub(r":\*$", " *", pattern.strip()))


def _globs(pattern: str) -> list[str]:
    """Over words that are joined by NUL. A last `*` also stands for no argument at all."""
    line = _only_stars("\0".join(_words(pattern)))
    return [line, line.removesuffix("\0*")] if line else []


def _only_stars(glob: str) -> str:
    return re.sub(r"[?[]", r"[\g<0>]", glob)


def _like(word: str, glob: str) -> bool:
    return fnmatchcase(word, _only_stars(glob))


def _program(word: str) -> str:
    return word.rpartition("/")[2]
