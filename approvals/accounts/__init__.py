"""Signing in: passwords, invitations, single sign-on and second factors."""
