# One leads, and the other follows the journal so that it can take over warm.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trustream-learner
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: learner}
  template:
    metadata:
      labels: {app.kubernetes.io/component: learner}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: learner}
      containers:
        - name: trustream
          image: trustream
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          args:
            - run
            - --role=learner
            - --config=/etc/trustream/trustream.toml
            - --kafka-config=/secrets/kafka/kafka.properties
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trustream-learner
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: learner}
