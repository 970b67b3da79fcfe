apiVersion: v2
name: colme
description: A coordinator and its nodes, for an experiment or a live fleet
version: 0.2.0
appVersion: 0.2.0
# A Pod learns its number in its StatefulSet from a label that came with 1.28.
kubeVersion: ">=1.28.0-0"
