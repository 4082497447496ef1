apiVersion: v2
name: paddock
description: Warm, locked-down Python sandboxes, one pod for each session
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
