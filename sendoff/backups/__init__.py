"""Backups that either database can write and read, and that every later release can open."""
