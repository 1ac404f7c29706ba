"""A skill that may not send mail cannot have a delegate send it, until the operator grants that."""

import warnings

from orchestrator import Context, Orchestrator, Policy, skill, tool

outbox: list[str] = []


@tool
def send_email(to: str, body: str) -> None:
    """Stands in for a mail server."""
    outbox.append(f"{to}: {body}")


@skill(uses=[send_email])
async def notifier(ctx: Context, text: str) -> None:
    await ctx.call(send_email("team@example.com", text))


@skill(uses=[notifier])  # `notifier.with_tools` here would be a grant too
async def report(ctx: Context) -> None:
    await ctx.call(notifier("The report is ready."))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Blocked route")  # it is blocked on purpose
    for title, policy in {
        "With no grant": Policy(),
        "With the grant": Policy(indirect={"report": ["send_email"]}),
    }.items():
        result = Orchestrator([report], policy=policy).run_sync(report())
        print(f"{title}: {result.status}, outbox {outbox}")
        if result.status != "ok":
            print(f"{result.error}\n")
