# Look-ups. Each pod holds the whole model and every profile; add pods for more requests.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trustream-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/component: server}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: server}
      containers:
        - name: trustream
          image: trustream
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          args:
            - run
            - --role=server
            - --config=/etc/trustream/trustream.toml
            - --kafka-config=/secrets/kafka/kafka.properties
            - --http=0.0.0.0:8080
            - --set=service.http_token_file=/secrets/http/token
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # Requests keep coming until every node has heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: http, mountPath: /secrets/http, readOnly: true}
      volumes:
        - name: http
          secret: {secretName: trustream-http, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: trustream
spec:
  selector: {app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trustream-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: server}
