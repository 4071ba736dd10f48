# Every pod mounts it, so its storage class must offer ReadWriteMany.
# Kubernetes often does not apply fsGroup to such a volume. Its root must then be writable by user
# or group 10001 already: see docs/operations.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: trustream-state
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
