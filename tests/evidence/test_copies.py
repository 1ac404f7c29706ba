"""A text counts once, in whatever form it was passed on."""

import os
import random
import subprocess
import sys
from statistics import median

import pytest

from orchestrator import Limits, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, verdict
from tests.evidence.kit import kinds, lines_run
from tests.evidence.texts import FORMS, ORIGINAL, QUOTE, REWRITE, STATEMENT, STORY


def team(texts, supports=True):
    """A tool that reads these texts by number, and a skill that claims the statement on the word of one."""

    @tool(read_only=True, source="doc:{number}")
    async def read(number: int) -> str:
        return texts[number]

    @skill(uses=[read])
    async def witness(ctx, number: int):
        ctx.claim(STATEMENT, cites=await ctx.attempt(read(number)), supports=supports)

    return read, witness


async def cited(*texts, supports=True, given=()):
    read, witness = team(texts, supports)

    @skill(uses=[read, witness])
    async def main(ctx):
        await ctx.gather(map(witness, range(len(texts))))
        return ctx.support(STATEMENT, given)

    return (await Orchestrator(limits=Limits(max_calls=5_000)).run(main())).unwrap()


async def judged(*texts, quotes=None):
    read, _ = team(texts)
    quotes = quotes or [QUOTE] * len(texts)

    @skill(uses=[read])
    async def main(ctx):
        judges = (MiniAgent("Judge", [read], judges=STATEMENT, name=f"j{n}") for n in range(len(texts)))
        assert all(result.unwrap().quote for result in await ctx.gather(judges))
        return ctx.support(STATEMENT)

    scripts = {f"j{n}": [call_tool(read, number=n), verdict("for", quote)] for n, quote in enumerate(quotes)}
    return (await Orchestrator(model=ScriptedModel(scripts)).run(main())).unwrap()


def prose(seed, words=80):
    rng = random.Random(seed)
    drawn = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(words)]
    return " ".join(" ".join(drawn[at : at + 10]).capitalize() + "." for at in range(0, words, 10))


@pytest.mark.parametrize("form", FORMS)
async def test_a_story_in_another_form_is_one_source(form):
    texts = STORY, FORMS[form](STORY), FORMS[form](ORIGINAL)
    support = await cited(*texts)
    assert (support.supporters, support.independent, support.exact) == (3, 2, True)
    assert (await judged(*texts, quotes=[QUOTE, "traffic", "harbour"])).independent == 2


async def test_the_finding_shows_both_passages():
    support = await judged(STORY, REWRITE, ORIGINAL)
    [finding] = support.findings
    assert (support.independent, finding.kind, finding.sources) == (2, "copy", ("doc:0", "doc:1"))
    assert finding.passages == (
        f"The city {QUOTE} at 06:30 and sent 14 extra ferries across the bay.",
        f"Officials {QUOTE} at 06:30 and put 14 extra ferries on the bay.",
    )
    assert all(passage in finding.message and passage in finding.cause for passage in finding.passages)


async def test_opponents_copies_count_as_one_too():
    support = await cited(STORY, FORMS["header"](STORY), ORIGINAL, supports=False)
    assert support.opposed == 2 and "2 opponents rely on copies" in str(support)


async def test_a_digest_of_two_stories_does_not_make_them_one():
    support = await cited(f"{STORY}\n\n{ORIGINAL}", STORY, ORIGINAL)
    assert [claim.root_sources for claim in support.grounds] == [{"doc:1"}, {"doc:2"}]
    assert support.exact


async def test_copies_are_found_beyond_the_excerpt_of_a_long_page():
    pages = [
        f"{prose(n, 1_500)}\n{STORY.replace(QUOTE, 'said the harbour bridge is closed')}" for n in (1, 2)
    ]
    assert (await cited(*pages)).independent == 1


async def test_pages_that_share_only_what_nobody_relies_on_stay_apart():
    assert (await judged(*(f"{text}\n{prose(0, 300)}" for text in (STORY, ORIGINAL)))).independent == 2


async def test_short_notes_that_state_one_fact_in_the_same_words_stay_apart():
    notes = "Ann: the city closed the harbour bridge to all traffic.", f"The city {QUOTE}, says Bo."
    assert (await judged(*notes)).independent == (await cited(*notes)).independent == 2


async def test_a_short_line_that_is_marked_as_quoted_is_a_copy():
    note = f"The city {QUOTE}."
    assert (await judged(note, f"> {note}\n\nThanks, I will take the boat.")).independent == 1


async def test_one_template_with_different_figures_is_no_copy():
    def log(host):
        lines = [
            f"{host}:0{n}:11 gate {host}{n} has {QUOTE} after {host * n} warnings today" for n in range(6)
        ]
        return "\n".join(lines)

    assert (await judged(log(11), log(17))).independent == (await cited(log(11), log(17))).independent == 2
    assert (await judged(log(11), f"Look at this:\n{log(11)}")).independent == 1


async def test_dates_in_a_header_do_not_hide_a_copy():
    pages = [f"Posted 2031-03-0{n} at 1{n}:00 as item {n}4 here\n{STORY}" for n in (1, 2)]
    assert (await judged(*pages)).independent == (await cited(*pages)).independent == 1


