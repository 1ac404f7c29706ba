"""A stand-in for a language model, so that fact_check.py runs with no key.

It plays a judge, and looks in its document for sentences that have every significant word of the statement.
Then it compares negation, times, dates and numbers. It knows English and understands nothing: a
paraphrase gets "unknown", and a sentence with the same words in other roles can fool it.
"""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal

from orchestrator import (
    AssistantMessage,
    Model,
    ModelRequest,
    ModelResponse,
    TokenUsage,
    ToolCall,
)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text)


FILLER = words(
    "a an the is are was were be been has have had do does did of in on at to by for from with and"
)
FILLER += words("or as that this it its there s")
NEGATIONS = set(words("no not never none nothing nobody neither nor without false untrue denies denied"))
DOUBTS = set(words("may might could perhaps possibly maybe whether if unless unclear rumour rumor"))
SYNONYMS = {"began": "start", "begun": "start", "begin": "start", "begins": "start", "finished": "end"}
NUMERALS = words("zero one two three four five six seven eight nine ten eleven twelve")

CLAUSE_END = re.compile(
    r"[,;:]\s|\s(?:and|but|while|because|although|so|with|without)\s|\s(?=not (?:at |on |in )?\d)"
)
FIGURE = re.compile(
    r"(?P<bound>\b(?:before|after|until|over|under|(?:more|less|fewer) than|at (?:least|most)) )?"
    r"(?:(?P<date>\d{4}-\d\d-\d\d)"
    r"|(?P<hour>\d\d?)(?=:\d\d| ?[ap]m\b)(?::(?P<minute>\d\d))?(?::\d\d)?(?: ?(?P<half>[ap])m\b)?"
    r"|(?P<number>(?:(?<!\w)-)?\d{1,20}(?:,\d{3})*(?:\.\d+)?))"
)


class RuleModel(Model):
    name = "rule-based"

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        call = ToolCall("call", "final_answer", json.dumps(judgement(request), ensure_ascii=False))
        read = sum(len(message.text.split()) for message in request.messages)  # its tokens are words
        return ModelResponse(
            AssistantMessage(tool_calls=(call,)), TokenUsage(read, len(call.arguments.split()))
        )

    def cost(self, usage: TokenUsage) -> float:
        return 0.0


def judgement(request: ModelRequest) -> dict[str, str]:
    [statement] = labelled("Statement to judge", request.instructions)
    return judge(statement, "\n\n".join(labelled("FACT", request.messages[0].text)))


def labelled(label: str, text: str) -> list[str]:
    """What follows each such label: lines behind a margin, or else the last JSON string of its own line."""
    return [
        re.sub(r"\n\d*\|", "\n", lines)[1:] or json.loads(re.findall(r'"(?:[^"\\]++|\\.)*+"', head)[-1])
        for head, lines in re.findall(rf"^({label}.*)((?:\n\d*\|.*)*)", text, re.MULTILINE)
    ]


def verdict(stance: str, quote: str, reason: str) -> dict[str, str]:
    return {"stance": stance, "quote": quote, "reason": reason}


def judge(statement: str, document: str) -> dict[str, str]:
    claim = normal(statement)
    quotes: dict[bool | None, str] = {}
    for sentence in sentences(document):
        quotes.setdefault(
            agrees(claim, normal(sentence)),
            sentence if len(sentence) <= 500 else sentence[:500].rsplit(" ", 1)[0],
        )
    if True in quotes and False in quotes:
        return verdict("unknown", "", f'It says both "{quotes[True]}" and "{quotes[False]}"')
    if True in quotes:
        return verdict("for", quotes[True], "The words, figures and negation agree.")
    if False in quotes:
        return verdict("against", quotes[False], "The words agree, but a figure or the negation differs.")
    return verdict("unknown", "", "No sentence settles it.")


def agrees(claim: str, sentence: str) -> bool | None:
    """Whether the sentence agrees with the claim, or None if it does not say."""
    wanted = topic(claim)
    if not wanted or not wanted <= topic(sentence):
        return None
    if "?" in sentence or DOUBTS.intersection(words(sentence)).difference(words(claim)):
        return None
    clause = sentence if CLAUSE_END.search(claim) else deciding_clause(wanted, sentence)
    claimed, stated = figures(claim), figures(clause) or figures(sentence)
    if claimed <= stated:
        return negated(claim) == negated(clause)
    comparable = {kind for kind, _ in claimed - stated} <= {kind for kind, _ in stated - claimed}
    # "Not at 03:00" says nothing of 02:10, but "at 03:00" rules it out.
    return negated(claim) if comparable and not negated(clause) else None


def deciding_clause(wanted: set[str], sentence: str) -> str:
    """The clause that supplies the last word: in "it began at 1 and ended at 2", the end is at 2."""
    for clause in CLAUSE_END.split(sentence):
        if not (wanted := wanted - topic(clause)):
            return clause
    return sentence


def sentences(document: str) -> Iterator[str]:
    """A line break ends a sentence, as in a list or a log, unless the line was plainly wrapped."""
    passages: list[list[str]] = [[]]
    for line in (each.lstrip("> ").split() for each in document.splitlines()):
        so_far = passages[-1]
        if line and so_far and (line[0][0].islower() or so_far[-1] in FILLER or so_far[-1] in NEGATIONS):
            so_far += line
        else:
            passages.append(line)
    for passage in passages:
        yield from re.split(r"(?<=[.!?])(?<![ap]\.m\.) ", re.sub(r"^([-*>#]+|\d+\.) ", "", " ".join(passage)))


def normal(text: str) -> str:
    text = re.sub(r"[*`]", "", " ".join(text.casefold().split())).replace("no one", "nobody")
    text = re.sub(r"\b(?:cannot|\w+n['\u2019]t|rather than|instead of)\b", "not", text)
    text = re.sub(r"\b([ap])\.m\.", r"\1m", text)
    return re.sub(rf"\b({'|'.join(NUMERALS)})\b", lambda found: str(NUMERALS.index(found[0])), text)


def topic(text: str) -> set[str]:
    significant = set(words(FIGURE.sub(" ", text))).difference(FILLER, NEGATIONS)
    return {re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", SYNONYMS.get(word, word)) for word in significant}


def negated(text: str) -> bool:
    return sum(word in NEGATIONS for word in words(text)) % 2 == 1


def figures(text: str) -> set[tuple[str, object]]:
    """Each as a kind and a value. Only figures of one kind can contradict each other."""
    found: set[tuple[str, object]] = set()
    for match in FIGURE.finditer(text):
        if match["hour"]:
            hour = int(match["hour"])
            hour = hour % 12 + 12 * (match["half"] == "p") if match["half"] else hour
            kind, value = "time", f"{hour}:{match['minute'] or '00'}"
        elif match["date"]:
            kind, value = "date", match["date"]
        else:
            kind, value = "number", str(Decimal(match["number"].replace(",", "")).normalize())
        # "Over 100" and "over 200" can both be true, so a bound only ever matches itself.
        found.add((f"{match['bound']}{value}" if match["bound"] else kind, value))
    return found
