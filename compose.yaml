# A team's QueueLab. docs/deployment.md explains it.
name: queuelab

x-queuelab: &queuelab
  build: .
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://queuelab:${POSTGRES_PASSWORD:?Set it in .env}@postgres/queuelab
    CELERY_BROKER_URL: redis://redis/0
    QUEUELAB_SECRET_KEY: ${QUEUELAB_SECRET_KEY:?Set it in .env}
    QUEUELAB_URL: ${QUEUELAB_URL:-http://localhost:8000}
  env_file: .env
  volumes:
    - data:/data
    - compiled:/cache
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  migrate:
    <<: *queuelab
    command: [queuelab, migrate, --no-input]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *queuelab
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
      interval: 30s

  worker: # docker compose up -d --scale worker=4
    <<: *queuelab
    command: [queuelab, worker, "--threads=${WORKER_THREADS:-2}"]
    init: true

  beat: # Only ever one.
    <<: *queuelab
    command: [queuelab, beat]
    init: true

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: queuelab
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=queuelab]
      interval: 2s
      retries: 30

  redis: # It holds nothing that matters, so it saves nothing.
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]

volumes:
  compiled:
  data:
  database:
