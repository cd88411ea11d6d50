# One gateway on PostgreSQL. The three secrets come from a file .env beside this one; see docs/deploy.md.
name: floegate

services:
  gateway:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      FLOEGATE_ADMIN_TOKEN: ${FLOEGATE_ADMIN_TOKEN:?make one with `openssl rand -hex 32`}
      FLOEGATE_SECRET_KEY: ${FLOEGATE_SECRET_KEY:?make one with `openssl rand -base64 32`}
      FLOEGATE_DATABASE_URL: postgres://floegate@postgres/floegate
      # Outside the URL, where it would need escaping.
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?make one with `openssl rand -hex 32`}
      FLOEGATE_PUBLIC_URL: ${FLOEGATE_PUBLIC_URL:-http://127.0.0.1:8181}
      FLOEGATE_SECRETS_DIR: /etc/floegate/secrets
    ports:
      - 127.0.0.1:8181:8181
    volumes:
      - data:/var/lib/floegate
      - ./secrets:/etc/floegate/secrets:ro
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    healthcheck:
      test: [CMD, floegate, ready]
      interval: 5s
      timeout: 5s
      start_period: 1m
    # 3 s of drain delay, 25 s for requests in flight and 10 s for their records.
    stop_grace_period: 40s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: floegate
      POSTGRES_DB: floegate
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=floegate]
      interval: 2s
      timeout: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  data:
  postgres:
