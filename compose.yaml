# Postgres, a Chroma server and two workers. NOT RUN: the same set-up is tested without containers, by .ci/servers.
#
#   POSTGRES_PASSWORD=... GOOGLE_API_KEY=... docker compose up
#
# The password goes into a URL, so use letters and digits. Chroma's server has no authentication: keep it private.
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: memory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "postgres"]
      interval: 5s

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["chroma:/data"]
    ulimits:
      nofile: 65536

  worker:
    build:
      context: .
      dockerfile_inline: |
        FROM python:3.12-slim
        COPY pyproject.toml README.md /src/
        COPY langgraph_memory /src/langgraph_memory
        RUN pip install --no-cache-dir "/src[postgres]" && useradd --create-home worker
        USER worker
    command: ["langgraph-memory", "worker"]
    restart: unless-stopped
    init: true
    deploy:
      replicas: 2
    depends_on:
      postgres: {condition: service_healthy}
      chroma: {condition: service_started}
    environment:
      LANGGRAPH_MEMORY_POSTGRES_URL: postgresql://postgres:${POSTGRES_PASSWORD}@postgres/memory
      LANGGRAPH_MEMORY_CHROMA_URL: http://chroma:8000
      GOOGLE_API_KEY:

volumes:
  postgres:
  chroma:
