apiVersion: 1
providers:
  - name: classifier-monitor
    type: file
    options:
      path: /etc/grafana/dashboards
