"""Prefect tasks, one DVC stage or one side effect each, and what they share."""
