# Profiles can wait for a restart, so one is enough.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trustream-refresher
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: refresher}
  template:
    metadata:
      labels: {app.kubernetes.io/component: refresher}
    spec:
      containers:
        - name: trustream
          image: trustream
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          args:
            - run
            - --role=refresher
            - --config=/etc/trustream/trustream.toml
            - --kafka-config=/secrets/kafka/kafka.properties
