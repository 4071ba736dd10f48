# A demo on one machine: docker compose --file deploy/compose.yaml up --build
# Every port is published on loopback only.
name: trustream

x-trustream: &trustream
  image: trustream
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    # The snapshots in `state` belong to the journal in here: keep both volumes, or neither.
    volumes: ["kafka:/var/lib/kafka/data"]

  # Makes the look-ups' bearer token, once.
  token:
    <<: *trustream
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, -c]
    command:
      - umask 077; test -s /secrets/token || python -c 'import secrets; print(secrets.token_urlsafe())' > /secrets/token
    healthcheck: {disable: true}
    volumes: ["secrets:/secrets"]

  trustream:
    <<: *trustream
    restart: unless-stopped
    command: [run, --refresh-every=30, --http=0.0.0.0:8080]
    environment:
      TRUSTREAM_SERVICE__BOOTSTRAP_SERVERS: kafka:19092
      TRUSTREAM_SERVICE__HTTP_TOKEN_FILE: /secrets/token
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]
    volumes: ["state:/state", "secrets:/secrets:ro"]
    stop_grace_period: 1m
    depends_on:
      kafka: {condition: service_started}
      token: {condition: service_completed_successfully}

  feed:
    <<: *trustream
    restart: unless-stopped
    entrypoint: [python, /demo/feed.py]
    command: [kafka:19092]
    healthcheck: {disable: true}
    volumes: ["./demo:/demo:ro"]
    depends_on:
      trustream: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches the port may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/trustream.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  prometheus:
  secrets:
  state:
