# Untried: no Docker engine was available where this was written. See docs/production.md.
name: hivecenter

x-hivecenter: &hivecenter
  build: { context: .., dockerfile: deploy/Dockerfile }
  env_file: .env # HIVECENTER_SECRET_KEY, POSTGRES_PASSWORD, and the keys of your models
  environment:
    DATABASE_URL: postgresql://hivecenter@postgres/hivecenter
    PGPASSWORD: ${POSTGRES_PASSWORD:?} # Outside the URL, it may hold any character.
    REDIS_URL: redis://redis
  volumes: [data:/data]
  restart: unless-stopped
  logging: &logging { driver: local } # It rotates, which the default driver does not.
  depends_on:
    migrate: { condition: service_completed_successfully }

services:
  postgres:
    image: pgvector/pgvector:pg18
    command: >-
      postgres -c max_connections=200 -c jit=off -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment: { POSTGRES_USER: hivecenter, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    volumes: [postgres:/var/lib/postgresql]
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, hivecenter], interval: 3s, retries: 40 }
    logging: *logging
    restart: unless-stopped
  redis:
    image: redis:8
    command: [redis-server, --save, ""]
    restart: unless-stopped
  migrate:
    <<: *hivecenter
    command: [manage, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
  web1: &web
    <<: *hivecenter
    command: [serve, web, --host, 0.0.0.0, --proxy-headers]
  web2: *web
  upkeep: { <<: *hivecenter, command: [serve, upkeep] }
  models: { <<: *hivecenter, command: [serve, models] }
  beat: { <<: *hivecenter, command: [serve, beat] }
  nginx:
    image: nginx:stable
    ports: ["127.0.0.1:8000:8080"]
    volumes: [./nginx.conf:/etc/nginx/conf.d/default.conf:ro]
    depends_on: [web1, web2]
    restart: unless-stopped

volumes:
  data:
  postgres:
