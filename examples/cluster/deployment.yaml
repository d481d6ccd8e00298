# Set the image, the brokers and the database, and then:
#   kubectl create secret generic wordcount-db --from-literal=password=...
#   kubectl apply -f examples/cluster/deployment.yaml
#   kubectl scale deployment wordcount --replicas=6
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wordcount
spec:
  replicas: 3 # more than the topic's partitions only stand by
  # Workers of two different topologies refuse to run together. To change the wiring, use the strategy Recreate.
  strategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app: wordcount
  template:
    metadata:
      labels:
        app: wordcount
    spec:
      # The drain timeout is 10 seconds, and leaving the group takes up to 10 more in an outage.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      containers:
        # There are no probes: a worker that hangs ends itself, and one in an outage should be left to wait.
        - name: worker
          image: gale-wordcount:1
          args:
            - -brokers=kafka:9092
            - -topic=lines
            - -group=wordcount
            - -db=postgres://gale@postgres:5432/gale
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef:
                  name: wordcount-db
                  key: password
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
