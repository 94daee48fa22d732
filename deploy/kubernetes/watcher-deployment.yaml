apiVersion: apps/v1
kind: Deployment
metadata:
  name: rulecast-watcher
  labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: watcher}
spec:
  replicas: 1
  # A new series closes no window, and its leader is not ready, until every watcher counts it. A
  # rolling update could wait for that for ever.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: watcher}
    spec:
      # A Service named rulecast would add RULECAST_* variables, which would be read as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watcher
          image: rulecast:0.2.0
          args: [run, watcher]
          env:
            - {name: RULECAST_CONFIG, value: /etc/rulecast/rulecast.toml}
            - {name: RULECAST_METRICS__HOST, value: 0.0.0.0}
            - {name: RULECAST_METRICS__PORT, value: "9467"}
          envFrom:
            - secretRef: {name: rulecast, optional: true}
          ports:
            - {name: watcher-http, containerPort: 9467}
          startupProbe:
            httpGet: {path: /healthz, port: watcher-http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: watcher-http}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: watcher-http}
            timeoutSeconds: 5
          resources:
            # For a million active addresses. See docs/sizing.md.
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/rulecast, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: rulecast-settings}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
