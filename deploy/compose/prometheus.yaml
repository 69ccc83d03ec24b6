global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: classifier-monitor
    static_configs:
      - targets: ["monitor:8464"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
