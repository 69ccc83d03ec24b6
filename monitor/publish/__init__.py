"""Where scores leave: /metrics, the HTTP server and reports."""
