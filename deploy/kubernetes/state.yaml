# Every pod mounts it, so its storage class must offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: trustream-state
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
