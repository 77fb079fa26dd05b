"""A browser's tab without the browser: it posts only what the page's own form holds."""

from html.parser import HTMLParser

from django.test import Client


class _Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self.words, self._into, self._select = [], [], None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "form":
            self.forms.append({"action": given.get("action", ""), "values": {}, "buttons": []})
        elif tag == "button" and self.forms and "aria-hidden" not in given:
            self._into = [given.get("aria-label", "")]
            self.forms[-1]["buttons"].append((self._into, name, given.get("value")))
        elif tag == "option" and self._select is not None and "selected" in given:
            self._select.append(given["value"])
        elif tag in ("input", "select", "textarea") and name and self.forms:
            values = self.forms[-1]["values"].setdefault(name, [])
            if tag == "textarea":
                self._into = values
            elif tag == "select":
                self._select = values
            elif given.get("type") != "checkbox":
                values.append(given.get("value", ""))
            elif "checked" in given:
                values.append(given.get("value", "on"))

    def handle_endtag(self, tag):
        self._into = None if tag in ("button", "textarea") else self._into
        self._select = None if tag == "select" else self._select

    def handle_data(self, data):
        self.words.append(data)
        if self._into is not None:
            self._into.append(data.removeprefix("\n"))


class Tab:
    def __init__(self, caller):
        self.client = Client()
        self.client.force_login(caller.who)

    def _show(self, response):
        self.status, self.html = response.status_code, response.text
        self.url = response.wsgi_request.get_full_path()
        self.page = _Page(self.html)
        self.text = " ".join("".join(self.page.words).split())
        return self

    def open(self, url):
        return self._show(self.client.get(url, follow=True))

    def has(self, name):
        return any(name in form["values"] for form in self.page.forms)

    def press(self, label, typed=None):
        """`typed` has the fields by name, where the form's prefix may be left out."""
        for form in self.page.forms:
            for words, name, value in form["buttons"]:
                if " ".join("".join(words).split()).startswith(label):
                    return self._post(form, typed or {}, {name: value})
        raise AssertionError(f"no button {label!r} in: {self.text}")

    def _post(self, form, typed, button):
        values = dict(form["values"])
        for name, value in typed.items():
            name = name if name in values else f"f.{name}"
            assert name in values, f"no field {name} among {list(values)}"
            values[name] = value
        return self._show(self.client.post(form["action"].partition("#")[0] or self.url, values | button, follow=True))
