apiVersion: v2
name: classifier-monitor
description: Live, exact classification scores from Kafka events, as Prometheus metrics
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
