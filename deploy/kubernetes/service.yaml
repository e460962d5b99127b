# The monitor's port is left out: it is plain HTTP, and is scraped pod by pod.
apiVersion: v1
kind: Service
metadata:
  name: playgate
spec:
  selector:
    app.kubernetes.io/name: playgate
  ports:
    - {name: grpc, port: 50551, targetPort: grpc}
    - {name: console, port: 8551, targetPort: console}
