"""Trying a MiniAgent's other models when one fails."""

import logging
from collections.abc import Sequence

from actors.model.protocol import Model, ModelError, ModelRequest, ModelResponse
from supervisors.middleware import Middleware, Send


class Fallback(Middleware):
    """Each request goes to the first model, and on to the next after any fault. `current` has it now."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models
        self.current = models[0]

    async def around_model(self, request: ModelRequest, proceed: Send) -> ModelResponse:
        errors: list[ModelError] = []
        for model in self.models:
            self.current = model
            try:
                return await proceed(request)
            except ModelError as error:
                errors.append(error)
                if model is not self.models[-1]:
                    logging.getLogger("orchestrator").warning(
                        "Falling back to the next model: %r", str(error)
                    )
        # Whoever shortens the request needs to know for which model.
        self.current = next((m for m, e in zip(self.models, errors, strict=True) if e.too_long), self.current)
        raise _as_one(errors)


def _as_one(errors: Sequence[ModelError]) -> ModelError:
    """It is worth another round if any of them is, as soon as the first of those allows."""
    passing = [error for error in errors if error.retry]
    too_long = [error for error in errors if error.too_long]
    return ModelError(
        "Every model failed. " + " ".join(map(str, errors)),
        retry=bool(passing) and not too_long,
        retry_after=min((error.retry_after for error in passing), default=0),
        cut_short=any(error.cut_short for error in passing),
        unreached=all(error.unreached for error in passing),
        too_long=bool(too_long),
        window=too_long[0].window if too_long else None,
    )
