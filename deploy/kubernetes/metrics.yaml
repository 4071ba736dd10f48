# A DNS name for the addresses of all pods, ready or not, by which Prometheus finds them.
apiVersion: v1
kind: Service
metadata:
  name: trustream-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: trustream}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
