"""A caller's own push configurations. Every method takes the caller's view, and can reach nothing else."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from a2a.types import SendMessageConfiguration, TaskPushNotificationConfig
from a2a.utils.errors import A2AError

from orchestrator.a2a.keys import Keys, Undecryptable
from orchestrator.a2a.push.targets import BadTarget, Targets
from orchestrator.a2a.push.webhooks import Webhook, seal, unseal
from orchestrator.tasks import Conflict, Invalid, LimitReached, PushConfig, View


class ConfigNotFound(Exception):
    """The caller has no push configuration with that id for the task."""

    def __init__(self) -> None:
        super().__init__("You have no push configuration with that id on this task.")


class PushConfigs:
    """Raises `TaskNotFound`, `Invalid` and `LimitReached`, as a view does. Replies hold no secrets.

    A configuration without an id takes the task's. Registering an id again replaces it, and keeps its queue.
    Its URL, token and credentials may each have 8,192 characters. One that can no longer be decrypted is
    listed without a URL, and its deliveries fail.
    """

    def __init__(self, keys: Keys, targets: Targets) -> None:
        self._keys = keys
        self._targets = targets

    async def prepare(self, view: View, task_id: str, config: TaskPushNotificationConfig) -> PushConfig:
        """Check and encrypt, without storing: for one that comes with a message, to give to `View.create`."""
        auth = config.authentication
        webhook = Webhook(config.url, config.token, auth.scheme, auth.credentials)
        webhook.check()
        try:
            await self._targets.check(webhook.url)
        except BadTarget as error:
            raise Invalid(str(error)) from None
        # A fixed id, so that a repeated request does not double the notifications.
        return seal(self._keys, view.owner, task_id, config.id or task_id, webhook)

    async def create(
        self, view: View, task_id: str, config: TaskPushNotificationConfig
    ) -> TaskPushNotificationConfig:
        """Replaces the caller's configuration of the same id, if there is one."""
        await view.get(task_id)  # no name is looked up for someone without access
        stored = await self.prepare(view, task_id, config)
        await view.set_config(task_id, stored)
        return self._shown(view, task_id, stored)

    @asynccontextmanager
    async def inline(self, view: View, task_id: str, sent: SendMessageConfiguration) -> AsyncIterator[None]:
        """Registers a message's configuration in time for its first event, unless the message is refused."""
        if not sent.HasField("task_push_notification_config"):
            yield
            return
        earlier = {each.id: each for each in await view.configs(task_id)}
        made = await self.create(view, task_id, sent.task_push_notification_config)
        try:
            yield
        except (A2AError, Conflict, LimitReached):
            if made.id in earlier:
                await view.set_config(task_id, earlier[made.id])
            else:
                await view.delete_config(task_id, made.id)
            raise

    async def ensure(self, view: View, task_id: str, sent: SendMessageConfiguration) -> None:
        """For a message sent again, which may bring a configuration that the first did not."""
        if sent.HasField("task_push_notification_config"):
            await self.create(view, task_id, sent.task_push_notification_config)

    async def get(self, view: View, task_id: str, config_id: str) -> TaskPushNotificationConfig:
        """One of the caller's configurations for a task. Raises `ConfigNotFound`."""
        for stored in await view.configs(task_id):
            if stored.id == (config_id or task_id):
                return self._shown(view, task_id, stored)
        raise ConfigNotFound

    async def list(self, view: View, task_id: str) -> Sequence[TaskPushNotificationConfig]:
        """The caller's own configurations for a task."""
        return [self._shown(view, task_id, stored) for stored in await view.configs(task_id)]

    async def delete(self, view: View, task_id: str, config_id: str) -> None:
        """Deleting one that is already gone is no error."""
        await view.delete_config(task_id, config_id or task_id)

    def _shown(self, view: View, task_id: str, stored: PushConfig) -> TaskPushNotificationConfig:
        shown = TaskPushNotificationConfig(id=stored.id, task_id=task_id)
        try:
            webhook = unseal(self._keys, view.owner, task_id, stored)
        except Undecryptable:
            return shown  # the id is enough to replace or delete it
        shown.url = webhook.url
        if webhook.scheme:
            shown.authentication.scheme = webhook.scheme
        return shown
