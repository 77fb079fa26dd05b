"""Sendoff as a program: settings, the command line, the server and its APIs."""
