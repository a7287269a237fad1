# `docker compose up`, then open Grafana at http://localhost:3000.
name: streamgauge
services:
  demo:
    build: .
    command: [demo]
    read_only: true
    cap_drop: [ALL]
    ports:
      - 127.0.0.1:8800:8800 # the proxy
      - 127.0.0.1:9800:9800 # the live page and /metrics

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/dashboards/compose/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ./dashboards/compose/prometheus.yaml:/dashboards/compose/prometheus.yaml:ro
      - ./charts/streamgauge/files/rules.yaml:/dashboards/rules.yaml:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/overview.json
    volumes:
      - ./charts/streamgauge/files:/dashboards:ro
      - ./dashboards/compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/streamgauge.yaml:ro
      - ./dashboards/compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/streamgauge.yaml:ro
    ports:
      - 127.0.0.1:3000:3000
