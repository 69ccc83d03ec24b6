# Scrapes a monitor, or the demo, on this machine:  prometheus --config.file=deploy/prometheus.yaml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: classifier-monitor
    static_configs:
      - targets: [127.0.0.1:8464]

# To send pages:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: [127.0.0.1:9093]