async def test_chinese_copies_are_found_and_short_notes_stay_apart():
    quote = "港口大桥已经全面封闭"
    story = f"工程师检查时发现一根主缆出现裂缝。市政府宣布{quote}并增派渡轮往返两岸。维修预计持续到明年春天。"
    other = f"今天早上我骑车到海边被两位警察拦了下来。他们说{quote}。排队坐船的人太多我只好回家办公。"
    support = await judged(story, f"海岸日报转载\n{story.replace('预计', '可能')}", other, quotes=[quote] * 3)
    assert support.independent == 2 and support.findings[0].sources == ("doc:0", "doc:1")


async def test_a_given_source_is_not_compared():
    support = await cited(STORY, FORMS["header"](STORY), given=["doc:0"])
    assert "copy" not in kinds(support)


async def test_a_passage_shows_no_secret():
    text = STORY.replace("at 06:30", "with password=hunter2hunter2")
    [finding] = (await judged(text, FORMS["header"](text))).findings
    assert QUOTE in finding.passages[0] and "hunter2" not in repr(finding)


async def test_a_line_of_a_private_key_is_not_shown():
    lines = [f"MIIE{prose(n, 10).replace(' ', '+').strip('.')}" for n in range(4)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])
    [finding] = (await judged(key, f"Backup\n{key}", quotes=[lines[2]] * 2)).findings
    assert finding.kind == "copy" and lines[2] not in finding.message


async def test_what_a_tool_without_a_source_gave_to_python_is_not_shown():
    @tool
    async def record() -> str:
        return STORY

    @tool
    async def backup() -> str:
        return f"Backup\n{STORY}"

    @skill(uses=[record, backup])
    async def witness(ctx, second: bool):
        ctx.claim(STATEMENT, cites=await ctx.attempt(backup() if second else record()))

    @skill(uses=[witness.with_tools])
    async def main(ctx):
        await ctx.gather([witness(False), witness(True)])

    [finding] = (await Orchestrator().run(main())).support(STATEMENT).findings
    assert (finding.kind, finding.passages) == ("copy", ()) and "Engineers" not in finding.message


async def test_no_cause_has_advice_for_python():
    read, witness = team([STORY, ORIGINAL, "Closed", "Alert"])

    @tool(source="doc:{number}")
    async def write(number: int, text: str) -> str:
        return "saved"

    @skill(uses=[read, write, witness])
    async def main(ctx):
        await ctx.call(read(3))
        await ctx.gather([witness(0), witness(2)])
        await ctx.call(write(1, "a guess"))
        await ctx.call(witness(1))
        ctx.claim(STATEMENT)
        await ctx.call(witness(0))
        return ctx.support(STATEMENT)

    findings = (await Orchestrator().run(main())).unwrap().findings
    assert len(findings) == 4 and all(finding.cause for finding in findings)
    for advice in "blind=", "given=", "ctx.claim", "Kind.", "read_only=":
        assert any(advice in finding.message for finding in findings)
        assert not any(advice in finding.cause for finding in findings)


def corpus(rng, stories, size):
    """Texts, and how many stories they tell."""
    told = [rng.randrange(stories) for _ in range(size)]
    forms = [form for name, form in FORMS.items() if name != "long page"]
    return [f"Item {n}\n{rng.choice(forms)(prose(story))}" for n, story in enumerate(told)], len(set(told))


@pytest.mark.parametrize(("stories", "size"), [(3, 8), (3, 120), (40, 120), (500, 120)])
async def test_the_count_is_the_number_of_stories_in_any_order(stories, size):
    for seed in range(3):
        texts, told = corpus(rng := random.Random(seed), stories, size)
        for _ in range(2):
            rng.shuffle(texts)
            support = await cited(*texts)
            assert (support.independent, support.exact) == (told, True), seed


def patchwork(rng, size):
    """Documents made of a few shared paragraphs, so that copying is not transitive."""
    return [" ".join(prose(n, 40) for n in rng.sample(range(size), rng.randint(1, 3))) for _ in range(size)]


async def test_neither_order_nor_another_form_of_a_source_raises_the_count():
    for seed in range(30):
        rng = random.Random(seed)
        texts = patchwork(rng, 6)
        before = (await cited(*texts)).independent
        assert (await cited(*rng.sample(texts, 6))).independent == before, seed
        again = FORMS[rng.choice(list(FORMS))](rng.choice(texts))
        assert (await cited(*texts, again)).independent <= before, seed


async def test_neither_a_relay_nor_a_clone_raises_the_count():
    read, witness = team([STORY, REWRITE])

    @skill(uses=[read])
    async def relay(ctx, name: str, facts_only: bool):
        result = await ctx.attempt(MiniAgent("Judge", [read], judges=STATEMENT, name=name))
        ctx.claim(STATEMENT, cites=result.claims[0] if facts_only else result)

    @skill(uses=[read, witness, relay])
    async def main(ctx, seed: int):
        rng = random.Random(seed)
        calls = [relay(f"j{n}", rng.random() < 0.5) for n in range(rng.randint(2, 4))]
        calls += [witness(rng.randrange(2)) for _ in range(rng.randrange(3))]
        await ctx.gather(rng.sample(calls, len(calls)))
        return ctx.support(STATEMENT)

    for seed in range(10):
        model = ScriptedModel(
            {f"j{n}": [call_tool(read, number=n % 2), verdict("for", QUOTE)] for n in range(4)}
        )
        support = (await Orchestrator(model=model).run(main(seed))).unwrap()
        assert support.independent == 1 and "ungrounded" not in kinds(support), seed


