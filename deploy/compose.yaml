# PostgreSQL, one web process and one worker. Secrets go into deploy/.env; see docs/operating.md.
name: sendoff

x-sendoff: &sendoff
  build: ..
  init: true
  restart: unless-stopped
  stop_grace_period: 45s # longer than any channel's retry.timeout, so that sends in flight finish
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    DATABASE_URL: postgresql://sendoff:${POSTGRES_PASSWORD:?set it in deploy/.env}@database/sendoff
    SENDOFF_LOG_FORMAT: json
  tmpfs: [/tmp]
  volumes:
    - home:/data # holds the secret key
    - ./sendoff.toml:/data/sendoff.toml:ro
  depends_on:
    database:
      condition: service_healthy

services:
  web:
    <<: *sendoff
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *sendoff
    command: [worker]
    healthcheck:
      disable: true # it has no port; watch sendoff_processes{role="worker"}

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: sendoff
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sendoff]
      interval: 2s
      retries: 30

volumes:
  home:
  database:
