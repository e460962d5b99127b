"""The gRPC command services, with authentication and errors."""
