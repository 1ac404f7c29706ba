"""The models, toolsets and store that are open on one event loop."""

import asyncio
from typing import TypeVar

import anyio

from actors.definitions.toolset import Toolset
from actors.model.protocol import Model
from orchestrator.models import ProviderModel
from supervisors.store import Store

Resource = TypeVar("Resource", bound=Model | Toolset | Store)


class Connections:
    """Opens each on first use. A run has one of these, and an app one for what it keeps between runs."""

    def __init__(self) -> None:
        self.users = 0
        self._named: dict[str, Model] = {}
        self._open: dict[int, Model | Toolset | Store] = {}

    def model(self, choice: Model | str) -> Model:
        if isinstance(choice, str):
            choice = self._named.get(choice) or self._named.setdefault(choice, ProviderModel(choice))
        return self.open(choice)

    def open(self, resource: Resource) -> Resource:
        if id(resource) not in self._open:
            resource.open()
            self._open[id(resource)] = resource
        return resource

    async def close(self) -> None:
        while self._open:
            with anyio.CancelScope(shield=True):
                await self._open.popitem()[1].close()


class ConnectionsByLoop:
    """What an app keeps open between runs. Calls of `open` nest, and each gets a `close`."""

    def __init__(self) -> None:
        self._by_loop: dict[asyncio.AbstractEventLoop, Connections] = {}

    def open(self, store: Store | None) -> Connections:
        connections = self._by_loop.setdefault(asyncio.get_running_loop(), Connections())
        connections.users += 1
        if store is not None:
            connections.open(store)
        return connections

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        self._by_loop[loop].users -= 1
        if not self._by_loop[loop].users:
            await self._by_loop.pop(loop).close()
