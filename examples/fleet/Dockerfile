# mosquitto and Prometheus for `docker compose --profile fleet up`, from Debian's packages.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install --yes --no-install-recommends curl mosquitto mosquitto-clients prometheus \
    && rm -rf /var/lib/apt/lists/* && install -d -o 10001 -g 10001 /data
