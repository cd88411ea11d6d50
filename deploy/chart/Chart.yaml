apiVersion: v2
name: floegate
description: One Iceberg REST endpoint in front of many catalogs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
