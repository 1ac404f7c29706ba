"""The models that are open on one event loop."""

from actors.model import Model
from orchestrator.models import ProviderModel


class Connections:
    """Opens each model on first use. A run has one of these, and an app one for the models that it keeps."""

    def __init__(self) -> None:
        self.users = 0
        self._open: dict[str | int, Model] = {}

    def open(self, choice: Model | str) -> Model:
        key = choice if isinstance(choice, str) else id(choice)
        if key not in self._open:
            model = ProviderModel(choice) if isinstance(choice, str) else choice
            model.open()
            self._open[key] = model
        return self._open[key]

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close()
