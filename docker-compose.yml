# All of Rulecast on one machine, with made-up traffic. The dashboard is at http://localhost:3000.

x-settings: &settings
  type: bind
  source: ./deploy/compose/rulecast.toml
  target: /etc/rulecast/rulecast.toml
  read_only: true

x-logging: &logging
  driver: json-file
  options: {max-size: 10m, max-file: "3"}

x-rulecast: &rulecast
  build: .
  environment:
    RULECAST_CONFIG: /etc/rulecast/rulecast.toml
    RULECAST_BROKERS: kafka:19092
    # Reachable by Prometheus on this network; the port is not published.
    RULECAST_METRICS__HOST: 0.0.0.0
    RULECAST_METRICS__PORT: "9464"
  volumes: [*settings]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging
  restart: unless-stopped
  stop_grace_period: 1m
  depends_on:
    topics: {condition: service_completed_successfully}

x-process: &process
  <<: *rulecast
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os, sys;
        port = http.client.HTTPConnection('127.0.0.1', int(os.environ['RULECAST_METRICS__PORT']));
        port.request('GET', '/healthz');
        sys.exit(port.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: "24"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 2m
    logging: *logging
    restart: unless-stopped

  topics:
    <<: *rulecast
    command: [topics, create]
    volumes: [*settings, "data:/data"]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}

  scorer:
    <<: *process
    # The traffic may start first, and a new group would leave those events unscored.
    command: [run, scorer, --from, earliest]

  watcher:
    <<: *process
    command: [run, watcher, --from, earliest]
    mem_limit: 2g # For a million active addresses. See docs/sizing.md.

  archiver:
    <<: *process
    command: [run, archiver]
    volumes: [*settings, "data:/data"]

  trainer:
    <<: *process
    command: [run, trainer]
    volumes: [*settings, "data:/data"]

  traffic:
    <<: *rulecast
    command: [simulate, --rate, "200"]

  # deploy/compose/s3.yml points the processes at it.
  s3:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      # Only the S3 port asks for keys, so the others stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
      - -volume.max=0
    environment: &s3-keys
      AWS_ACCESS_KEY_ID: rulecast
      AWS_SECRET_ACCESS_KEY: not-a-secret
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      timeout: 5s
      start_period: 2m
    logging: *logging
    restart: unless-stopped
    stop_grace_period: 1m

  bucket:
    <<: *rulecast
    profiles: [s3]
    entrypoint: [python, -c]
    command:
      - |
        import botocore.session
        s3 = botocore.session.Session().create_client("s3", "us-east-1")
        if "rulecast" not in [each["Name"] for each in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="rulecast")
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
    restart: "no"
    depends_on:
      s3: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=7d
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 1m
    logging: *logging
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      # No account exists and none can log in. Whoever reaches the port may look, and no more.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rulecast.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 1m
    logging: *logging
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_started}

volumes:
  kafka:
  data:
  s3:
  prometheus:
  grafana:
