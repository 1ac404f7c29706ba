"""A2A: serving skills, and delegating to other agents."""

import os

# The SDK reads this as it is imported. Its own spans would bury a run's under dozens for each request.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
