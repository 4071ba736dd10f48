# What the three roles share. Kustomize merges it into each Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # They would be TRUSTREAM_* variables, which are read as settings.
      enableServiceLinks: false
      # A leader writes a last snapshot as it stops.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001 # for the secrets; it may not reach the state: see state.yaml
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trustream
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: metrics, containerPort: 9464}
          # None of these restarts a pod for being behind, or for an outage of Kafka.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/trustream, readOnly: true}
            - {name: kafka, mountPath: /secrets/kafka, readOnly: true}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: trustream-state}
        - name: tmp
          emptyDir: {}
        - name: settings
          configMap: {name: trustream}
        - name: kafka # kafka.properties, and any certificates that it names
          secret: {secretName: trustream-kafka, defaultMode: 0440}