@pytest.mark.parametrize("seed", range(8))
async def test_counting_after_each_supporter_gives_what_counting_once_does(seed):
    rng = random.Random(seed)
    texts = corpus(rng, [4, 30][seed % 2], 70)[0] + patchwork(rng, 20 if seed < 4 else 0)
    rng.shuffle(texts)
    read, witness = team(texts)

    def summary(support):
        return (
            support.independent,
            support.exact,
            support.grounds,
            [(f.kind, f.claims) for f in support.findings],
        )

    @skill(uses=[read, witness])
    async def main(ctx):
        for number in range(len(texts)):
            await ctx.call(witness(number).options(blind=True))
            if seed % 4 > 1 and rng.random() < 0.5:
                continue
            support = ctx.support(STATEMENT)
            if number % 6 == 5:  # a new `given` starts a count from nothing
                fresh = summary(ctx.support(STATEMENT, given=f"unread:{number}"))
                assert summary(support) == (*fresh[:3], fresh[3][:-1]), number

    (await Orchestrator(limits=Limits(max_calls=500)).run(main())).unwrap()


@pytest.mark.parametrize("story", [lambda n: n, lambda n: n % 3, lambda n: n // 2, lambda n: n // 4])
async def test_a_count_in_a_loop_does_not_go_over_the_earlier_documents(story):
    read, witness = team([f"Item {n}\n{prose(story(n))}" for n in range(240)])

    @skill(uses=[read, witness])
    async def main(ctx):
        work = []
        for number in range(240):
            await ctx.call(witness(number).options(blind=True))
            work.append(lines_run(ctx.support, STATEMENT))
        return work

    work = (await Orchestrator().run(main())).unwrap()
    # Listing the findings takes a few lines for each.
    assert 0 < median(work[200:]) < 2 * median(work[60:100])


def test_the_count_does_not_depend_on_the_hash_seed():
    program = (
        "import asyncio, random; from tests.evidence.test_copies import cited, patchwork;"
        "print(*asyncio.run(cited(*patchwork(random.Random(1), 90))).findings)"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1 and b"copy" in printed.pop()


async def test_a_resumed_run_finds_the_same_copies(tmp_path):
    read, witness = team([f"{prose(1, 900)}\n{STORY}", STORY, ORIGINAL])

    @skill(uses=[read, witness])
    async def main(ctx):
        await ctx.gather(map(witness, range(3)))
        before = ctx.decide(STATEMENT)
        await ctx.ask_user("Go on?")
        return len(before.depends_on), ctx.support(STATEMENT)

    store = str(tmp_path / "runs.db")
    waiting = await Orchestrator([main], store=store).run(main())
    app = Orchestrator([main], store=store)
    await app.answer(waiting.run_id, waiting.pending[0].id, "yes")
    decided, support = (await app.resume(waiting.run_id)).unwrap()
    assert decided == support.independent == 2
    [copy] = [finding for finding in support.findings if finding.kind == "copy"]
    assert copy.passages == waiting.support(STATEMENT).findings[0].passages != ()


PHRASE = "closed the harbour bridge"
NOTES = (
    f"I cycled down early. Police said the city {PHRASE} for the day.",
    f"Our drivers radioed in from the ramp. They say the city {PHRASE} overnight.",
)
DISCLAIMER = (
    "This message and any attachments are confidential and intended solely for the addressee. If you have "
    "received it in error please notify the sender and delete it. Acme Ltd is registered in England."
)
MENU = "Home | News | Sport | Weather | Travel | Sign in to read the Coast Daily anywhere, free for a month"


@pytest.mark.parametrize(
    "frame",
    ["{}\n{name}\n\n" + DISCLAIMER, "{}\n\n" + DISCLAIMER, MENU + "\n{}", MENU + "\n{}\n" + DISCLAIMER],
    ids=["signed", "unsigned", "header", "both"],
)
async def test_boilerplate_makes_no_copies_of_notes_that_share_a_phrase(frame):
    texts = [frame.format(note, name=name) for note, name in zip(NOTES, ("Ann", "Bo"), strict=True)]
    assert (await judged(*texts, quotes=[PHRASE] * 2)).independent == 2
    assert (await cited(*texts)).independent == 2
    assert (await judged(texts[0], f"Fwd\n{texts[0]}", quotes=[PHRASE] * 2)).independent == 1


async def test_a_short_sentence_within_a_copied_text_is_a_copy():
    text = f"{prose(1, 30)} The bridge is shut. {prose(2, 30)}"
    assert (await judged(text, f"Fwd\n{text}", quotes=["The bridge is shut"] * 2)).independent == 1
