"""The kinds of simulation, each with its own generator, oracle and deliberate breaks."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tests.simulation import breaks, features, generator, oracle, trial
from tests.simulation.chat import breaks as chat_breaks
from tests.simulation.chat import features as chat_features
from tests.simulation.chat import oracle as chat_oracle
from tests.simulation.chat import trial as chat_trial
from tests.simulation.influence import breaks as plot_breaks
from tests.simulation.influence import trial as plot_trial
from tests.simulation.reruns import breaks as rerun_breaks
from tests.simulation.reruns import driver as rerun_driver
from tests.simulation.reruns import features as rerun_features
from tests.simulation.reruns import oracle as rerun_oracle
from tests.simulation.reruns import trial as rerun_trial


class Kind(NamedTuple):
    generate: Callable  # from a seed to a case
    judge: Callable  # from a case to its first fault or None, and the features that it reached
    breaks: Mapping
    features: Collection = ()
    shrink: Callable = lambda case, check: case
    timeline: Callable = lambda case: ()


def _judge_program(program):
    fault = oracle.first_fault(story := trial.story_of(program))
    return fault, () if fault else features.features_of(story)


def _judge_rerun(plan):
    fault = next(rerun_oracle.faults(plan, chapters := rerun_driver.carry_out(plan)), None)
    return fault, () if fault else rerun_features.features_of(plan, chapters)


def _judge_chat(chat):
    fault = chat_oracle.first_fault(story := chat_trial.story_of(chat))
    return fault, () if fault else chat_features.features_of(story)


KINDS = {
    "programs": Kind(
        generator.generate,
        _judge_program,
        breaks.BREAKS,
        features.FEATURES,
        trial.shrink,
        lambda program: trial.timeline(trial.story_of(program)),
    ),
    "reruns": Kind(
        rerun_trial.generate,
        _judge_rerun,
        rerun_breaks.BREAKS,
        rerun_features.FEATURES,
        rerun_trial.shrink,
        rerun_trial.timeline,
    ),
    "chats": Kind(chat_trial.generate, _judge_chat, chat_breaks.BREAKS, chat_features.FEATURES),
    "plots": Kind(plot_trial.generate, lambda plot: (plot_trial.fault_of(plot), ()), plot_breaks.BREAKS),
}
