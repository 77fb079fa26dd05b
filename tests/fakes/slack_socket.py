"""Slack's end of Socket Mode."""

import json
import logging
import threading
import uuid
from contextlib import suppress

from tests.helpers import until


class Sockets:
    def __init__(self):
        self.connections, self._tickets, self._acknowledged, self._server = [], set(), {}, None

    def new_url(self):
        """Good for one connection."""
        if self._server is None:
            from websockets.sync.server import serve

            self._server = serve(self._converse, "127.0.0.1", 0, logger=logging.Logger("silent", logging.CRITICAL))
            threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._tickets.add(ticket := f"/link/?ticket={uuid.uuid4().hex}")
        return f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}{ticket}"

    def _converse(self, connection):
        from websockets.exceptions import ConnectionClosed

        self._tickets.remove(connection.request.path)
        connection.send(json.dumps({"type": "hello", "num_connections": len(self.connections) + 1}))
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            for text in connection:
                answer = json.loads(text)
                self._acknowledged[answer["envelope_id"]] = answer
        self.connections.remove(connection)

    def deliver(self, payload):
        """Returns what the app put in its acknowledgement."""
        kind, id = "events_api" if payload["type"] == "event_callback" else "interactive", str(uuid.uuid4())
        envelope = {"type": kind, "envelope_id": id, "payload": payload, "accepts_response_payload": True}
        until(lambda: self.connections, "a Socket Mode connection")[-1].send(json.dumps(envelope))
        return until(lambda: self._acknowledged.get(id), "the acknowledgement").get("payload") or {}

    def refresh(self):
        """Ask the app to move to a new connection, as Slack does every few hours."""
        [old] = self.connections
        old.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        until(lambda: self.connections and old not in self.connections, "a new connection")

    def hang_up(self):
        for connection in list(self.connections):
            connection.close_socket()

    def close(self):
        if self._server:
            self.hang_up()
            self._server.shutdown()
