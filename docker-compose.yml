# A coordinator and one container for each agent. Results appear under ./results, and the
# agents' logs under ./logs.
#
#   docker compose up
#   COLME_AGENTS=32 COLME_ALGORITHM=c-colme docker compose up
#
# Or a live fleet: a broker, three gateways, Prometheus, and a feeder with a fault in its data.
#
#   docker compose --profile fleet up
#
# For your own experiment or fleet, use `colme deploy compose`. See docs/deploying.md.

x-common: &common
  image: ${COLME_IMAGE:-colme:local}
  pull_policy: never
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

x-healthcheck: &healthcheck
  test: [CMD, python, -m, colme.deploy.container_health]
  interval: 5s
  timeout: 10s
  start_period: 10m

# The service setup puts these files in each member's own volume.
x-kit: &kit
  COLME_TOKEN_FILE: /var/lib/colme/kit/token
  COLME_TLS_CA: /var/lib/colme/kit/ca.pem
  COLME_TLS_CERT: /var/lib/colme/kit/cert.pem
  COLME_TLS_KEY: /var/lib/colme/kit/key.pem
  COLME_TLS_NAME: colme
  COLME_LISTEN: 0.0.0.0:7400
  COLME_COORDINATOR: https://hub:7400

x-gateway: &gateway
  <<: *common
  profiles: [fleet]
  command: [node, /var/lib/colme/kit/node.toml]
  init: true
  restart: unless-stopped
  environment: *kit
  healthcheck: {<<: *healthcheck, interval: 30s}
  depends_on:
    setup: {condition: service_completed_successfully}

x-tool: &tool
  <<: *common
  profiles: [fleet]
  image: ${COLME_TOOLS_IMAGE:-colme-tools:local}
  user: "10001:10001"
  restart: unless-stopped

services:
  # The file .env chooses this profile, unless you name another.
  coordinator:
    <<: *common
    profiles: [experiment]
    entrypoint: [python, -m, colme.deploy.container_entry]
    build: &build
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
    healthcheck: *healthcheck

  agent:
    <<: *common
    profiles: [experiment]
    entrypoint: [python, -m, colme.deploy.container_entry]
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

  setup:
    <<: *common
    profiles: [fleet]
    build: *build
    entrypoint: [python, -m, colme.deploy.container_setup]
    user: "0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    volumes:
      - ./examples/fleet:/fleet:ro,z
      - hub:/volumes/coordinator
      - north:/volumes/north
      - loop:/volumes/loop
      - west:/volumes/west

  # The fleet's coordinator.
  hub:
    <<: *gateway
    command: [coordinator, /var/lib/colme/kit/fleet.toml, --out=/var/lib/colme/results]
    ports: ["127.0.0.1:${COLME_PORT:-7400}:7400"]
    volumes: ["hub:/var/lib/colme"]
    healthcheck: *healthcheck

  north: {<<: *gateway, volumes: ["north:/var/lib/colme"]}
  loop: {<<: *gateway, volumes: ["loop:/var/lib/colme"]}
  west: {<<: *gateway, volumes: ["west:/var/lib/colme"]}

  broker:
    <<: *tool
    build:
      context: examples/fleet
      args:
        BASE_IMAGE: ${COLME_BASE_IMAGE:-python:3.11-slim}
    command: [mosquitto, -c, /fleet/mosquitto.conf]
    volumes: ["broker:/data", "./examples/fleet:/fleet:ro,z"]
    healthcheck:
      test: [CMD, mosquitto_pub, -t, health, -n]
      interval: 5s

  feeder:
    <<: *common
    profiles: [fleet]
    entrypoint: [python, /examples/fleet/feeder.py, broker]
    init: true
    restart: on-failure
    volumes: ["./examples:/examples:ro,z"]
    healthcheck: {disable: true}
    depends_on:
      broker: {condition: service_healthy}
      hub: {condition: service_healthy}

  # Prometheus gets a secret that only reads, since the token could also stop the run.
  invite:
    <<: *gateway
    restart: on-failure
    entrypoint:
      - sh
      - -ec
      - umask 077; colme invite prometheus --read-only > token; cp /hub/kit/ca.pem .
    command: []
    environment:
      COLME_COORDINATOR: https://hub:7400
      COLME_TOKEN_FILE: /hub/kit/token
      COLME_TLS_CA: /hub/kit/ca.pem
      COLME_TLS_NAME: colme
    volumes: ["hub:/hub:ro", "prometheus:/var/lib/colme"]
    healthcheck: {disable: true}
    depends_on:
      hub: {condition: service_healthy}

  prometheus:
    <<: *tool
    command: [prometheus, --config.file=/fleet/prometheus.yml, --storage.tsdb.path=/data/tsdb]
    ports: ["127.0.0.1:${COLME_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - prometheus:/data
      - ./examples/fleet:/fleet:ro,z
      - ./deploy/prometheus:/rules:ro,z
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
    depends_on:
      broker: {condition: service_started}  # Which builds the image.
      invite: {condition: service_completed_successfully}

volumes:
  shared: {}
  state: {}
  hub: {}
  north: {}
  loop: {}
  west: {}
  broker: {}
  prometheus: {}
