# deploy/prometheus/prometheus.yml, with the addresses and paths of the containers.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - /rules/colme-alerts.yml

scrape_configs:
  - job_name: colme
    scheme: https
    authorization:
      credentials_file: /data/token
    tls_config:
      ca_file: /data/ca.pem
      server_name: colme
    static_configs:
      - targets: ["hub:7400"]
