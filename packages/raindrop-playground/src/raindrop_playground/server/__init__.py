"""`raindrop ui`: the Query API, OTLP ingest, replay over HTTP, and the page."""
