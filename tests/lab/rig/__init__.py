"""Drives the real Codex, Claude Code and Hermes with a scripted model. See ../README.md."""
