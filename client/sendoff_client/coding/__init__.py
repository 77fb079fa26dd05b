"""Hooks for coding agents: Claude Code, the Claude Agent SDK and Cursor."""
