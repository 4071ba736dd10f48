apiVersion: 1
providers:
  - name: trustream
    type: file
    options:
      path: /etc/grafana/dashboards
