# A fleet on one machine. docs/deploy.md says how to start it, and how to put your own agents in.
name: turnkeeper

x-fleet: &fleet
  TURNKEEPER_DATABASE_URL: postgresql://turnkeeper:${POSTGRES_PASSWORD:?Put it in .env}@postgres:5432/turnkeeper
  TURNKEEPER_REDIS_URL: &redis-url redis://:${REDIS_PASSWORD:?Put it in .env}@redis:6379/0

x-after-setup: &after-setup
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

x-worker: &worker
  build: .
  restart: unless-stopped
  depends_on: *after-setup
  # Providers' keys and OTEL_* variables.
  env_file: [{path: agents.env, required: false}]
  environment:
    <<: *fleet
    TURNKEEPER_SHUTDOWN_SECONDS: "300"
  # The turns in flight get the time above, and then the worker needs a little to suspend those that are left.
  stop_grace_period: 330s
  healthcheck:
    test: [CMD-SHELL, 'find "$$TURNKEEPER_HEARTBEAT_FILE" -mmin -5 | grep -q .']
    interval: 10s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnkeeper
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put it in .env}
    # A worker opens about ten.
    command: [postgres, -c, max_connections=300]
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, since the server that the image runs during its first set-up answers on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, turnkeeper]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7.4
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Put it in .env}
    # The password goes through standard input, where `ps` does not show it. Stored runs need nothing that is in Redis.
    command:
      - sh
      - -c
      - |
        exec redis-server - --bind 0.0.0.0 --port 6379 --save "" --maxmemory-policy noeviction <<END
        requirepass "$$REDISCLI_AUTH"
        END
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

  migrate:
    build: .
    command: [turnkeeper, migrate]
    environment: *fleet
    depends_on:
      postgres: {condition: service_healthy}

  # Agents keep nothing on a worker's disk: docker compose up --detach --scale worker=4
  worker:
    <<: *worker
    command: [turnkeeper, worker, "${AGENTS:-examples/auditor.py}"]

  # Jobs keep their workspaces in a home, which two containers cannot share. For more, copy this with another volume.
  jobs:
    <<: *worker
    profiles: [jobs]
    container_name: turnkeeper-jobs
    command: [turnkeeper, worker, "${AGENTS:-examples/auditor.py}", "--allow-repo=${REPO:-}"]
    volumes: ["jobs:/var/lib/turnkeeper"]

  api:
    build: .
    restart: unless-stopped
    depends_on: *after-setup
    command: [turnkeeper, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *fleet
      TURNKEEPER_FLOWER_URL: http://127.0.0.1:${FLOWER_PORT:-5555}
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/ready', timeout=5)"]
      interval: 10s
      start_period: 60s

  flower:
    build: .
    restart: unless-stopped
    depends_on:
      redis: {condition: service_healthy}
    command: [turnkeeper, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      TURNKEEPER_BROKER_URL: *redis-url
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?Put it in .env}
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5555/healthcheck', timeout=5)"]
      interval: 10s
      start_period: 60s

volumes:
  postgres:
  jobs:
