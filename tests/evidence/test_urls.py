"""A page is one source however its URL is spelt."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Citation, Kind, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, verdict
from tests.evidence import kept_pages
from tests.evidence.kit import S

PAGE = "https://example.com/news/~café?a=1&b=x+y"


def fetcher(name, template, read_only=True):
    async def fetch(url: str) -> str:
        return f"{S}, says {name}"

    return tool(fetch, name=name, source=template, read_only=read_only)


web, bare, labelled = fetcher("web", "web:{url}"), fetcher("bare", "{url}"), fetcher("labelled", "url:{url}")
unmarked = fetcher("unmarked", "web:{url}", read_only=False)


async def after(*calls):
    """The result of a run in which each call has a witness of its own."""

    @skill(uses=[web, bare, labelled, unmarked])
    async def witness(ctx, number: int):
        ctx.claim(S, cites=await ctx.attempt(calls[number]))

    @skill(uses=[witness.with_tools])
    async def main(ctx):
        await ctx.gather(map(witness, range(len(calls))))

    result = await Orchestrator().run(main())
    result.unwrap()
    return result


@pytest.mark.parametrize(
    "other",
    [
        "http://example.com/news/~café?a=1&b=x+y",
        "HTTPS://EXAMPLE.com./news/~café?a=1&b=x+y",
        "https://www.example.com:443/news/~café?a=1&b=x+y",
        "https://example.com/news/~café/?a=1&b=x+y#top",
        "https://example.com/news/~café?utm_source=mail&b=x%20y&fbclid=7&a=%31&",
        "https://example.com/old/../news/./%7Ecaf%c3%a9?a=1&b=x+y",
        "https://ada:hunter2@example.com/news/~café?a=1&b=x+y#:~:text=outage",
        " https://example.com/news/~café?a=1&b=x+y\n",
        "www.example.com/news/~café?a=1&b=x+y",
    ],
)
async def test_spellings_and_templates_make_no_new_source(other):
    support = (await after(web(PAGE), web(other), bare(other), labelled(other))).support(S)
    assert (support.supporters, support.independent, set(support.sources)) == (4, 1, {f"web:{PAGE}"})


async def test_a_host_is_the_same_in_any_script():
    result = await after(bare("https://Bücher.example"), bare("https://xn--bcher-kva.example/#/"))
    assert result.support(S).independent == 1


async def test_different_pages_stay_different():
    ends = ["/a", "/A", "/a/b", "/a%2Fb", "/a?id=1", "/a?id=2", "/a?id", "/a?ref=main", "/#/a", "/#!/b", "/"]
    ends += [":8443/a", ".org/a", "/a?q=%FF", "/a?q=%FE", ":99999/no-port", "/\ud800"]
    result = await after(*(web(f"https://example.com{end}") for end in ends))
    assert result.support(S).independent == len(ends)


@pytest.mark.parametrize("scheme", ["https", "postgres"])
async def test_a_name_is_the_url_as_given_but_without_its_login(scheme):
    result = await after(bare(f"{scheme}://ada:p@ss@www.example.com/News/"))
    assert set(result.support(S).sources) == {f"{scheme}://www.example.com/News/"}


async def test_a_login_stays_out_of_the_finding_on_a_failed_fetch():
    @tool(read_only=True, source="{url}")
    async def down(url: str) -> str:
        raise OSError("No answer")

    @skill(uses=[down])
    async def main(ctx):
        return str(await ctx.verify(S, down("https://ada:hunter2@example.com/a")))

    told = (await Orchestrator().run(main())).unwrap()
    assert "example.com/a" in told and "hunter2" not in told


async def test_a_fetch_that_is_not_marked_read_only_may_be_repeated_in_another_spelling():
    result = await after(unmarked("https://example.com/a"), unmarked("http://example.com/a/"))
    assert [claim.kind for claim in result.claims if claim.source] == [Kind.FACT] * 2


@pytest.mark.parametrize("other", ["http://www.example.com/a/", "url:https://example.com/a#b"])
async def test_a_judge_and_given_may_spell_the_url_otherwise(other):
    @skill(uses=[web])
    async def main(ctx):
        judged = await ctx.call(MiniAgent("Judge", [web], judges=S))
        return judged.source, ctx.support(S).independent, ctx.support(S, other).independent

    script = [call_tool(web, url="https://example.com/a"), verdict("for", S, source=other)]
    with ScriptedModel(script) as model:
        result = await Orchestrator(model=model).run(main())
    assert result.unwrap() == ("web:https://example.com/a", 1, 0)
    assert result.support(S, given=other).independent == 0


async def test_a_citation_may_spell_the_url_otherwise_but_not_name_another_page():
    wrong, right = ({"source": f"http://www.example.com/{page}/", "quote": S} for page in "Aa")
    script = [call_tool(web, url="https://example.com/a")]
    script += [call_tool("final_answer", **citation) for citation in (wrong, right)]
    with ScriptedModel(script) as model:
        result = await Orchestrator(model=model).run(MiniAgent("Report", [web], output=Citation))
    assert result.unwrap() == Citation(**right)


@pytest.mark.parametrize("run", ["fetch", "lib.fetch"])
async def test_a_run_of_the_first_release_counts_a_page_once_when_it_is_resumed(tmp_path, run):
    store = shutil.copy(Path(__file__).parents[1] / "store/formats/1.pages.sqlite", tmp_path)
    app = kept_pages.app(store)
    waiting = await app.resume(run)
    await app.approve(run, waiting.pending[0].id)
    assert (await app.resume(run)).unwrap() == (3, 1)


def test_the_url_parser_is_not_loaded_before_it_is_needed():
    code = "import sys; from orchestrator import Orchestrator; sys.exit('ada_url' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
