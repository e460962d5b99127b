apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: playgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: playgate
