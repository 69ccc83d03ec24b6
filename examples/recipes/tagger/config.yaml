kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}

tasks:
  tagger:
    kind: multilabel
    predictions:
      topic: predictions
    labels:
      topic: labels
    classes: [billing, refund, shipping, account, urgent]
    windows: [1h, 24h]
    alerts:
      window: 24h
      objectives: {macro_f1: 0.8}
      class_objectives:
        urgent: {recall: 0.85}
