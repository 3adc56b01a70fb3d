# Workers. The Secret "turnkeeper" holds TURNKEEPER_DATABASE_URL, TURNKEEPER_REDIS_URL and your providers' keys.
# A StatefulSet, since a job's workspace is in its worker's home. See docs/deploy.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: turnkeeper-worker
spec:
  serviceName: turnkeeper-worker
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: turnkeeper-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: turnkeeper-worker}
    spec:
      # The turns in flight get TURNKEEPER_SHUTDOWN_SECONDS, and then the worker needs a little to suspend the rest.
      terminationGracePeriodSeconds: 330
      # Agents run commands here.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: turnkeeper:0.1.0  # Put your own build here.
          # Not `command`, which would replace the image's init process.
          args: [turnkeeper, worker, examples/auditor.py]
          envFrom:
            - secretRef: {name: turnkeeper}
          env:
            - {name: TURNKEEPER_SHUTDOWN_SECONDS, value: "300"}
          # Until the worker has reached the database and the broker, so a roll-out with a wrong URL stops there.
          readinessProbe:
            exec:
              command: [sh, -c, 'test -e "$TURNKEEPER_HEARTBEAT_FILE"']
            periodSeconds: 5
            timeoutSeconds: 5
          # An outage does not fail this. A restart would mend nothing, and would end the commands that are running.
          livenessProbe:
            exec:
              command: [sh, -c, '! find "$TURNKEEPER_HEARTBEAT_FILE" -mmin +5 | grep -q .']
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/turnkeeper}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnkeeper-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: turnkeeper-worker}
