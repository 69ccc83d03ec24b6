kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}

tasks:
  fraud:
    predictions:
      topic: predictions
      sample_rate: sample_rate      # all flagged payments are logged, and a tenth of the others
      exclude: {action: declined}   # a declined payment cannot be charged back
      value: amount                 # adds precision and recall by money
      scores: score
    labels:
      topic: labels
      constant: fraud               # every event is a chargeback
    classes: [ok, fraud]
    positive_class: fraud
    costs: {fraud: {ok: 50}, ok: {fraud: 4}}   # of a missed fraud, and of a false alarm
    join:
      horizon: 30d                  # the longest that a chargeback may take
      implied_label: ok             # a payment that has none by then
    windows: [24h, 7d]
    alerts:
      window: 7d
      class_objectives:
        fraud: {precision: 0.5, recall: 0.5}
