# The archiver and the trainer share a pod, so that any ReadWriteOnce volume will do.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rulecast-learning
  labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: learning}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: learning}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: learning}
    spec:
      # A Service named rulecast would add RULECAST_* variables, which would be read as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: archiver
          image: rulecast:0.2.0
          args: [run, archiver]
          env:
            - {name: RULECAST_CONFIG, value: /etc/rulecast/rulecast.toml}
            - {name: RULECAST_METRICS__HOST, value: 0.0.0.0}
            - {name: RULECAST_METRICS__PORT, value: "9465"}
          envFrom:
            - secretRef: {name: rulecast, optional: true}
          ports:
            - {name: archiver-http, containerPort: 9465}
          startupProbe:
            httpGet: {path: /healthz, port: archiver-http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: archiver-http}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: archiver-http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/rulecast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
        - name: trainer
          image: rulecast:0.2.0
          args: [run, trainer]
          env:
            - {name: RULECAST_CONFIG, value: /etc/rulecast/rulecast.toml}
            - {name: RULECAST_METRICS__HOST, value: 0.0.0.0}
            - {name: RULECAST_METRICS__PORT, value: "9466"}
            # Scans would take a thread for each of the node's cores, whatever the limit below.
            - {name: OMP_NUM_THREADS, value: "2"}
          envFrom:
            - secretRef: {name: rulecast, optional: true}
          ports:
            - {name: trainer-http, containerPort: 9466}
          startupProbe:
            httpGet: {path: /healthz, port: trainer-http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: trainer-http}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: trainer-http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/rulecast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: settings, configMap: {name: rulecast-settings}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: data, persistentVolumeClaim: {claimName: rulecast-data}}
