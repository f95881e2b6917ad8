"""Traces and metrics, which only observe a session."""
