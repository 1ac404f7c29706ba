"""Push notifications: callers' configurations, and the delivery of a task's events to their webhooks."""

from orchestrator.a2a.push.configs import ConfigNotFound, PushConfigs
from orchestrator.a2a.push.dispatcher import Dispatcher
from orchestrator.a2a.push.sender import Sender
from orchestrator.a2a.push.targets import Targets

__all__ = ["ConfigNotFound", "Dispatcher", "PushConfigs", "Sender", "Targets"]
