"""A policy's autoscalers as KEDA or HPA manifests, or as patches to those that exist."""
