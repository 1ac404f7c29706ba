"""What the first run, or one act, leaves for the oracle."""

from dataclasses import dataclass, field
from functools import cached_property

from tests.simulation.oracle import Story
from tests.simulation.program import walk
from tests.simulation.reruns.plan import Act


@dataclass(eq=False)
class Chapter:
    act: Act
    before: "Chapter | None" = None  # the one that left the run which it acts on
    story: Story | None = None
    raised: dict = field(default_factory=dict)  # the limits that a retry was given
    point: object = None  # the call at which a fork goes live
    edited: int = 0  # a site
    replay: object = None

    @property
    def result(self):
        return self.story.lives[-1].result

    @property
    def run(self):
        """The chapters of its run so far: the first run or a fork, and then its retries."""
        return [*self.before.run, self] if self.act.kind == "retry" else [self]

    @property
    def ancestors(self):
        """The last chapter of each run that its run descends from, the nearest first."""
        parent = self.run[0].before
        return [parent, *parent.ancestors] if parent else []

    @cached_property
    def calls(self):
        """Those of its run so far."""
        return [call for chapter in self.run for call in chapter.story.calls]

    @cached_property
    def kept(self):
        """The calls whose end is certainly in the journal."""
        ended = (call for call in self.calls if call.site and call.result and not call.life.lost_writes)
        return [call for call in ended if not (call.is_put_away or (call.life.died and call.ended.abandoned))]

    @cached_property
    def recorded(self):
        """Each call that has certainly reached the journal, as it first began."""
        ids = {call.id for call in self.kept if call.result.status == "ok" or call.ran} | {(0,)}
        return list({call.id: call for call in reversed(self.calls) if call.id in ids}.values())[::-1]

    def editable(self, edit, program):
        """The sites where an edit is sure to show, as their calls succeeded with all above them."""
        last = {call.id: call for call in self.kept}
        sites = {site.n for site in walk(program.root)}

        def succeeded(id):
            return id in last and last[id].result.status == "ok" and not last[id].span.restarts

        return [
            call.site.n
            for call in last.values()
            if call.site.n in sites and call.site.kind == ("skill" if edit == "added" else "tool")
            if all(succeeded(each.id) for each in call.line)
            if edit != "dropped" or call.parent.site.kind != "agent"
            if edit != "changed" or call.parent.site.kind != "agent"
        ]
