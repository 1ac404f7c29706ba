"""A run's events as OpenTelemetry spans and metrics."""
