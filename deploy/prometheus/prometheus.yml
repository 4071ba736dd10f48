global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each service, with every one of its processes as a target.
  - job_name: trustream
    static_configs:
      - targets: ["trustream:9464"]
