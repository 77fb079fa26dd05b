from django.urls import path, re_path

from sendoff.oauth import endpoints, pages

app_name = "oauth"
urlpatterns = [
    re_path(r"^\.well-known/oauth-protected-resource(?P<rest>.*)$", endpoints.resource_metadata),
    re_path(r"^\.well-known/oauth-authorization-server(?P<rest>.*)$", endpoints.server_metadata),
    path(".well-known/openid-configuration", endpoints.openid_metadata),
    path("oauth/keys", endpoints.keys),
    path("oauth/register", endpoints.register),
    path("oauth/authorize", pages.authorize),
    path("oauth/token", endpoints.token),
    path("oauth/revoke", endpoints.revoke),
    path("accounts/apps/", pages.connected, name="connected"),
]
