# A coordinator and one container for each agent. Results appear under ./results, and the
# agents' logs under ./logs.
#
#   docker compose up
#   COLME_AGENTS=32 COLME_ALGORITHM=c-colme docker compose up
#
# For an experiment file or your own data, use `colme deploy compose`. See docs/containers.md.

x-common: &common
  image: ${COLME_IMAGE:-colme:local}
  pull_policy: never
  entrypoint: [python, -m, colme.deploy.container_entry]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

# The coordinator makes these files for each run.
x-secrets: &secrets
  COLME_TOKEN_FILE: /run/colme/token
  COLME_TLS_CA: /run/colme/ca.pem
  COLME_TLS_CERT: /run/colme/cert.pem
  COLME_TLS_KEY: /run/colme/key.pem
  COLME_TLS_NAME: colme

services:
  coordinator:
    <<: *common
    build:
      context: .
      args:
        BASE_IMAGE: ${COLME_BASE_IMAGE:-python:3.11-slim}
        EXTRAS: ""
    command: [coordinator]
    # The entry point makes the run's secrets and folders, then gives up root for good.
    user: "0"
    cap_add: [CHOWN, DAC_OVERRIDE, SETGID, SETUID]
    environment:
      <<: *secrets
      COLME_LISTEN: 0.0.0.0:7400
      COLME_COORDINATOR: https://127.0.0.1:7400
      COLME_AGENTS: ${COLME_AGENTS:-16}
      # Taken from your shell, if set there.
      COLME_ALGORITHM:
      COLME_DEGREE:
      COLME_DELTA:
      COLME_DEPTH:
      COLME_EPSILON:
      COLME_GRACE:
      COLME_INTERVAL:
      COLME_MEANS:
      COLME_PEER_TIMEOUT:
      COLME_ROUNDS:
      COLME_SEED:
      COLME_SIGMA:
    ports: ["127.0.0.1:${COLME_PORT:-7400}:7400"]
    volumes:
      - shared:/run/colme
      - state:/state
      # With z, the engine labels a folder so that SELinux lets containers use it.
      - ./logs:/logs:z
      - ./results:/results:z
      # The results will belong to whoever owns this file.
      - ./docker-compose.yml:/project:ro,z
    healthcheck:
      test: [CMD, python, -m, colme.deploy.container_health]
      interval: 5s
      timeout: 10s
      start_period: 10m

  agent:
    <<: *common
    command: [node]
    init: true
    environment:
      <<: *secrets
      COLME_LISTEN: 0.0.0.0:7400
      COLME_COORDINATOR: https://coordinator:7400
    volumes: ["shared:/run/colme:ro", "state:/state", "./logs:/logs:z"]
    depends_on:
      coordinator: {condition: service_healthy}
    deploy:
      replicas: ${COLME_AGENTS:-16}

volumes:
  shared: {}
  state: {}
