apiVersion: v1
kind: ConfigMap
metadata:
  name: rulecast-settings
  labels: {app.kubernetes.io/name: rulecast}
data:
  rulecast.toml: |
    brokers = ["kafka:9092"]
    topics = ["requests"]
