"""Requests to providers: one client, one retry policy, and the threads that they feed."""
