"""How people sign in."""

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "inbox"

ACCOUNT_ADAPTER = "approvals.accounts.passwords.AccountAdapter"
ACCOUNT_FORMS = {"reset_password": "approvals.accounts.forms.ResetForm"}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*", "password2*"]
ACCOUNT_SIGNUP_ENABLED = False
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa"]
# None is per address, since a proxy may give everyone the same one. The adapter counts failed passwords itself.
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "5/5m/key,50/d/key", "reset_password": "3/15m/key"}

MFA_ADAPTER = "approvals.accounts.second_factor.TotpAdapter"
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Sendoff"
MFA_TOTP_TOLERANCE = 1  # a code typed as its half-minute ends still counts

SOCIALACCOUNT_ADAPTER = "approvals.accounts.oidc.OidcAdapter"
SOCIALACCOUNT_AUTO_SIGNUP = False
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
