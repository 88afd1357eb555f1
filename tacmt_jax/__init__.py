"""TACMT."""
