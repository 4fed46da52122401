"""Runs a fedextend study. fedextend must be installed on every host."""

from fedextend.adapters.flower_app import client_app, server_app

__all__ = ["client_app", "server_app"]
