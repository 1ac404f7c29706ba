# A cluster on one machine. docs/cluster.md says how to use it, and how far it was checked.
name: orchestrator

x-orchestrator: &orchestrator
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 40s # longer than the 20 s that effects in flight get
  volumes:
    - ${SKILLS_FOLDER:-./examples}:/app:ro
  depends_on:
    temporal: { condition: service_healthy }
    valkey: { condition: service_healthy }

x-environment: &environment
  ORCHESTRATOR_STORE: redis://valkey:6379/0
  ORCHESTRATOR_MODEL:
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces

services:
  temporal: # the development server, which is not for production
    image: temporalio/temporal:latest
    command: server start-dev --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    environment:
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    volumes:
      - temporal:/home/temporal
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 2s
      retries: 30

  valkey:
    image: valkey/valkey:9
    command: valkey-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes:
      - valkey:/data
    ports:
      - 127.0.0.1:6379:6379
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
      retries: 30

  jaeger:
    image: jaegertracing/jaeger:latest
    ports:
      - 127.0.0.1:4318:4318
      - 127.0.0.1:16686:16686

  server:
    <<: *orchestrator
    command: serve ${SKILLS_FILE:-stateful_actor.py} --temporal temporal:7233 --host 0.0.0.0 --port 8000
    environment:
      <<: *environment
      OTEL_SERVICE_NAME: server
      ORCHESTRATOR_SECRET: ${ORCHESTRATOR_SECRET:?Set it to the output of openssl rand -hex 32, and keep it}
      ORCHESTRATOR_TOKENS:
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *orchestrator
    command: worker ${SKILLS_FILE:-stateful_actor.py} --temporal temporal:7233
    environment:
      <<: *environment
      OTEL_SERVICE_NAME: worker
      ANTHROPIC_API_KEY:
      GOOGLE_API_KEY:
      OPENAI_API_KEY:
    deploy:
      replicas: 2

volumes:
  temporal:
  valkey:
