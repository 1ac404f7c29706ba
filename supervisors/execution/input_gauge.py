"""How many tokens a MiniAgent's next request has, and how many its models take."""

import math

from msgspec import Struct

from actors.agent.context_window import ContextWindow
from actors.model.protocol import Model, ModelRequest

# Until the provider has counted them. Prose has about four bytes to a token, and code and JSON three.
TOKENS_PER_BYTE = 1 / 3
SMALLEST_LEARNT_CAP = 1_024


class Count(Struct, frozen=True):
    """What a model counted for a request, and how large the window's `size` was then."""

    model: Model
    tokens: int
    size: int
    margin: int  # by how much the input may have grown unseen


class InputGauge:
    def __init__(self, window: ContextWindow) -> None:
        self._window = window
        self.frame = 0
        """An upper bound on all of the input but the messages."""
        self.count: Count | None = None
        self._ratio = TOKENS_PER_BYTE
        # What is left to try, after a model has found a request too long. The first is by the model's id.
        self._learnt_input: dict[int, float] = {}
        self.learnt_cap: int | None = None
        self._guessed_for: Model | None = None  # its learnt input rests on an estimate
        self._largest_taken: dict[int, int] = {}

    def counted(self, model: Model, tokens: int, margin: int = 0) -> None:
        if self._guessed_for is model and tokens:  # the learnt input is off by as much as the estimate was
            self._learnt_input[id(model)] *= tokens / self.estimate()
            self._guessed_for = None
        self.count = Count(model, tokens, self._window.size, margin)
        self._ratio = min(max(tokens / (self.frame + self._window.size), 0.1), 1)

    def answered(self, model: Model, tokens: int) -> None:
        """The model has taken a request of so many tokens."""
        self.counted(model, tokens)
        self._largest_taken[id(model)] = max(self._largest_taken.get(id(model), 0), tokens)

    def forget_count(self) -> None:
        """Call it before changing what was counted."""
        self._ratio, self.count = self.estimate() / (self.frame + self._window.size), None

    def bound(self, model: Model, request: ModelRequest) -> int:
        """An upper bound on the input of what is shown. A count holds only for the model that made it."""
        count = self.count
        if count is None or count.model is not model:
            return self._bound_by_bytes(model, request)
        tokens = count.tokens + self._window.size - count.size
        if count.margin:
            return max(tokens, min(tokens + count.margin, self._bound_by_bytes(model, request)))
        return tokens

    def _bound_by_bytes(self, model: Model, request: ModelRequest) -> int:
        return self.frame + self._window.size + model.hidden_tokens(request)

    def estimate(self) -> float:
        if self.count is None:
            return (self.frame + self._window.size) * self._ratio
        return self.count.tokens + (self._window.size - self.count.size) * max(self._ratio, TOKENS_PER_BYTE)

    def room(self, limit: float) -> int:
        """The `size` of messages that takes about so many tokens."""
        return int(max(limit * (self.frame + self._window.size) / self.estimate() - self.frame, 0))

    def limit(self, model: Model, cap: int) -> float:
        """The most input that leaves this model room for an answer."""
        window = model.window - min(cap, model.window // 4) if model.window else math.inf
        return min(window, model.max_input or math.inf, self._learnt_input.get(id(model), math.inf))

    def learn(self, model: Model, window: int | None, cap: int, tries: int) -> None:
        """The model has found a request too long `tries` times in a row, and may have named its window."""
        size = self._window.size
        cuttable = (size - self._window.fixed_size) / (self.frame + size)  # as a share of the input
        if window is not None and window < (model.window or math.inf):
            model.window = window
        elif model.window is None and cap > max(self.estimate() * cuttable, SMALLEST_LEARNT_CAP):
            self.learnt_cap = cap // 2  # servers count the cap too, and more can be cut from it
        else:
            sent = min(self.estimate(), self.limit(model, cap))
            # Only what can be cut is halved. Half of everything could leave the newest results no room.
            guess = sent * (0.8 if tries <= 2 else 1 - cuttable / 2)
            # The guess holds from now on, so one far too low would cut every later result short.
            taken = self._largest_taken.get(id(model), 0)
            self._learnt_input[id(model)] = min(max(guess, taken), sent * 0.8)
            self._guessed_for = model
