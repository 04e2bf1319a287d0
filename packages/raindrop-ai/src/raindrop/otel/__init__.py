"""The application's tracer provider as a destination."""
