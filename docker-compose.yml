# THREADKEEP_AUTH__KEYS="app:$(openssl rand -hex 24)" docker compose up
services:
  threadkeep:
    build: .
    environment:
      THREADKEEP_STORE__URL: redis://redis:6379
      THREADKEEP_ARCHIVE__URL: sqlite:///data/archive.db
      THREADKEEP_AUTH__KEYS: ${THREADKEEP_AUTH__KEYS:?set it to tenant:key, with a long random key}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - threadkeep:/data
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, threadkeep, health]
      interval: 10s
      timeout: 5s
      start_period: 10s
    read_only: true
    cap_drop: [ALL]
    # Longer than limits.drain_seconds.
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    image: redis:8-alpine
    # Each write is on disk before it is acknowledged, and a full Redis refuses rather than evicts.
    command: redis-server --appendonly yes --appendfsync always --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      # redis-cli exits 0 on an error such as LOADING too.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 2s
      start_period: 60s
    restart: unless-stopped

volumes:
  redis:
  threadkeep:
