# The `orchestrator` command with every extra. Mount or copy your skills into /app.
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /src/
COPY actors /src/actors
COPY supervisors /src/supervisors
COPY orchestrator /src/orchestrator
RUN pip install --no-cache-dir "/src[all]" && useradd --create-home orchestrator
USER orchestrator
WORKDIR /app
ENTRYPOINT ["orchestrator"]
