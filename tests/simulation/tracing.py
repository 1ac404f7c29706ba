"""A tracer that puts the start and end of each span among the world's notes."""

from opentelemetry import trace


class Span(trace.NonRecordingSpan):
    def __init__(self, world, name, parent):
        super().__init__(trace.INVALID_SPAN_CONTEXT)
        self._world = world
        self.name, self.parent, self.attributes = name, parent, {}
        self.ends, self.restarts = [], []
        if not world.silent:
            world.life.spans.append(self)
        self.start = world.note("span")

    def is_recording(self):
        return True

    def set_attributes(self, attributes):
        self.attributes.update(attributes)

    def add_event(self, name, attributes=None, timestamp=None):
        if name == "orchestrator.restart" and not self._world.silent:
            self.restarts.append(self._world.note("restart"))

    def end(self, end_time=None):
        if not self._world.silent:
            self.ends.append(self._world.note("span end"))


class Tracing(trace.NoOpTracer, trace.TracerProvider):
    def __init__(self, world):
        self._world = world

    def get_tracer(self, *_, **__):
        return self

    def start_span(self, name, context=None, *_, **__):
        parent = trace.get_current_span(context)
        return Span(self._world, name, parent if isinstance(parent, Span) else None)
