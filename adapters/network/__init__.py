"""Sockets, proxies and the HTTP transport that all adapters share."""
