"""Training methods. All implement `protocol`, and only `ensemble` imports another."""
