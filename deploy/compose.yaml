# One replica and its Postgres, for one machine. See docs/deployment.md.
name: playgate

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: playgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the image's first, temporary server listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=playgate]
      interval: 2s
      retries: 60

  playgate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      PLAYGATE_DATABASE_URL: postgresql://playgate@postgres/playgate
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      # Safe only while the ports below stay on loopback. For others, put a TLS proxy in front.
      PLAYGATE_BEHIND_TLS_PROXY: "true"
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    ports:
      - 127.0.0.1:50551:50551
      - 127.0.0.1:8551:8551
      - 127.0.0.1:9551:9551
    volumes:
      - data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

volumes:
  postgres:
  data:
