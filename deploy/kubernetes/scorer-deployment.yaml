apiVersion: apps/v1
kind: Deployment
metadata:
  name: rulecast-scorer
  labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: scorer}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rulecast, app.kubernetes.io/component: scorer}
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
        - name: scorer
          image: rulecast:0.2.0
          args: [run, scorer]
          env:
            - {name: RULECAST_CONFIG, value: /etc/rulecast/rulecast.toml}
            - {name: RULECAST_METRICS__HOST, value: 0.0.0.0}
            - {name: RULECAST_METRICS__PORT, value: "9464"}
          envFrom:
            - secretRef: {name: rulecast, optional: true}
          ports:
            - {name: scorer-http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: scorer-http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: scorer-http}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: scorer-http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {cpu: "2", memory: 1Gi}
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
