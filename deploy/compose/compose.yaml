# A model that breaks after a minute, and all that watches it. For trying out: nothing has a login.
#   docker compose --file deploy/compose/compose.yaml up --build
name: classifier-monitor

x-monitor-image: &monitor-image
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    topics: {condition: service_completed_successfully}

services:
  kafka:
    image: &kafka-image apache/kafka:4.4.0
    environment:
      CLUSTER_ID: Y2xhc3NpZmllci1kZW1vIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The traffic never ends, so bound each partition by size.
      KAFKA_LOG_RETENTION_BYTES: 134217728
      KAFKA_LOG_SEGMENT_BYTES: 33554432
      KAFKA_HEAP_OPTS: -Xmx512m
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"]
      interval: 3s
      retries: 40
    restart: unless-stopped

  # The monitor never creates its input topics, and exits if they are missing on its first start.
  topics:
    image: *kafka-image
    entrypoint: [bash, -ec]
    command:
      - |
        for topic in predictions labels; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --partitions 3 --topic "$$topic"
        done
    depends_on:
      kafka: {condition: service_healthy}

  traffic:
    <<: *monitor-image
    command:
      - demo
      - --traffic-only
      - --bootstrap-servers=kafka:19092
      - --topic-prefix=
      - --fault-after=${FAULT_AFTER:-1m}

  monitor:
    <<: *monitor-image
    ports: ["127.0.0.1:8464:8464"]
    volumes:
      - ./monitor.yaml:/etc/classifier-monitor/config.yaml:ro
      - monitor:/var/lib/classifier-monitor
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8464/-/healthy")
      interval: 10s
      timeout: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone may look, and nobody can log in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/classifier-monitor.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/stack.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/stack.yaml:ro
      - ../dashboard.json:/etc/grafana/dashboards/classifier-monitor.json:ro
    restart: unless-stopped

volumes:
  kafka:
  monitor:
  prometheus:
  alertmanager:
