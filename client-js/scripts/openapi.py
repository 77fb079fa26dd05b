"""Prints the API's OpenAPI document, from which `make client-types` generates src/openapi.ts."""

import json
import os
import tempfile

import django

with tempfile.TemporaryDirectory() as home:
    os.environ |= {"SENDOFF_HOME": home, "DATABASE_URL": "", "DJANGO_SETTINGS_MODULE": "sendoff.settings"}
    django.setup()
    from sendoff.api.root import api

    document = json.loads(json.dumps(api.get_openapi_schema()))

# Every refusal is a Problem, so listing them for each call would only triple the file.
for path in document["paths"].values():
    for call in path.values():
        call["responses"] = {status: answer for status, answer in call["responses"].items() if int(status) < 400}
print(json.dumps(document))
