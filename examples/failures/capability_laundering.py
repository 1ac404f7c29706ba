"""Capability laundering: a skill that may not send mail has a delegate send it."""

import warnings

from orchestrator import Context, Orchestrator, Policy, Result, skill, tool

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


def mails_sent(policy: Policy) -> tuple[int, Result[None]]:
    outbox.clear()
    result = Orchestrator([report], policy=policy).run_sync(report())
    return len(outbox), result


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Blocked route")  # it is blocked on purpose
    naive, _ = mails_sent(Policy(indirect={"*": ["*"]}))  # checks each hop alone, and never the path
    ours, result = mails_sent(Policy())
    print(f"Mails sent with no grant: naive count {naive}, ours {ours}")
    if result.status != "ok":
        print(result.error)
    granted, _ = mails_sent(Policy(indirect={"report": ["send_email"]}))
    print(f"Mails sent with the grant: {granted}")
