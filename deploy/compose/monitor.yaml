# The demo's model. Its windows and alerts are those of the shipped config.yaml, so that
# deploy/rules.yaml and deploy/dashboard.json fit it.
kafka:
  bootstrap_servers: kafka:19092
http:
  show_ids: true

tasks:
  default:
    positive_class: anomaly
    join:
      horizon: 2m
    slices:
      station: station
      link: link
    inputs:
      features: features.*
    compare:
      baseline: "1"
    alerts:
      window: 5m
      for: 1m
      objectives:
        accuracy: 0.9
        balanced_accuracy: 0.8
        macro_f1: 0.8
        macro_fbeta: 0.8
